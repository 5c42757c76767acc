// Package plugins loads what plugins.yaml lists, applies the plugins' policies, and has the
// built-in class that forwards to another process. Package api serves their routes.
package plugins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rbac"
	"github.com/aloft-run/aloft/internal/version"
	"github.com/aloft-run/aloft/plugin"
)

const (
	loadTimeout     = 30 * time.Second
	shutdownTimeout = 3 * time.Second
	fileVariable    = "SKYPILOT_SERVER_PLUGINS_CONFIG"
)

var (
	namePattern  = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,62}$`)
	routePattern = regexp.MustCompile(`^/[\w~-][\w.~-]*(/[\w~-][\w.~-]*|/:\w+)*(/\*?)?$`)
	routeMethods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS")
)

// Set is the plugins of a process. The zero one has none.
type Set struct {
	// Plugins are in the file's order. Each of their routes has a role.
	Plugins []plugin.Plugin
	// Blocklist is their rules.
	Blocklist rbac.Blocklist
	log       *zap.Logger
}

// Options is what [Load] needs.
type Options struct {
	File        string
	Classes     []plugin.Class // besides the built-in one
	API, Worker bool
	Log         *zap.Logger
}

// File returns the path of plugins.yaml. It warns if a file that someone may count on is not read.
func File(home config.Home, log *zap.Logger) string {
	path, userHome := os.Getenv(fileVariable), os.Getenv("HOME")
	if path == "" {
		path = home.Path("plugins.yaml")
		if theirs := filepath.Join(userHome, ".sky", "plugins.yaml"); exists(theirs) && !exists(path) {
			log.Warn("SkyPilot's plugins are Python classes, and are not loaded", zap.String("ignored", theirs), zap.String("ours", path))
		}
		return path
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(userHome, rest)
	}
	if !exists(path) {
		log.Warn(fileVariable+" names a missing file, so there are no plugins", zap.String("path", path))
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Load loads the file's plugins in order. If one fails, those that have loaded are shut down.
func Load(ctx context.Context, o Options) (Set, error) {
	classes := append([]plugin.Class{httpClass(filepath.Dir(o.File))}, o.Classes...)
	var names []string
	for _, class := range classes {
		if class.Name() == "" || slices.Contains(names, class.Name()) {
			return Set{}, fmt.Errorf("this program has a plugin class whose name, %q, is empty or taken; give each its own in plugin.NewClass", class.Name())
		}
		names = append(names, class.Name())
	}
	entries, err := readFile(o.File)
	if err != nil {
		return Set{}, fmt.Errorf("%s: %w; docs/plugins.md describes the file", o.File, err)
	}
	set := Set{log: o.Log}
	for _, e := range entries {
		if i := slices.Index(names, e.class); i >= 0 {
			err = set.load(ctx, classes[i], e, o)
		} else {
			err = fmt.Errorf("this aloftd has no such class, only %s; a Go class must be compiled in, and a Python one cannot be loaded (see docs/plugins.md)", strings.Join(names, ", "))
		}
		if err != nil {
			set.Shutdown()
			return Set{}, fmt.Errorf("%s: cannot load %.80q (line %d): %w", o.File, e.class, e.line, err)
		}
	}
	return set, nil
}

func (s *Set) load(ctx context.Context, class plugin.Class, e entry, o Options) error {
	host := plugin.Host{API: o.API, Worker: o.Worker, Version: version.Version, Log: hostLog(s.log.With(zap.String("class", e.class)))}
	var p *plugin.Plugin
	err := s.guard(ctx, loadTimeout, func(ctx context.Context) (err error) {
		p, err = class.Load(ctx, host, e.decode)
		return err
	})
	if err != nil {
		return err
	} else if p == nil {
		return errors.New("it returned neither a plugin nor an error")
	}
	taken := slices.ContainsFunc(s.Plugins, func(other plugin.Plugin) bool { return other.Name == p.Name })
	s.Plugins = append(s.Plugins, *p) // from here on it is owed a shutdown
	switch {
	case !namePattern.MatchString(p.Name):
		return fmt.Errorf("its name is %.80q; give it up to 63 letters, digits and . _ -", p.Name)
	case taken:
		return fmt.Errorf("an earlier plugin is called %s too; remove or rename one", p.Name)
	}
	if s.Plugins[len(s.Plugins)-1].Routes, err = checkedRoutes(p.Routes); err != nil {
		return err
	}
	for _, r := range p.Rules {
		rule, err := rbac.Compile(rbac.Rule{Role: domain.Role(cmp.Or(r.Role, plugin.RoleUser)), Method: r.Method, Path: r.Path, Description: r.Description})
		if err != nil {
			return err
		}
		s.Blocklist = append(s.Blocklist, rule...)
	}
	s.log.Info("loaded a plugin", zap.String("name", p.Name), zap.String("version", p.Version))
	return nil
}

func checkedRoutes(routes []plugin.Route) (checked []plugin.Route, _ error) {
	for _, r := range routes {
		r.Method, r.Role = strings.ToUpper(r.Method), cmp.Or(r.Role, plugin.RoleUser)
		switch {
		case !routePattern.MatchString(r.Path):
			return nil, fmt.Errorf("a route has the path %.80q; write it like /plugins/name/items/:id or /plugins/name/files/*", r.Path)
		case !slices.Contains(routeMethods, r.Method):
			return nil, fmt.Errorf("the route %s has the method %.40q; write one of: %s", r.Path, r.Method, strings.Join(routeMethods, " "))
		case !slices.Contains(domain.Roles, domain.Role(r.Role)):
			return nil, fmt.Errorf("the route %s has the role %.40q; write viewer, user or admin", r.Path, r.Role)
		case r.Handler == nil:
			return nil, fmt.Errorf("the route %s has no handler", r.Path)
		}
		checked = append(checked, r)
	}
	return checked, nil
}

func hostLog(log *zap.Logger) *slog.Logger {
	return slog.New(slog.NewTextHandler(zap.NewStdLog(log).Writer(), &slog.HandlerOptions{
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && a.Key == slog.TimeKey { // the server's line has one
				return slog.Attr{}
			}
			return a
		},
	}))
}

// Shutdown tells the plugins, the last first. One that fails or hangs does not keep the others from hearing.
func (s Set) Shutdown() {
	for _, p := range slices.Backward(s.Plugins) {
		if p.Shutdown == nil {
			continue
		}
		if err := s.guard(context.Background(), shutdownTimeout, p.Shutdown); err != nil {
			s.log.Warn("a plugin did not shut down cleanly", zap.String("name", p.Name), zap.Error(err))
		}
	}
}

// guard runs a plugin's code, which may panic or never return. After an error it may still be running.
func (s Set) guard(ctx context.Context, limit time.Duration, run func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, domain.Errorf(domain.ErrInternal, "it took over %v", limit))
	defer cancel()
	done := make(chan error, 1)
	go func() {
		var err error = domain.Errorf(domain.ErrInternal, "it panicked, and the server's log says where")
		defer func() {
			if cause := recover(); cause != nil {
				s.log.Error("a plugin panicked", zap.Any("cause", cause), zap.Stack("stack"))
			}
			done <- err
		}()
		err = run(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// User is a user as plugins see one.
func User(u domain.User) plugin.User {
	return plugin.User{ID: u.ID, Name: u.Name, Role: plugin.Role(u.Role)}
}
