// Package task holds what a task file means, as plain values: the scripts,
// files and variables of each task and the resources it may run on. Package
// taskfile makes these values from text.
//
// Every value survives a JSON round trip, secrets included, so that JSON is
// for encrypted storage only. What is shown to people goes through [Task.Redact].
package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// Redacted stands in for the value of a secret.
const Redacted = "<redacted>"

// Execution says how the tasks of one file relate.
type Execution string

// The zero Execution means [Serial].
const (
	Serial   Execution = "serial"   // a pipeline: one task after another
	Parallel Execution = "parallel" // a job group: all at once
)

// Lines maps a field's dotted name, such as "resources.ports", to the line
// that set it. A field that is absent, or was set by a flag, has line 0.
type Lines map[string]int

// File is a parsed task file.
type File struct {
	Filename string `json:"filename,omitempty"` // as given to the parser, for messages
	// Name is the header document's name or, without one, the only task's. It may be empty.
	Name         string    `json:"name,omitempty"`
	Execution    Execution `json:"execution,omitempty"`
	PrimaryTasks []string  `json:"primary_tasks,omitempty"`
	// TerminationDelay is in seconds, by task name; the key "default" covers the other tasks.
	TerminationDelay map[string]int `json:"termination_delay,omitempty"`
	Tasks            []Task         `json:"tasks"` // at least one
	// Remarks are the parser's warnings about the text itself, such as a repeated key.
	Remarks []Notice `json:"remarks,omitempty"`
	Lines   Lines    `json:"lines,omitempty"`
}

// Task is one task, after the command line's overrides and the substitution of variables.
type Task struct {
	Name     string   `json:"name,omitempty"` // empty when not given, except that one of several is JOB-INDEX
	NumNodes int      `json:"num_nodes"`      // at least 1
	Setup    string   `json:"setup,omitempty"`
	Run      string   `json:"run,omitempty"`
	Workdir  *Workdir `json:"workdir,omitempty"`

	Envs    map[string]string `json:"envs,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
	Unset   []UnsetVar        `json:"unset,omitempty"` // these are in neither Envs nor Secrets

	Mounts []Mount `json:"mounts,omitempty"` // sorted by Dest, so a folder comes before what is in it
	// FileMountsMapping is written by SkyPilot's client: the workdir and each local
	// source, as the task spells them, to their paths in the uploaded archive.
	FileMountsMapping map[string]string `json:"file_mounts_mapping,omitempty"`
	// Archive is the id of that archive, if the call gave it.
	Archive string   `json:"-"`
	Volumes []Volume `json:"volumes,omitempty"`

	// Candidates are the resources that would do, the preferred first. There is at least one.
	Candidates []Resources `json:"candidates"`
	Ordered    bool        `json:"ordered,omitempty"` // false: the order of Candidates may be changed

	Config          Config             `json:"config,omitzero"`
	Pool            *Pool              `json:"pool,omitempty"`
	Service         json.RawMessage    `json:"service,omitempty"`
	EventCallback   string             `json:"event_callback,omitempty"`
	ManagedSecrets  []string           `json:"managed_secrets,omitempty"` // names of secrets that a server would hold
	APIServerAccess bool               `json:"api_server_access,omitempty"`
	Inputs          map[string]float64 `json:"inputs,omitempty"` // URL to GB
	Outputs         map[string]float64 `json:"outputs,omitempty"`
	Metadata        json.RawMessage    `json:"metadata,omitempty"` // written by SkyPilot's client

	Lines Lines `json:"lines,omitempty"`

	// MaxDurationSeconds bounds a managed task's running time over all its attempts; 0 is no limit.
	MaxDurationSeconds int `json:"max_duration_seconds,omitempty"`
}

// Workdir is a folder on the user's machine (Path) or a git repository (URL), never both.
type Workdir struct {
	Path string `json:"path,omitempty"` // as written: it may be relative or start with ~
	URL  string `json:"url,omitempty"`
	Ref  string `json:"ref,omitempty"` // empty: the default branch
}

// UnsetVar is an env or secret that the file left null and no flag filled.
type UnsetVar struct {
	Name   string `json:"name"`
	Secret bool   `json:"secret,omitempty"`
	Line   int    `json:"line,omitempty"`
}

// Mount is one entry of file_mounts. Exactly one of Source and Bucket is set.
type Mount struct {
	Dest   string  `json:"dest"`             // as written: absolute, relative or under ~; never holds ".."
	Source string  `json:"source,omitempty"` // a path on the user's machine, as written
	Bucket *Bucket `json:"bucket,omitempty"`
}

// Bucket is object storage to mount or copy. A mount whose source is a URL is a Bucket in mode COPY.
type Bucket struct {
	Name       string          `json:"name,omitempty"`
	Sources    []string        `json:"sources,omitempty"`
	ListOfOne  bool            `json:"list_of_one,omitempty"` // like any listed source, it keeps its name in the bucket
	Store      string          `json:"store,omitempty"`
	Persistent bool            `json:"persistent"`
	Mode       string          `json:"mode"`              // MOUNT, COPY or MOUNT_CACHED
	Options    json.RawMessage `json:"options,omitempty"` // its other keys
}

// Volume is a named volume (Name) or one that lives as long as the cluster's nodes (Scratch).
type Volume struct {
	Path    string            `json:"path"`
	SubPath string            `json:"sub_path,omitempty"` // the folder in the volume that is mounted
	Name    string            `json:"name,omitempty"`
	Scratch domain.VolumeSpec `json:"scratch,omitzero"`
}

// Pool makes a task the description of a pool's workers. Zero means not given.
type Pool struct {
	Workers               int  `json:"workers,omitempty"`
	MinWorkers            int  `json:"min_workers,omitempty"`
	MaxWorkers            int  `json:"max_workers,omitempty"`
	QueueLengthThreshold  int  `json:"queue_length_threshold,omitempty"`
	UpscaleDelaySeconds   *int `json:"upscale_delay_seconds,omitempty"`
	DownscaleDelaySeconds *int `json:"downscale_delay_seconds,omitempty"`
}

// Requested sums up a task's first choice as SkyPilot does: "2x[H100:8]".
func (t *Task) Requested() string {
	each := "CPU:" + cmp.Or(t.Candidates[0].CPUs.String(), "1+")
	if gpus := t.Candidates[0].Accelerator; gpus != nil {
		each = gpus.String()
	}
	return fmt.Sprintf("%dx[%s]", t.NumNodes, each)
}

// MissingVars returns an error that names every unset env and secret and the
// flag that fills it, or nil if there is none.
func (t *Task) MissingVars() error {
	if len(t.Unset) == 0 {
		return nil
	}
	lines := make([]string, len(t.Unset))
	for i, v := range t.Unset {
		lines[i] = v.notice().Text()
	}
	return domain.Errorf(domain.ErrInvalid, "%s", strings.Join(lines, "\n"))
}

// Refusal is what a launch says of the variable.
func (v UnsetVar) Refusal() Notice {
	n := v.notice()
	n.Refuse = true
	return n
}

func (v UnsetVar) notice() Notice {
	section, flag := "envs", "--env"
	if v.Secret {
		section, flag = "secrets", "--secret"
	}
	return Notice{
		Field:   section + "." + v.Name,
		Line:    v.Line,
		Message: "has no value; pass " + flag + " " + v.Name + `=VALUE, or give it one in the file ("" for empty)`,
	}
}

// Redact replaces the value of each of the task's secrets in s with [Redacted].
// Paths and URLs need it before they are shown: secrets are substituted into them.
func (t *Task) Redact(s string) string { return redact(s, *t) }

// Redact is [Task.Redact] for the secrets of all the file's tasks.
func (f *File) Redact(s string) string { return redact(s, f.Tasks...) }

func redact(s string, tasks ...Task) string {
	var found, pairs []string
	for i := range tasks {
		for _, v := range tasks[i].Secrets {
			if v != "" && strings.Contains(s, v) {
				found = append(found, v)
			}
		}
	}
	// Longest first, so that a secret that begins with another is hidden whole.
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, v := range found {
		pairs = append(pairs, v, Redacted)
	}
	return strings.NewReplacer(pairs...).Replace(s)
}
