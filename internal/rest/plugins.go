package rest

// PathPlugins answers [Plugins] at once.
const PathPlugins = "/api/plugins"

// Plugins is those that the server has loaded, in order.
type Plugins struct {
	Plugins []Plugin `json:"plugins"`
}

// Plugin is one of them.
type Plugin struct {
	Script  *string `json:"js_extension_path"` // null if it has none
	Name    string  `json:"name"`
	Version string  `json:"version,omitempty"`
	Commit  string  `json:"commit,omitempty"`
}
