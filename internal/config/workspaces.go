package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

// Workspaces is those that the settings define, by name.
type Workspaces map[string]domain.WorkspaceConfig

func (ws Workspaces) check() error {
	for _, name := range slices.Sorted(maps.Keys(ws)) {
		if err := (domain.Workspace{Name: name, WorkspaceConfig: ws[name]}).Check(); err != nil {
			return fmt.Errorf("workspaces: %w", err)
		}
	}
	return nil
}

// Limit is what one person may hold at once. Nil is not set, and -1 is no limit.
type Limit struct {
	GPUs *float64 `yaml:"gpus"`
	Jobs *int     `yaml:"jobs"`
}

// Limits is everyone's limit, and the overrides by user name, in either case.
type Limits struct {
	Limit `yaml:",inline"`
	Users map[string]Limit `yaml:"users"`
}

// Of returns a person's limits.
func (l Limits) Of(person domain.User) domain.Quota {
	var own Limit
	for name, limit := range l.Users {
		if len(name) == len(person.Name) && domain.FoldName(name) == domain.FoldName(person.Name) {
			own = limit
		}
	}
	return domain.Quota{GPUs: *cmp.Or(own.GPUs, l.GPUs, &domain.NoQuota.GPUs), Jobs: *cmp.Or(own.Jobs, l.Jobs, &domain.NoQuota.Jobs)}
}

func (l Limits) check() error {
	spelt := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(l.Users)) {
		if other, twice := spelt[domain.FoldName(name)]; twice {
			return fmt.Errorf("limits.users has %s and %s, who are one person; keep one", other, name)
		}
		spelt[domain.FoldName(name)] = name
	}
	for _, name := range append([]string{""}, slices.Sorted(maps.Keys(l.Users))...) {
		q, key := l.Of(domain.User{Name: name}), strings.TrimSuffix("limits.users."+name, ".users.")
		if sound := q.GPUs == -1 || q.GPUs >= 0 && q.GPUs < 1e9; !sound || q.Jobs < -1 {
			return fmt.Errorf("%s has gpus %v and jobs %d; give 0 or more for each, or -1 for no limit", key, q.GPUs, q.Jobs)
		}
	}
	return nil
}

var activeWorkspaceLine = regexp.MustCompile(`(?m)^active_workspace:[^\r\n]*`)

// SetActiveWorkspace changes that one line of config.yaml.
func (h Home) SetActiveWorkspace(name string) error {
	path := h.Path("config.yaml")
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return err
	}
	if line := "active_workspace: " + strconv.Quote(name); activeWorkspaceLine.MatchString(text) {
		text = activeWorkspaceLine.ReplaceAllLiteralString(text, line)
	} else {
		text = strings.TrimLeft(strings.TrimSuffix(text, "\n")+"\n"+line+"\n", "\n")
	}
	var read Settings
	if yaml.Unmarshal([]byte(text), &read) != nil || read.ActiveWorkspace != name {
		return fmt.Errorf("%s is laid out in a way that cannot be edited safely; set active_workspace there by hand", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
