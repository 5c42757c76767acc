package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

const bodyWorkspaceKey = "workspace"

// noteBodyWorkspace keeps the workspace that any of SkyPilot's bodies may name.
func noteBodyWorkspace(c echo.Context, body *bytes.Buffer) error {
	if !bytes.Contains(body.Bytes(), []byte(`"active_workspace"`)) {
		return nil
	}
	var common struct {
		Config struct {
			Workspace string `json:"active_workspace"`
		} `json:"override_skypilot_config"`
	}
	if json.NewDecoder(body).Decode(&common) != nil {
		return invalid("override_skypilot_config.active_workspace is not text; give the name of a workspace")
	}
	c.Set(bodyWorkspaceKey, common.Config.Workspace)
	return nil
}

// workspace returns a call's workspace, if the caller may enter it. named is what the call itself asks for, or "".
func (s *server) workspace(c echo.Context, named string) (domain.Workspace, error) {
	inBody, _ := c.Get(bodyWorkspaceKey).(string)
	name := cmp.Or(named, inBody, c.Request().Header.Get(rest.HeaderWorkspace), domain.DefaultWorkspace)
	w, err := s.Store.Enter(c.Request().Context(), caller(c), name)
	if domain.KindOf(err) == domain.ErrForbidden || err == nil && name != domain.DefaultWorkspace {
		noteDetail(c.Request().Context(), "workspace %s", name)
	}
	return w, err
}

// settle gives a request the workspace of the cluster that it names, if that exists, and otherwise that of its tasks or its call.
func (s *server) settle(c echo.Context, r *domain.Request, tasks ...task.Task) error {
	if r.ClusterName != "" {
		cluster, err := s.liveCluster(c.Request().Context(), caller(c), r.ClusterName)
		if r.Workspace = cmp.Or(cluster.Workspace, r.Workspace); domain.KindOf(err) != domain.ErrNoCluster {
			return err
		}
	}
	var named string
	for _, t := range tasks {
		own := t.Config.ActiveWorkspace
		if named = cmp.Or(named, own); own != "" && own != named {
			return invalid("config.active_workspace differs between the tasks; a job runs in one workspace")
		}
	}
	w, err := s.workspace(c, named)
	if kind := domain.KindOf(err); kind != "" {
		return domain.Errorf(kind, "%s", tasks[0].Redact(err.Error())) // secrets are substituted into names
	}
	r.Workspace = w.Name
	return err
}

// readWithin is like [read], for a function that is given the call's workspace in place of a body.
func readWithin[R any](s *server, name domain.RequestName, look func(context.Context, domain.User, domain.Workspace) (R, error)) echo.HandlerFunc {
	return bind(func(c echo.Context, _ struct{}) error {
		w, err := s.workspace(c, c.QueryParam("workspace"))
		if err != nil {
			return err
		}
		result, err := look(c.Request().Context(), caller(c), w)
		return answer(s, c, name, result, err)
	})
}
