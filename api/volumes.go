package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// volumeOf checks a body as the volume's file would be checked.
func volumeOf(body rest.VolumeBody) (domain.Volume, error) {
	place := body.Infra
	if place == "" && body.Cloud+body.Region != "" {
		place = task.Infra{Provider: cmp.Or(body.Cloud, task.Kubernetes), Region: body.Region}.String()
	}
	text, err := json.Marshal(struct {
		Name     string            `json:"name,omitempty"`
		Type     string            `json:"type,omitempty"`
		Infra    string            `json:"infra,omitempty"`
		Size     json.RawMessage   `json:"size,omitempty"`
		Config   json.RawMessage   `json:"config,omitempty"`
		Labels   map[string]string `json:"labels,omitempty"`
		Existing bool              `json:"use_existing"`
	}{body.Name, body.Type, place, body.Size, body.Config, body.Labels, body.UseExisting})
	if err != nil {
		return domain.Volume{}, err
	}
	return taskfile.ParseVolume("volume", text, taskfile.VolumeFlags{})
}

func (s *server) validateVolume(c echo.Context, body rest.VolumeBody) error {
	if _, err := volumeOf(body); err != nil {
		return refuseTask(c, err)
	}
	return c.JSON(http.StatusOK, nil)
}

func (s *server) applyVolume(c echo.Context, body rest.VolumeBody) error {
	v, err := volumeOf(body)
	if err != nil {
		return err
	}
	noteObject(c.Request().Context(), "volume %s", v.Name)
	if err := s.checkVolume(c.Request().Context(), caller(c), v.Name); err != nil && domain.KindOf(err) != domain.ErrNotFound {
		return err
	}
	if caller(c).Role != domain.RoleAdmin && (v.Spec.Existing || v.Spec.Namespace != "") {
		return domain.Errorf(domain.ErrForbidden, "only admins may set use_existing or config.namespace, which reach claims with the server's own rights; remove them, and give a size")
	}
	existing, err := s.Store.Volume(c.Request().Context(), v.Name)
	if err != nil && domain.KindOf(err) != domain.ErrNotFound { // without one, the workspace is the call's
		return err
	}
	return s.inquireWithin(c, existing.Workspace, domain.RequestVolumeApply, domain.Params{Volume: &v, Command: commandLine(body.EntrypointCommand)})
}

func (s *server) deleteVolumes(c echo.Context, body rest.DeleteVolumesBody) error {
	if len(body.Names) == 0 {
		return invalid("names is empty; list the volumes to delete")
	} else if err := checkListed("names", body.Names); err != nil {
		return err
	}
	for _, name := range body.Names {
		if err := s.checkVolume(c.Request().Context(), caller(c), name); err != nil {
			return answer(s, c, domain.RequestVolumeDelete, struct{}{}, err)
		}
	}
	return s.inquire(c, domain.RequestVolumeDelete, domain.Params{Names: slices.Compact(slices.Sorted(slices.Values(body.Names))), Purge: body.Purge})
}

func (s *server) listVolumes(ctx context.Context, user domain.User, _ struct{}) ([]rest.Volume, error) {
	shut, err := s.Store.HiddenFrom(ctx, user)
	if err != nil {
		return nil, err
	}
	volumes, err := s.Store.Volumes(ctx, "")
	volumes = slices.DeleteFunc(volumes, func(v domain.Volume) bool { return slices.Contains(shut, v.Workspace) })
	rows := rest.Volumes(volumes, s.Fleet.Title)
	for i, v := range volumes {
		if !mayRead(user, v.Owner.ID) { // what uses it may be in any workspace
			rows[i].LastUse, rows[i].UsedByClusters, rows[i].UsedByJobs = "", []string{}, []int{}
		}
	}
	return rows, err
}

// checkVolume makes sure that a volume exists, and that the user may touch it.
func (s *server) checkVolume(ctx context.Context, user domain.User, name string) error {
	v, err := s.Store.Volume(ctx, name)
	if err != nil {
		return err
	}
	return s.authorize(ctx, user, owned{"volume " + v.Name, v.Owner, v.Workspace})
}

// checkMounts is [server.checkVolume] for each volume that a task names.
func (s *server) checkMounts(ctx context.Context, user domain.User, t *task.Task) error {
	for _, m := range t.Volumes {
		if m.Name == "" {
			continue
		}
		if err := s.checkVolume(ctx, user, m.Name); domain.KindOf(err) != "" {
			return domain.Errorf(domain.KindOf(err), "%s", t.Redact(err.Error())) // secrets are substituted into names
		} else if err != nil {
			return err
		}
	}
	return nil
}
