package rest

import (
	"encoding/json"

	"github.com/aloft-run/aloft/internal/domain"
)

// HeaderWorkspace names a call's workspace, unless its task or its body does.
const HeaderWorkspace = "X-Aloft-Workspace"

// The routes of workspaces and limits.
const (
	PathWorkspaces = "/workspaces"
	PathLimits     = "/limits"
)

// Workspace is a workspace's definition.
type Workspace struct {
	domain.WorkspaceConfig
	// FromSettings is ours, and is ignored when it is sent: the server's config.yaml defines the workspace.
	FromSettings bool `json:"from_settings,omitempty"`
}

// Workspaces is the result of GET /workspaces, and of each change: the caller's, by name.
type Workspaces map[string]Workspace

// WorkspaceBody is the body of /workspaces/create, update and delete.
type WorkspaceBody struct {
	Name string `json:"workspace_name"`
	// Config is a [Workspace], in which an unknown key is an error.
	Config json.RawMessage `json:"config,omitempty"`
}

// ServerConfig is what /workspaces/config shows and takes of the server's settings.
type ServerConfig struct {
	Workspaces Workspaces `json:"workspaces"`
}

// ServerConfigBody is the body of POST /workspaces/config.
type ServerConfigBody struct {
	// Config is a [ServerConfig], in which an unknown key is an error.
	Config json.RawMessage `json:"config"`
}

// MembersBody is the body of /workspaces/batch_add_users and batch_remove_users.
type MembersBody struct {
	Workspaces []string `json:"workspace_names"`
	UserIDs    []string `json:"user_ids"`
}

// MembersChanged is their result.
type MembersChanged struct {
	Succeeded []string         `json:"succeeded"`
	Failed    []MembersFailure `json:"failed"`
}

// MembersFailure says why a workspace was left as it was.
type MembersFailure struct {
	Workspace string `json:"workspace_name"`
	Error     string `json:"error"`
}

// Limits is the reply of GET /limits.
type Limits struct {
	// UserName is the person whose limits they are: for a service account, its creator.
	UserName string    `json:"user_name"`
	GPUs     Allowance `json:"gpus"`
	Jobs     Allowance `json:"jobs"`
}

// Allowance is a limit, which is null if there is none, and how much of it is held.
type Allowance struct {
	Limit *float64 `json:"limit"`
	Used  float64  `json:"used"`
}

// NewAllowance takes a negative limit for none.
func NewAllowance(limit, used float64) Allowance {
	if limit < 0 {
		return Allowance{Used: used}
	}
	return Allowance{Limit: &limit, Used: used}
}
