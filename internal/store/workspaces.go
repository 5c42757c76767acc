package store

import (
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// shutOut selects the workspaces that a user who is no admin may not enter. A service account enters by its
// own id or as its creator, but never by its name, which anyone could choose.
var shutOut = `w.private AND NOT EXISTS (SELECT 1 FROM users p, workspace_members k
	WHERE p.id = ` + personOf("?") + ` AND k.workspace = w.name AND k.member IN (p.id, lower(p.name), ?))`

func whereShutOut(user domain.User) *filter {
	return where(shutOut, user.ID, user.ID, user.ID)
}

func workspaces(q querier, f *filter) ([]domain.Workspace, error) {
	return all(q, func(w *domain.Workspace) []any {
		return []any{&w.Name, asJSON(&w.WorkspaceConfig), &w.FromSettings, &w.Deleted}
	},
		`SELECT w.name, w.config, w.from_settings, w.deleted FROM workspaces w`+f.String()+` ORDER BY w.name`, f.args...)
}

// NoWorkspace is the error for a name that no workspace has.
func NoWorkspace(name string) error {
	return domain.Errorf(domain.ErrInvalid, "there is no workspace %.80q; `aloft workspaces list` shows yours, and `aloft workspaces use` picks one", name)
}

// Workspace returns a workspace, even if it is deleted.
func (s *Store) Workspace(ctx context.Context, name string) (domain.Workspace, error) {
	found, err := workspaces(s.read(ctx), where("w.name = ?", name))
	return first(found, err, NoWorkspace(name))
}

// Workspaces lists those that a user may enter.
func (s *Store) Workspaces(ctx context.Context, user domain.User) ([]domain.Workspace, error) {
	hidden, err := s.HiddenFrom(ctx, user)
	if err != nil {
		return nil, err
	}
	return workspaces(s.read(ctx), andNotIn(where("NOT w.deleted"), "w.name", hidden))
}

// HiddenFrom names the workspaces that a user may not enter, deleted ones too.
func (s *Store) HiddenFrom(ctx context.Context, user domain.User) ([]string, error) {
	return hiddenFrom(s.read(ctx), user)
}

func hiddenFrom(q querier, user domain.User) ([]string, error) {
	if user.Role == domain.RoleAdmin {
		return nil, nil
	}
	f := whereShutOut(user)
	return all(q, itself[string], `SELECT w.name FROM workspaces w`+f.String(), f.args...)
}

// Enter returns a workspace in which a user may begin something.
func (s *Store) Enter(ctx context.Context, user domain.User, name string) (domain.Workspace, error) {
	return enter(s.read(ctx), user, name)
}

func enter(q querier, user domain.User, name string) (domain.Workspace, error) {
	found, err := workspaces(q, where("w.name = ? AND NOT w.deleted", name))
	w, err := first(found, err, NoWorkspace(name))
	if err != nil || !w.Private {
		return w, err
	}
	hidden, err := hiddenFrom(q, user)
	if slices.Contains(hidden, name) {
		err = domain.Errorf(domain.ErrForbidden, "workspace %s is private; ask an admin to let you in, or pick one of `aloft workspaces list`", name)
	}
	return w, err
}

// UserNames returns the names of users by their ids, each of which must be someone's.
func (s *Store) UserNames(ctx context.Context, ids []string) (map[string]string, error) {
	f := new(filter)
	andIn(f, "id", ids)
	found, err := all(s.read(ctx), func(u *domain.User) []any { return []any{&u.ID, &u.Name} }, `SELECT id, name FROM users`+f.String(), f.args...)
	names := map[string]string{}
	for _, u := range found {
		names[u.ID] = u.Name
	}
	if i := slices.IndexFunc(ids, func(id string) bool { return names[id] == "" }); err == nil && i >= 0 {
		err = domain.Errorf(domain.ErrInvalid, "no user has the id %.80q; GET /users lists them", ids[i])
	}
	return names, err
}
