package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// Definitions is workspaces by name.
type Definitions = map[string]domain.WorkspaceConfig

// ChangeWorkspaces lets edit add, replace and delete definitions, and saves all of that or none. It refuses to
// delete a workspace that is in use, to shut out someone who uses one, and to change one of the settings.
func (s *Store) ChangeWorkspaces(ctx context.Context, edit func(Definitions) error) error {
	return s.write(ctx, func(t *tx) error {
		before, err := workspaces(t, where("NOT w.deleted"))
		after := Definitions{}
		for _, w := range before {
			after[w.Name] = w.WorkspaceConfig
		}
		if err := cmp.Or(err, edit(after)); err != nil {
			return err
		}
		for _, w := range before {
			config, kept := after[w.Name]
			delete(after, w.Name)
			switch {
			case kept && config.Equal(w.WorkspaceConfig):
			case w.FromSettings:
				err = domain.Errorf(domain.ErrInvalid, "workspace %s is defined in the server's config.yaml; change it there, and restart the server", w.Name)
			case kept:
				err = t.updateWorkspace(domain.Workspace{Name: w.Name, WorkspaceConfig: config})
			default:
				err = t.deleteWorkspace(w.Name)
			}
			if err != nil {
				return err
			}
		}
		return t.putWorkspaces(after, false)
	})
}

// DeclareWorkspaces makes those of the settings what they say. One that has left the settings stays as it was, and can be changed again.
func (s *Store) DeclareWorkspaces(ctx context.Context, declared Definitions) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE workspaces SET from_settings = FALSE WHERE from_settings`)
		return t.putWorkspaces(declared, true)
	})
}

func (t *tx) putWorkspaces(defined Definitions, fromSettings bool) error {
	for _, name := range slices.Sorted(maps.Keys(defined)) {
		if err := t.putWorkspace(domain.Workspace{Name: name, WorkspaceConfig: defined[name], FromSettings: fromSettings}); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) putWorkspace(w domain.Workspace) error {
	if err := w.Check(); err != nil {
		return err
	}
	t.exec(`INSERT INTO workspaces (name, config, private, from_settings) VALUES ($1, $2, $3, $4)
		ON CONFLICT (name) DO UPDATE SET config = $2, private = $3, from_settings = $4, deleted = FALSE`,
		w.Name, asJSON(&w.WorkspaceConfig), w.Private, w.FromSettings)
	t.exec(`DELETE FROM workspace_members WHERE workspace = $1`, w.Name)
	for _, member := range w.AllowedUsers {
		t.exec(`INSERT INTO workspace_members (workspace, member) VALUES ($1, $2) ON CONFLICT DO NOTHING`, w.Name, domain.FoldName(member))
	}
	return nil
}

func (t *tx) updateWorkspace(w domain.Workspace) error {
	before, err := t.stranded(w.Name)
	if err := cmp.Or(err, t.putWorkspace(w)); err != nil {
		return err
	}
	after, err := t.stranded(w.Name)
	if after = slices.DeleteFunc(after, func(what string) bool { return slices.Contains(before, what) }); len(after) > 0 {
		return domain.Errorf(domain.ErrInvalid, "that would shut people out of what they have in workspace %s: %s; end those first, or keep them in",
			w.Name, domain.Some(after, ", "))
	}
	return err
}

func (t *tx) deleteWorkspace(name string) error {
	if name == domain.DefaultWorkspace {
		return domain.Errorf(domain.ErrInvalid, "workspace %s always exists; make it private, or disable its infrastructure", name)
	}
	tenants, err := t.tenants(name)
	if len(tenants) > 0 {
		names := make([]string, len(tenants))
		for i, x := range tenants {
			names[i] = x.String()
		}
		return domain.Errorf(domain.ErrInvalid, "workspace %s still has %s; end those first", name, domain.Some(names, ", "))
	}
	t.exec(`UPDATE workspaces SET deleted = TRUE WHERE name = $1`, name)
	return err
}

// tenant is something that lives in a workspace.
type tenant struct {
	what  string
	owner domain.User
}

func (x tenant) String() string { return fmt.Sprintf("%s (%s)", x.what, x.owner.Name) }

func (t *tx) tenants(workspace string) ([]tenant, error) {
	return all(t, func(x *tenant) []any { return []any{&x.what, &x.owner.ID, &x.owner.Name, &x.owner.Role} },
		`SELECT x.what, u.id, u.name, u.role FROM (
			SELECT 'cluster ' || c.name AS what, c.owner FROM clusters c WHERE `+live+` AND c.job_id = 0 AND c.workspace = $1
			UNION ALL SELECT 'managed job ' || CAST(m.id AS TEXT), m.owner FROM managed_jobs m WHERE `+openJob+` AND m.workspace = $1
			UNION ALL SELECT 'worker pool ' || p.name, p.owner FROM worker_pools p WHERE `+livePool+` AND p.workspace = $1
			UNION ALL SELECT 'volume ' || v.name, v.owner FROM volumes v WHERE v.workspace = $1
		) x JOIN users u ON u.id = x.owner ORDER BY x.what`, workspace)
}

// stranded names what lives in a workspace that its owner may not enter.
func (t *tx) stranded(workspace string) (names []string, err error) {
	tenants, err := t.tenants(workspace)
	out := map[string]bool{}
	for _, x := range tenants {
		if _, known := out[x.owner.ID]; !known {
			hidden, err := hiddenFrom(t, x.owner)
			t.check(err)
			out[x.owner.ID] = slices.Contains(hidden, workspace)
		}
		if out[x.owner.ID] {
			names = append(names, x.String())
		}
	}
	return names, err
}
