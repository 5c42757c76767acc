package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gofrs/flock"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/durable"
)

// Session is the way in to one server, as `aloft api login` saves it.
type Session struct {
	Token      string `json:"token"`
	TokenID    string `json:"token_id,omitempty"`
	Issued     bool   `json:"issued,omitempty"` // the login made the token, so nothing else uses it
	CAFile     string `json:"ca_file,omitempty"`
	CookieFile string `json:"cookie_file,omitempty"`
}

// Sessions is the content of logins.json in the home.
type Sessions struct {
	Current string             `json:"current,omitempty"`
	Servers map[string]Session `json:"servers"` // by endpoint, so that no token goes to another
}

func sessionsPath(home config.Home) string { return home.Path("logins.json") }

// ReadSessions takes a missing file for an empty one.
func ReadSessions(home config.Home) (Sessions, error) {
	var s Sessions
	data, err := os.ReadFile(sessionsPath(home))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("cannot read your logins: %w", err)
	} else if err == nil && json.Unmarshal(data, &s) != nil {
		return s, fmt.Errorf("%s is damaged; delete it, and run `aloft api login` again", sessionsPath(home))
	}
	if s.Servers == nil {
		s.Servers = map[string]Session{}
	}
	return s, nil
}

// UpdateSessions applies edit to the file as it is now, and replaces it with one that is closed to other users.
func UpdateSessions(home config.Home, edit func(*Sessions)) error {
	if err := home.Create(); err != nil {
		return err
	}
	lock := flock.New(home.Path("logins.lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS locks only what is open for writing
	defer lock.Close()
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	s, err := ReadSessions(home)
	if err != nil {
		return err
	}
	edit(&s)
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return durable.WriteFile(sessionsPath(home), append(data, '\n'))
}
