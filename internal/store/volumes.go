package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// volumes reads the volumes that f selects, in order of name, without their users.
func volumes(q querier, f *filter) ([]domain.Volume, error) {
	return all(q, func(v *domain.Volume) []any {
		return []any{
			&v.ID, &v.Name, &v.Owner.ID, &v.Owner.Name, &v.Owner.Role, &v.Workspace, &v.Kind, &v.Site, asJSON(&v.Spec), &v.Handle,
			&v.State, &v.LastUse, micros{&v.CreatedAt}, micros{&v.AttachedAt},
		}
	}, `SELECT v.id, v.name, u.id, u.name, u.role, v.workspace, v.kind, v.site, v.spec, v.handle, v.state, v.last_use, v.created_at, v.attached_at
		FROM volumes v JOIN users u ON u.id = v.owner`+f.String()+` ORDER BY v.name`, f.args...)
}

func volumeByName(q querier, name string) (domain.Volume, error) {
	found, err := volumes(q, where("v.name = ?", name))
	return first(found, err, domain.Errorf(domain.ErrNotFound, "there is no volume %.80q; `aloft volumes ls` lists them, and `aloft volumes apply` makes one", name))
}

// addUsers notes who needs each volume: a cluster that was placed for a task with it, up or not, one
// whose launch is yet to be placed, and a managed job that has not ended.
func addUsers(q querier, found []domain.Volume) error {
	type use struct {
		volume, cluster string
		job             int
	}
	uses, err := all(q, func(u *use) []any { return []any{&u.volume, &u.cluster, &u.job} },
		`SELECT tv.volume_id, c.name, 0 FROM clusters c JOIN task_volumes tv ON tv.task_id = c.task_id WHERE `+live+` AND c.job_id = 0
		UNION SELECT tv.volume_id, r.cluster_name, 0 FROM requests r JOIN task_volumes tv ON tv.task_id = r.task_id
			WHERE `+open+` AND r.cluster_id <> '' AND r.job_id = 0
		UNION SELECT tv.volume_id, p.name || '-worker-*', 0 FROM worker_pools p JOIN task_volumes tv ON tv.task_id = p.task_id WHERE `+livePool+`
		UNION SELECT tv.volume_id, '', m.id FROM managed_jobs m JOIN managed_tasks t ON t.job_id = m.id JOIN task_volumes tv ON tv.task_id = t.task_id
			WHERE `+openJob+`
		ORDER BY 2, 3`)
	for _, u := range uses {
		if i := slices.IndexFunc(found, func(v domain.Volume) bool { return v.ID == u.volume }); i >= 0 && u.job > 0 {
			found[i].Jobs = append(found[i].Jobs, u.job)
		} else if i >= 0 {
			found[i].Clusters = append(found[i].Clusters, u.cluster)
		}
	}
	return err
}

// Volumes lists an owner's volumes, or everyone's given "", with those who use them.
func (s *Store) Volumes(ctx context.Context, owner string) ([]domain.Volume, error) {
	f := new(filter)
	if owner != "" {
		f.and("v.owner = ?", owner)
	}
	found, err := volumes(s.read(ctx), f)
	return found, cmp.Or(err, addUsers(s.read(ctx), found))
}

// Volume returns the volume that has the name now, without its users.
func (s *Store) Volume(ctx context.Context, name string) (domain.Volume, error) {
	return volumeByName(s.read(ctx), name)
}

// AddVolume records a volume that is about to be made, and returns it. If its name is taken, it returns that volume.
func (s *Store) AddVolume(ctx context.Context, v domain.Volume) (domain.Volume, error) {
	err := s.write(ctx, func(t *tx) (err error) {
		if _, err := enter(t, v.Owner, v.Workspace); err != nil {
			return err
		}
		t.exec(`INSERT INTO volumes (id, name, owner, workspace, kind, site, spec, handle, state, last_use, created_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING`,
			v.ID, v.Name, v.Owner.ID, v.Workspace, v.Kind, v.Site, asJSON(&v.Spec), v.Handle, domain.VolumeCreating, v.LastUse, at(t.now))
		v, err = volumeByName(t, v.Name)
		return err
	})
	return v, err
}

// MoveVolume gives a volume a new state, if it has the old one, and reports whether it has the new one now.
func (s *Store) MoveVolume(ctx context.Context, id string, from, to domain.VolumeState) (moved bool, err error) {
	err = s.write(ctx, func(t *tx) error {
		moved = t.exec(`UPDATE volumes SET state = $1 WHERE id = $2 AND state IN ($1, $3)`, to, id, from)
		return nil
	})
	return moved, err
}

// CondemnVolume marks a volume as being deleted, so that no task can ask for it, unless it is in use.
func (s *Store) CondemnVolume(ctx context.Context, v domain.Volume) error {
	return s.write(ctx, func(t *tx) error {
		found := []domain.Volume{{ID: v.ID, Name: v.Name}}
		if err := cmp.Or(addUsers(t, found), found[0].CheckUnused()); err != nil {
			return err
		}
		t.exec(`UPDATE volumes SET state = $1 WHERE id = $2`, domain.VolumeDeleting, v.ID)
		return nil
	})
}

// RemoveVolume forgets a volume, if it is in the given state.
func (s *Store) RemoveVolume(ctx context.Context, id string, state domain.VolumeState) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`DELETE FROM volumes WHERE id = $1 AND state = $2`, id, state)
		return nil
	})
}

// attachVolumes records the named volumes that a new task mounts. Each must be ready.
func (t *tx) attachVolumes(r domain.Request, taskID string, mounts []task.Volume) error {
	for _, m := range mounts {
		if m.Name == "" {
			continue
		}
		v, err := volumeByName(t, m.Name)
		if err = cmp.Or(err, v.CheckReady()); err != nil {
			return err
		}
		if v.Owner.ID != r.Owner.ID && r.Owner.Role != domain.RoleAdmin { // the name has changed hands since the call looked
			return domain.Errorf(domain.ErrForbidden, "a volume of this task is someone else's; use one of your own")
		}
		t.exec(`INSERT INTO task_volumes (task_id, volume_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, taskID, v.ID)
		if r.ClusterID != "" || r.Name == domain.RequestJobsLaunch { // not a dry run
			t.exec(`UPDATE volumes SET attached_at = $1 WHERE id = $2`, at(t.now), v.ID)
		}
	}
	return nil
}
