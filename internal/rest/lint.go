package rest

import "github.com/aloft-run/aloft/internal/task"

// PathLint takes a [LintBody], and answers at once with a [Lint]. It is ours.
const PathLint = "/lint"

// LintBody is a task file that an editor may be about to launch.
type LintBody struct {
	Task      string         `json:"task"`
	Overrides task.Overrides `json:"overrides,omitzero"`
	// Managed judges it as a managed job, and not as a cluster's task.
	Managed bool `json:"managed,omitempty"`
	// NoUploads is for a client that cannot send files: a local workdir or mount is then an error.
	NoUploads bool `json:"no_uploads,omitempty"`
}

// Lint is what a launch would say of a file before it turns to the sites. It holds no secret.
type Lint struct {
	Findings []Finding `json:"findings"`       // in the order of their lines
	More     bool      `json:"more,omitempty"` // there are further errors
	// The rest is empty if the file cannot be read.
	Name  string          `json:"name,omitempty"`
	Tasks []LintedTask    `json:"tasks"`
	Unset []task.UnsetVar `json:"unset"` // the variables that still need a value
}

// Severity says whether a [Finding] stops a launch.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

// Finding is one fault in a file or in an override.
type Finding struct {
	Severity Severity `json:"severity"`
	Line     int      `json:"line,omitempty"` // 0: the file as a whole, or an override
	Flag     string   `json:"flag,omitempty"` // the CLI's name for an override that is at fault
	Field    string   `json:"field,omitempty"`
	Message  string   `json:"message"`
}

// LintedTask sums up a task's first choice of resources.
type LintedTask struct {
	Name      string `json:"name"`
	Resources string `json:"resources"`
	Infra     string `json:"infra"` // "*" is anywhere
}
