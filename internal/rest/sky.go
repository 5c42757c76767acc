package rest

// UserAgent begins the User-Agent of our client. A caller with another, and with
// [HeaderAPIVersion], is taken for SkyPilot's client unless it prefers to wait.
const UserAgent = "aloft/"

// ArchiveFound is the result of GET /upload_v2/blob.
type ArchiveFound struct {
	Exists bool `json:"exists"`
}

// DownloadBody is the body of POST /download, which answers with a zip archive.
type DownloadBody struct {
	Folders []string `json:"folder_paths"`
}

// OwnWorkspace is the result of GET /users/me/workspace.
type OwnWorkspace struct {
	Workspace  *string  `json:"workspace"` // nil if the caller may not enter it
	Source     string   `json:"source"`    // explicit or default
	Note       string   `json:"note,omitempty"`
	Accessible []string `json:"accessible"`
}
