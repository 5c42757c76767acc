package api

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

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
