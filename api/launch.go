package api

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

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

// validate checks a task's form, as `aloft validate` does.
func (s *server) validate(c echo.Context) error {
	body, err := decode[rest.DagBody](c)
	if err != nil {
		return err
	}
	if _, err := taskfile.Parse(cmp.Or(body.Filename, "task"), []byte(body.Dag), body.Overrides); err != nil {
		return refuseTask(c, err)
	}
	return c.JSON(http.StatusOK, nil)
}

func (s *server) optimize(c echo.Context, body rest.DagBody) error {
	r, err := newRequest(c, domain.RequestOptimize)
	if err != nil {
		return err
	}
	// It may be a managed job's, of which the first task is shown. The launch that follows logs the warnings.
	file, _, err := parse(body.Dag, body.TaskSource, (*task.File).PlanNotices)
	if err != nil {
		return err
	}
	if err := s.settle(c, &r, file.Tasks...); err != nil {
		return err
	}
	a := store.Admission{Request: r}
	if err := s.police(c.Request().Context(), &a, file.Tasks, body.TaskSource, true); err != nil {
		return err
	}
	a.Spec = firstSpec(file, body.Dag, body.TaskSource)
	if err := s.checkMounts(c.Request().Context(), caller(c), &a.Spec.Task); err != nil {
		return err
	}
	r, err = s.Store.Admit(c.Request().Context(), a)
	return s.accepted(c, r, err)
}

func (s *server) launch(c echo.Context, body rest.LaunchBody) error {
	if needsPickles(c) && !body.Dryrun {
		return upgradeFor(c, "launch")
	}
	if body.ClusterName == "" {
		body.ClusterName = domain.NewClusterName(caller(c).Name)
	}
	return s.submit(c, domain.RequestLaunch, body)
}

func (s *server) exec(c echo.Context, body rest.LaunchBody) error {
	body.RetryUntilUp, body.NoSetup, body.Fast, body.IdleMinutes, body.WaitFor = false, false, false, nil, ""
	return s.submit(c, domain.RequestExec, body)
}

func (s *server) submit(c echo.Context, name domain.RequestName, body rest.LaunchBody) error {
	if err := domain.CheckClusterName(body.ClusterName); err != nil {
		return err
	}
	autostop, err := autostopOf(body.IdleMinutes, body.Down, body.WaitFor)
	if err != nil {
		return err
	}
	a := store.Admission{}
	if a.Request, err = newRequest(c, name); err != nil {
		return err
	}
	if a.Spec, a.Log, err = parseOne(body.Task, body.TaskSource, (*task.File).ClusterNotices); err != nil {
		return err
	}
	a.Request.ClusterName = body.ClusterName
	a.Request.Params = domain.Params{
		Command:      commandLine(body.EntrypointCommand, a.Spec),
		RetryUntilUp: body.RetryUntilUp, NoSetup: body.NoSetup, Fast: body.Fast, Autostop: autostop,
	}
	ctx := c.Request().Context()
	if err := s.settle(c, &a.Request, a.Spec.Task); err != nil {
		return err
	}
	if err := s.policeOne(ctx, &a, body.TaskSource, body.Dryrun); err != nil {
		return err
	}
	if err := s.checkMounts(ctx, caller(c), &a.Spec.Task); err != nil {
		return err
	}
	if body.Dryrun {
		noteDetail(ctx, "dry run")
		if _, err := s.usableCluster(ctx, caller(c), body.ClusterName); err != nil && domain.KindOf(err) != domain.ErrNoCluster {
			return err
		}
		r, err := s.Store.Admit(ctx, a)
		return s.accepted(c, r, err)
	}
	if err := s.gather(ctx, caller(c), a.Spec, body.Uploads, name == domain.RequestExec); err != nil {
		return err
	}
	return s.admitOrder(c, a)
}

// gather makes sure that the server holds every file that a task needs, and notes the upload for each source.
func (s *server) gather(ctx context.Context, user domain.User, spec *store.Spec, sent map[string]string, workdirOnly bool) error {
	t := &spec.Task
	var sources []string
	if t.Workdir != nil && t.Workdir.Path != "" {
		sources = append(sources, t.Workdir.Path)
	}
	if !workdirOnly {
		if err := settleAccounts(user, spec); err != nil {
			return err
		}
		for _, m := range t.Mounts {
			sources = append(sources, m.LocalSources()...)
		}
	}
	ids := map[string]string{}
	for _, source := range sources {
		var err error
		if id := sent[source]; id != "" {
			ids[source], err = id, s.checkUpload(ctx, user, source, id)
		} else if zipped := t.FileMountsMapping[source]; zipped != "" {
			ids[source], err = s.Uploads.FindZipped(ctx, user.ID, t.Archive, zipped)
		} else {
			ids[source], err = s.snapshot(ctx, user, source)
		}
		if kind := domain.KindOf(err); kind != "" {
			return domain.Errorf(kind, "%s", hidden(err.Error(), spec)) // secrets are substituted into paths
		} else if err != nil {
			return err
		}
	}
	spec.Uploads = ids
	if t.Workdir != nil && t.Workdir.Path == "" { // SkyPilot's client sends a repository's credentials as secrets
		spec.GitToken, spec.GitSSHKey = cmp.Or(spec.GitToken, t.Secrets["GIT_TOKEN"]), cmp.Or(spec.GitSSHKey, t.Secrets["GIT_SSH_KEY"])
	}
	return nil
}

func (s *server) checkUpload(ctx context.Context, user domain.User, source, id string) error {
	has, err := s.Uploads.Has(ctx, user.ID, id)
	if err == nil && !has {
		return invalid("the server has no upload %.80q for %s; send it to /upload/tree first", id, source)
	}
	return err
}

// snapshot copies a path on the server itself, so that later changes do not reach a task that waits.
func (s *server) snapshot(ctx context.Context, user domain.User, path string) (string, error) {
	if user.Role != domain.RoleAdmin {
		return "", domain.Errorf(domain.ErrForbidden, "%s was not uploaded, and only admins may read the server's own files", path)
	}
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = filepath.Join(home, path[1:])
	}
	if !filepath.IsAbs(path) {
		return "", invalid("%s was not uploaded; upload it, or give an absolute path on the server", path)
	}
	return s.Uploads.Snapshot(ctx, user.ID, path)
}
