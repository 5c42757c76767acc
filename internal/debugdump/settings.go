package debugdump

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/textfile"
)

var (
	// secretName matches the settings and variables that hold a secret, and namesFile those of them that only say where it is.
	secretName = regexp.MustCompile(`(?i)token|passw|secret|credential|(^|_)key($|_)`)
	namesFile  = regexp.MustCompile(`(?i)_(file|dir|path)$`)
	// freeForm matches the settings that are passed on to a site unread, and so may hold anything.
	freeForm = regexp.MustCompile(`^(pod_config|custom_metadata|sbatch_options)$`)
)

func holdsSecret(name string) bool {
	return secretName.MatchString(name) && !namesFile.MatchString(name) && name != "image_pull_secrets"
}

// settings is the content of settings.json.
type settings struct {
	File      any               `json:"config.yaml"`
	Variables map[string]string `json:"variables"`
}

// Settings hides the secrets of a server's config.yaml and environment from every file. With show, it adds the rest of them.
func (a *Archive) Settings(path string, environ []string, show bool) {
	all := settings{Variables: map[string]string{}}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if value = a.setting(name, value); strings.HasPrefix(name, "ALOFT_") {
			all.Variables[name] = value
		}
	}
	tree, err := readTree(path)
	if all.File = a.settingsTree("", tree, false); !show {
		return
	}
	if err != nil {
		a.Note("config.yaml is left out: %v", err)
	}
	a.JSON("settings.json", all)
}

// readTree drops comments, where old secrets linger.
func readTree(path string) (tree any, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil || yaml.Unmarshal([]byte(text), &tree) != nil {
		return nil, errors.New("it is not YAML") // the library's words would quote it
	}
	return tree, nil
}

// settingsTree returns a setting without its secrets. Of a free-form one, only the keys are left.
func (a *Archive) settingsTree(name string, value any, free bool) any {
	free = free || freeForm.MatchString(name)
	switch v := value.(type) {
	case nil:
	case map[string]any:
		for key := range v {
			v[key] = a.settingsTree(key, v[key], free)
		}
	case []any:
		for i := range v {
			v[i] = a.settingsTree(name, v[i], free)
		}
	default:
		text := fmt.Sprint(v)
		if free && name == "value" { // a container's variable
			a.Hide(text)
		}
		if shown := a.setting(name, text); free {
			return redact.Marker
		} else if shown != text {
			return shown
		}
	}
	return value
}

// setting returns what may be shown of a value.
func (a *Archive) setting(name, value string) string {
	if holdsSecret(name) {
		a.Hide(value)
		return redact.Marker
	}
	if !strings.Contains(value, "://") {
		return value // a connection string's password=… is known by its look
	}
	address, err := url.Parse(value)
	if err != nil {
		return redact.Marker
	}
	if password, has := address.User.Password(); has {
		a.Hide(password)
		address.User = url.User(address.User.Username())
		value = address.String()
	}
	for key, values := range address.Query() {
		if holdsSecret(key) {
			a.Hide(values...)
		}
	}
	return value
}
