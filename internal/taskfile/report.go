package taskfile

import (
	"github.com/aloft-run/aloft/internal/task"
)

// Validation is what `aloft validate -o json` prints for one file. It holds no secret.
type Validation struct {
	Name      string         `json:"name,omitempty"`
	Execution task.Execution `json:"execution,omitempty"`
	Tasks     []TaskSummary  `json:"tasks"`
	Warnings  []string       `json:"warnings"` // "file:line: field: message"
}

// TaskSummary is one task of a [Validation].
type TaskSummary struct {
	Name       *string            `json:"name"` // null when not given
	NumNodes   int                `json:"num_nodes"`
	Envs       map[string]*string `json:"envs"`    // null for one that is unset
	Secrets    map[string]*string `json:"secrets"` // "<redacted>", or null for one that is unset
	Setup      string             `json:"setup,omitempty"`
	Run        string             `json:"run,omitempty"`
	Workdir    *task.Workdir      `json:"workdir,omitempty"`
	FileMounts []task.Mount       `json:"file_mounts,omitempty"`
	Resources  []task.Resources   `json:"resources"`
	Ordered    bool               `json:"ordered,omitempty"`
}

// Report describes a parsed file, with every notice as a warning.
func Report(f *task.File) Validation {
	v := Validation{Name: f.Name, Execution: f.Execution, Warnings: []string{}}
	for i := range f.Tasks {
		summary := summarize(&f.Tasks[i])
		if len(f.Tasks) > 1 && f.Tasks[i].Lines["name"] == 0 { // the parser made the name up
			summary.Name = nil
		}
		v.Tasks = append(v.Tasks, summary)
	}
	for _, n := range f.AllNotices() {
		v.Warnings = append(v.Warnings, n.In(f.Filename))
	}
	return v
}

// summarize redacts the fields that secrets are substituted into. Scripts and
// envs are shown as written: a short secret such as "1" would garble them.
func summarize(t *task.Task) TaskSummary {
	s := TaskSummary{
		NumNodes: t.NumNodes, Setup: t.Setup, Run: t.Run, Ordered: t.Ordered,
		Envs: map[string]*string{}, Secrets: map[string]*string{},
	}
	if t.Name != "" {
		s.Name = new(t.Name)
	}
	for name, value := range t.Envs {
		s.Envs[name] = new(value)
	}
	for name := range t.Secrets {
		s.Secrets[name] = new(task.Redacted)
	}
	for _, v := range t.Unset {
		if v.Secret {
			s.Secrets[v.Name] = nil
		} else {
			s.Envs[v.Name] = nil
		}
	}
	if w := t.Workdir; w != nil {
		s.Workdir = &task.Workdir{Path: t.Redact(w.Path), URL: t.Redact(w.URL), Ref: t.Redact(w.Ref)}
	}
	for _, m := range t.Mounts {
		shown := task.Mount{Dest: t.Redact(m.Dest), Source: t.Redact(m.Source)}
		if b := m.Bucket; b != nil {
			shown.Bucket = &task.Bucket{Name: t.Redact(b.Name), Store: t.Redact(b.Store), Persistent: b.Persistent, Mode: t.Redact(b.Mode)}
			for _, source := range b.Sources {
				shown.Bucket.Sources = append(shown.Bucket.Sources, t.Redact(source))
			}
		}
		s.FileMounts = append(s.FileMounts, shown)
	}
	for _, r := range t.Candidates {
		r.Lines = nil
		s.Resources = append(s.Resources, r)
	}
	return s
}
