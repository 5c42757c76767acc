// Package plugin is for extending Aloft's server with routes, middleware, path rules, a
// dashboard script and a policy for tasks. docs/plugins.md is the guide.
//
// Define a [Class], pass it to aloftd.Main, and name it in plugins.yaml. The structs here
// will gain fields, so write them with keys.
package plugin

import (
	"context"
	"log/slog"
	"net/http"
)

// Class is a kind of plugin that plugins.yaml can name. Make one with [NewClass].
type Class struct {
	name string
	load func(context.Context, Host, func(any) error) (*Plugin, error)
}

// NewClass makes a class whose parameters are the fields of the struct P, by their `yaml` tags.
// Any other parameter is an error.
//
// Each server process calls load as it starts, once for each entry of plugins.yaml that names
// the class. An error stops the start. The context is for loading only.
func NewClass[P any](name string, load func(ctx context.Context, host Host, parameters P) (*Plugin, error)) Class {
	return Class{name, func(ctx context.Context, host Host, decode func(any) error) (*Plugin, error) {
		var parameters P
		if err := decode(&parameters); err != nil {
			return nil, err
		}
		return load(ctx, host, parameters)
	}}
}

// Name is what plugins.yaml calls the class.
func (c Class) Name() string { return c.name }

// Load makes a plugin of the class. decode is given a pointer to the parameters, to fill in.
func (c Class) Load(ctx context.Context, host Host, decode func(parameters any) error) (*Plugin, error) {
	return c.load(ctx, host, decode)
}

// Host is the process that loads a plugin.
type Host struct {
	// API and Worker are its roles; it may have both. Without API, only [Plugin.Shutdown] is used.
	API, Worker bool
	// Version is Aloft's.
	Version string
	// Log writes to the server's log.
	Log *slog.Logger
}

// Plugin is what a loaded plugin adds. All but the name is optional.
// Its handlers and its policy are called concurrently.
type Plugin struct {
	// Name is unique on a server: up to 63 letters, digits and . _ -
	Name            string
	Version, Commit string

	Routes []Route
	// Middleware goes around every route that needs a caller, inside Aloft's checks of the
	// caller's role. It is called once for each route. The request that it passes on must have
	// a context derived from the one that it got.
	Middleware func(next http.Handler) http.Handler
	Rules      []Rule
	// Script is JavaScript for the dashboard.
	Script string
	// Policy may change the tasks of a launch. It refuses by returning an error, which the user reads.
	Policy func(ctx context.Context, launch *Launch) error
	// Shutdown is called when the process has stopped serving. It must return when the context ends.
	Shutdown func(ctx context.Context) error
}

// Route is an endpoint. Calls other than GET, HEAD and OPTIONS are recorded in the audit log.
type Route struct {
	Method string `json:"method"`
	// Path may have segments like :name and end in /*; see [http.Request.PathValue].
	// Paths under /plugins/NAME/ will never clash with Aloft's.
	Path string `json:"path"`
	// Role is the least that may call. Empty is [RoleUser].
	Role    Role         `json:"role,omitempty"`
	Handler http.Handler `json:"-"`
}

// Rule denies calls to a role, and to those below it.
type Rule struct {
	// Method may be * for all.
	Method string `json:"method"`
	// Path is a pattern like a route's.
	Path string `json:"path"`
	// Role is [RoleUser] if empty.
	Role Role `json:"role,omitempty"`
	// Description is shown to whoever is denied.
	Description string `json:"description,omitempty"`
}

// Role is what a user may do.
type Role string

// Each role may do all that those before it may.
const (
	RoleViewer Role = "viewer"
	RoleUser   Role = "user"
	RoleAdmin  Role = "admin"
)

// User is a person or a service account.
type User struct {
	// ID is never given to another user, as a name may be.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Role is that of this call: a read-only token makes anyone a viewer.
	Role Role `json:"role"`
}

type callerKey struct{}

// Caller returns who makes the call that a route or middleware is serving. Elsewhere it is the zero User.
func Caller(ctx context.Context) User {
	user, _ := ctx.Value(callerKey{}).(User)
	return user
}

// WithCaller sets what [Caller] returns, as a plugin's tests need to. Aloft's own checks do not read it.
func WithCaller(ctx context.Context, user User) context.Context {
	return context.WithValue(ctx, callerKey{}, user)
}
