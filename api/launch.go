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

// parse reads a task that is about to run, and returns it with the warnings for its request's log.
func parse(text string, source rest.TaskSource) (spec *store.Spec, warnings string, err error) {
	name := cmp.Or(source.Filename, "task")
	file, err := taskfile.Parse(name, []byte(text), source.Overrides)
	if err != nil {
		return nil, "", err
	}
	t := file.Tasks[0]
	t.Name = cmp.Or(t.Name, file.Name)
	notices := append(file.Notices(), t.Notices()...)
	runnable := slices.ContainsFunc(t.Candidates, func(want task.Resources) bool { return infra.Refusal(want) == nil })
	for _, want := range t.Candidates {
		if !runnable || infra.Refusal(want) == nil { // otherwise the launch says that it skips this one
			notices = append(notices, want.Notices()...)
		}
	}
	var refusals, remarks []string
	for _, n := range notices {
		if line := n.In(name); n.Refuse && !slices.Contains(refusals, line) {
			refusals = append(refusals, line)
		} else if line = rest.MarkWarning + line + "\n"; !n.Refuse && !slices.Contains(remarks, line) {
			remarks = append(remarks, line)
		}
	}
	if len(refusals) > 0 {
		return nil, "", domain.Errorf(domain.ErrNotSupported, "%s", strings.Join(refusals, "\n"))
	}
	return &store.Spec{Task: t, Text: text, GitToken: source.GitToken, GitSSHKey: source.GitSSHKey}, strings.Join(remarks, ""), t.MissingVars()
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
	spec, _, err := parse(body.Dag, body.TaskSource) // the launch that follows logs the warnings
	if err != nil {
		return err
	}
	r, err = s.Store.Admit(c.Request().Context(), store.Admission{Request: r, Spec: spec})
	return s.accepted(c, r, err)
}

func (s *server) launch(c echo.Context, body rest.LaunchBody) error {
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
	if strings.TrimSpace(body.Task) == "" && body.Filename == "" {
		return invalid("task is missing; send the task file's text in it")
	}
	autostop, err := autostopOf(body.IdleMinutes, body.Down, body.WaitFor)
	if err != nil {
		return err
	}
	a := store.Admission{}
	if a.Request, err = newRequest(c, name); err != nil {
		return err
	}
	if a.Spec, a.Log, err = parse(body.Task, body.TaskSource); err != nil {
		return err
	}
	hide := redact.New(a.Spec.Secrets())
	command := hide.String(body.EntrypointCommand)
	a.Log, a.Request.ClusterName = hide.String(a.Log), body.ClusterName
	a.Request.Params = domain.Params{
		Command:      strings.ToValidUTF8(command[:min(len(command), maxCommand)], ""),
		RetryUntilUp: body.RetryUntilUp, NoSetup: body.NoSetup, Fast: body.Fast, Autostop: autostop,
	}
	ctx := c.Request().Context()
	if body.Dryrun {
		r, err := s.Store.Admit(ctx, a)
		return s.accepted(c, r, err)
	}
	if a.Spec.Uploads, err = s.gather(ctx, caller(c), &a.Spec.Task, body.Uploads, name == domain.RequestExec); err != nil {
		if kind := domain.KindOf(err); kind != "" {
			return domain.Errorf(kind, "%s", hide.String(err.Error())) // secrets are substituted into paths
		}
		return err
	}
	return s.admitOrder(c, a)
}

// gather makes sure that the server holds every file that a task needs, and returns the upload for each source.
func (s *server) gather(ctx context.Context, user domain.User, t *task.Task, sent map[string]string, workdirOnly bool) (map[string]string, error) {
	var sources []string
	if t.Workdir != nil && t.Workdir.Path != "" {
		sources = append(sources, t.Workdir.Path)
	}
	if !workdirOnly {
		for _, m := range t.Mounts {
			sources = append(sources, m.Source)
		}
	}
	ids := map[string]string{}
	for _, source := range sources {
		var err error
		if id := sent[source]; id != "" {
			ids[source], err = id, s.checkUpload(ctx, user, source, id)
		} else if zipped := t.FileMountsMapping[source]; zipped != "" {
			ids[source], err = s.Uploads.FindZipped(ctx, user.ID, zipped)
		} else {
			ids[source], err = s.snapshot(ctx, user, source)
		}
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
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
