package harness

import (
	"cmp"
	"encoding/base64"
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/internal/rest"
)

// Password is that of every [World.Person].
const Password = "correct horse battery"

// Visitor is another machine, with homes of its own, that has not logged in to w's server.
// It never starts or stops that, and what it leaves there ends with w.
func (w *World) Visitor() *World {
	w.T.Helper()
	v := newWorld(w.T)
	v.host, v.Patience, w.shared = w, w.Patience, true
	w.T.Cleanup(func() {
		for _, p := range v.started {
			p.Kill()
		}
		v.StopServer() // one that a command with no endpoint started
		require.NoError(w.T, filesync.RemoveAll(v.Root))
	})
	return v
}

// Person adds a user to w's server, and returns their machine: a [World.Visitor]
// whose commands and calls go to that server with their personal token.
func (w *World) Person(name string, role domain.Role) *World {
	w.T.Helper()
	if w.remote == "" && !w.ServerRunning() {
		w.StartServer()
	}
	Ask[*struct{}](w, rest.PathUsers+"/create", rest.UserCreateBody{Username: name, Password: Password, Role: role})
	p := w.Visitor()
	p.token = Decode[rest.NewToken](w.T, w.Call(http.MethodPost, rest.PathSignIn, rest.TokenBody{}, "Authorization", Basic(name, Password))).Token
	return p
}

// Basic is the Authorization header for a password.
func Basic(name, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

// Token is the person's token, or the admin's in a world that has the server.
func (w *World) Token() string {
	w.T.Helper()
	if w.host != nil || w.remote != "" {
		return w.token
	}
	token, err := localserver.Token(w.serverHome())
	require.NoError(w.T, err)
	return token
}

func (w *World) serverHome() config.Home { return config.Home(cmp.Or(w.host, w).AloftHome) }
