package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// Workspaces returns those that the caller may enter.
func (c *Client) Workspaces(ctx context.Context) (rest.Workspaces, error) {
	return do[rest.Workspaces](ctx, c, get(rest.PathWorkspaces, nil))
}

// CreateWorkspace adds a workspace.
func (c *Client) CreateWorkspace(ctx context.Context, name string, w rest.Workspace) error {
	return c.changeWorkspace(ctx, "/create", name, w)
}

// UpdateWorkspace replaces a workspace's definition.
func (c *Client) UpdateWorkspace(ctx context.Context, name string, w rest.Workspace) error {
	return c.changeWorkspace(ctx, "/update", name, w)
}

// DeleteWorkspace deletes a workspace that nothing uses.
func (c *Client) DeleteWorkspace(ctx context.Context, name string) error {
	return c.changeWorkspace(ctx, "/delete", name, rest.Workspace{})
}

func (c *Client) changeWorkspace(ctx context.Context, verb, name string, w rest.Workspace) error {
	body := rest.WorkspaceBody{Name: name, Config: json.RawMessage(w.String())}
	_, err := do[rest.Workspaces](ctx, c, call{method: http.MethodPost, path: rest.PathWorkspaces + verb, body: body})
	return err
}

// Limits returns the caller's limits, and what counts against them.
func (c *Client) Limits(ctx context.Context) (rest.Limits, error) {
	return do[rest.Limits](ctx, c, get(rest.PathLimits, nil))
}

// Workspace is the one that calls are made in, or "" for the default.
func (c *Client) Workspace() string { return c.options.Workspace }

func chosenWorkspace(home config.Home, named string) (string, error) {
	settings, err := home.Settings()
	name := cmp.Or(named, strings.TrimSpace(os.Getenv("ALOFT_WORKSPACE")), settings.ActiveWorkspace)
	if err != nil || name == "" {
		return "", err
	}
	return name, domain.CheckWorkspaceName(name)
}
