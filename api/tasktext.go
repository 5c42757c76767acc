package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// maxCommand is how much of a command line is kept as a cluster's last use.
const maxCommand = 1000

// parse reads a file whose tasks are about to run, and returns it with the warnings for its request's log.
// notices lists what does not suit the way in which they are to run.
func parse(text string, source rest.TaskSource, notices func(*task.File) []task.Notice) (file *task.File, warnings string, err error) {
	if strings.TrimSpace(text) == "" && source.Filename == "" {
		return nil, "", invalid("the task is missing; send the task file's text")
	}
	name := cmp.Or(source.Filename, "task")
	if file, err = taskfile.Parse(name, []byte(text), source.Overrides); err != nil {
		return nil, "", err
	}
	for i := range file.Tasks {
		file.Tasks[i].Archive = source.Archive
	}
	warnings, err = vet(file, name, notices)
	return file, warnings, err
}

// launchNotices lists what a launch refuses or warns of, but for unset variables.
func launchNotices(file *task.File, notices func(*task.File) []task.Notice) []task.Notice {
	all := append(file.Notices(), notices(file)...)
	for _, t := range file.Tasks {
		all = append(all, t.Notices()...)
		runnable := slices.ContainsFunc(t.Candidates, func(want task.Resources) bool { return infra.Refusal(want) == nil })
		for _, want := range t.Candidates {
			if !runnable || infra.Refusal(want) == nil { // otherwise the launch says that it skips this one
				all = append(all, want.Notices()...)
			}
		}
	}
	return all
}

// vet refuses a file that cannot run, and returns the warnings about one that can.
func vet(file *task.File, name string, notices func(*task.File) []task.Notice) (warnings string, err error) {
	for _, t := range file.Tasks {
		err = cmp.Or(err, t.MissingVars())
	}
	var refusals, remarks []string
	for _, n := range launchNotices(file, notices) {
		if line := n.In(name); n.Refuse && !slices.Contains(refusals, line) {
			refusals = append(refusals, line)
		} else if line = rest.MarkWarning + line + "\n"; !n.Refuse && !slices.Contains(remarks, line) {
			remarks = append(remarks, line)
		}
	}
	if len(refusals) > 0 {
		return "", domain.Errorf(domain.ErrNotSupported, "%s", strings.Join(refusals, "\n"))
	}
	return strings.Join(remarks, ""), err
}

// parseOne is [parse] for the one task of a cluster's launch or exec.
func parseOne(text string, source rest.TaskSource, notices func(*task.File) []task.Notice) (spec *store.Spec, warnings string, err error) {
	file, warnings, err := parse(text, source, notices)
	if err != nil {
		return nil, "", err
	}
	spec = firstSpec(file, text, source)
	return spec, hidden(warnings, spec), nil
}

func firstSpec(file *task.File, text string, source rest.TaskSource) *store.Spec {
	spec := &store.Spec{Task: file.Tasks[0], Text: text, GitToken: source.GitToken, GitSSHKey: source.GitSSHKey, BucketAccounts: source.BucketAccounts}
	spec.Task.Name = cmp.Or(spec.Task.Name, file.Name)
	return spec
}

// hidden returns text without the tasks' secrets.
func hidden(text string, specs ...*store.Spec) string {
	var secrets []string
	for _, spec := range specs {
		secrets = append(secrets, spec.Secrets()...)
	}
	return redact.New(secrets).String(text)
}

// commandLine returns what to keep of the command that a user typed.
func commandLine(typed string, specs ...*store.Spec) string {
	typed = taskfile.HideSecretFlags(hidden(typed, specs...))
	return strings.ToValidUTF8(typed[:min(len(typed), maxCommand)], "")
}
