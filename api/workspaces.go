package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func (t table) workspaceRoutes() {
	s := t.server
	t.add("GET "+rest.PathLimits, viewers(nothing), s.limits)
	t.add("GET /workspaces", viewers(nothing), read(s, "sky.workspaces.get", s.listWorkspaces))
	t.add("POST /workspaces/create", admins().as("workspace.create"), read(s, "sky.workspaces.create", s.defineWorkspace(true)))
	t.add("POST /workspaces/update", admins().as("workspace.update"), read(s, "sky.workspaces.update", s.defineWorkspace(false)))
	t.add("POST /workspaces/delete", admins().as("workspace.delete"), read(s, "sky.workspaces.delete", s.deleteWorkspace))
	t.add("POST /workspaces/batch_add_users", admins().as("workspace.add_users"), read(s, "sky.workspaces.batch_add_users", s.changeMembers(true)))
	t.add("POST /workspaces/batch_remove_users", admins().as("workspace.remove_users"), read(s, "sky.workspaces.batch_remove_users", s.changeMembers(false)))
	t.add("GET /workspaces/config", admins(), read(s, "sky.workspaces.get_config", s.serverConfig))
	t.add("POST /workspaces/config", admins().as("workspace.config"), read(s, "sky.workspaces.update_config", s.setServerConfig))
}

func (s *server) limits(c echo.Context) error {
	u, err := s.Store.Usage(c.Request().Context(), caller(c).ID)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rest.Limits{
		UserName: u.Person.Name, GPUs: rest.NewAllowance(u.Limit.GPUs, u.Used.GPUs), Jobs: rest.NewAllowance(float64(u.Limit.Jobs), float64(u.Used.Jobs)),
	})
}

func (s *server) listWorkspaces(ctx context.Context, user domain.User, _ struct{}) (rest.Workspaces, error) {
	found, err := s.Store.Workspaces(ctx, user)
	rows := rest.Workspaces{}
	for _, w := range found {
		rows[w.Name] = rest.Workspace{WorkspaceConfig: w.WorkspaceConfig, FromSettings: w.FromSettings}
	}
	return rows, err
}

// strictly reads a config. A misspelt key is refused, since it would leave open what it was meant to close.
func strictly[T any](data json.RawMessage) (config T, err error) {
	if len(data) == 0 || string(data) == "null" {
		return config, invalid("config is missing; docs/workspaces.md has its keys, and {} sets no limit")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&config); err != nil {
		return config, invalid("config: %.200s; docs/workspaces.md has its keys", strings.TrimPrefix(err.Error(), "json: "))
	}
	return config, nil
}

// changeWorkspaces saves what edit does, and returns the workspaces as they are then.
func (s *server) changeWorkspaces(ctx context.Context, user domain.User, edit func(store.Definitions) error) (rest.Workspaces, error) {
	if err := s.Store.ChangeWorkspaces(ctx, edit); err != nil {
		return nil, err
	}
	return s.listWorkspaces(ctx, user, struct{}{})
}

func (s *server) defineWorkspace(create bool) func(context.Context, domain.User, rest.WorkspaceBody) (rest.Workspaces, error) {
	return func(ctx context.Context, user domain.User, body rest.WorkspaceBody) (rest.Workspaces, error) {
		noteObject(ctx, "workspace %s", body.Name)
		w, err := strictly[rest.Workspace](body.Config)
		if err != nil {
			return nil, err
		}
		noteDetail(ctx, "%s", w.WorkspaceConfig)
		return s.changeWorkspaces(ctx, user, func(all store.Definitions) error {
			if _, exists := all[body.Name]; exists && create {
				return invalid("workspace %s exists already; change it with `aloft workspaces update`", body.Name)
			} else if !exists && !create {
				return store.NoWorkspace(body.Name)
			}
			all[body.Name] = w.WorkspaceConfig
			return nil
		})
	}
}

func (s *server) deleteWorkspace(ctx context.Context, user domain.User, body rest.WorkspaceBody) (rest.Workspaces, error) {
	noteObject(ctx, "workspace %s", body.Name)
	return s.changeWorkspaces(ctx, user, func(all store.Definitions) error {
		if _, exists := all[body.Name]; !exists {
			return store.NoWorkspace(body.Name)
		}
		delete(all, body.Name)
		return nil
	})
}

// changeMembers adds users to private workspaces, or removes them. One that refuses does not keep it from the rest.
func (s *server) changeMembers(add bool) func(context.Context, domain.User, rest.MembersBody) (rest.MembersChanged, error) {
	return func(ctx context.Context, _ domain.User, body rest.MembersBody) (rest.MembersChanged, error) {
		result := rest.MembersChanged{Succeeded: []string{}, Failed: []rest.MembersFailure{}}
		if len(body.Workspaces) == 0 || len(body.UserIDs) == 0 {
			return result, invalid("give at least one of workspace_names and one of user_ids")
		} else if err := cmp.Or(checkListed("workspace_names", body.Workspaces), checkListed("user_ids", body.UserIDs)); err != nil {
			return result, err
		}
		people, err := s.Store.UserNames(ctx, body.UserIDs)
		if err != nil {
			return result, err
		}
		noteDetail(ctx, "users %s", strings.Join(slices.Sorted(maps.Values(people)), " "))
		for _, name := range body.Workspaces {
			err := s.Store.ChangeWorkspaces(ctx, func(all store.Definitions) error { return editMembers(all, name, people, add) })
			switch {
			case err == nil:
				noteObject(ctx, "workspace %s", name)
				result.Succeeded = append(result.Succeeded, name)
			case domain.KindOf(err) == "":
				return result, err
			default:
				result.Failed = append(result.Failed, rest.MembersFailure{Workspace: name, Error: err.Error()})
			}
		}
		return result, nil
	}
}

// editMembers is given the people's names by id, since either may be listed.
func editMembers(all store.Definitions, name string, people map[string]string, add bool) error {
	w, exists := all[name]
	if !exists {
		return store.NoWorkspace(name)
	} else if !w.Private {
		return invalid("workspace %s is open to all, so it has no list of users; make it private first", name)
	}
	w.AllowedUsers = slices.Clone(w.AllowedUsers)
	for _, id := range slices.Sorted(maps.Keys(people)) {
		theirs := func(entry string) bool {
			return slices.Contains([]string{id, domain.FoldName(people[id])}, domain.FoldName(entry))
		}
		if w.AllowedUsers = slices.DeleteFunc(w.AllowedUsers, theirs); add {
			w.AllowedUsers = append(w.AllowedUsers, id)
		}
	}
	all[name] = w
	return nil
}

// serverConfig shows only the workspaces: the other settings may hold secrets.
func (s *server) serverConfig(ctx context.Context, user domain.User, _ struct{}) (rest.ServerConfig, error) {
	all, err := s.listWorkspaces(ctx, user, struct{}{})
	return rest.ServerConfig{Workspaces: all}, err
}

func (s *server) setServerConfig(ctx context.Context, user domain.User, body rest.ServerConfigBody) (config rest.ServerConfig, err error) {
	if config, err = strictly[rest.ServerConfig](body.Config); err != nil {
		return config, err
	} else if config.Workspaces == nil {
		return config, invalid("config has no workspaces; send all that are to exist, as GET /workspaces/config shows them")
	}
	config.Workspaces, err = s.changeWorkspaces(ctx, user, func(all store.Definitions) error {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if _, kept := config.Workspaces[name]; !kept && name != domain.DefaultWorkspace {
				noteObject(ctx, "workspace %s", name)
				noteDetail(ctx, "%s deleted", name)
				delete(all, name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(config.Workspaces)) {
			want := config.Workspaces[name].WorkspaceConfig
			if was, exists := all[name]; !exists || !was.Equal(want) {
				noteObject(ctx, "workspace %s", name)
				noteDetail(ctx, "%s %s", name, want)
				all[name] = want
			}
		}
		return nil
	})
	return config, err
}
