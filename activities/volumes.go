package activities

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
)

// applyVolume makes the volume that a request describes, or finishes making it, or finds that it is there.
func (a *Activities) applyVolume(ctx context.Context, w *work) error {
	want := *w.Params.Volume
	keeper, err := a.Fleet.VolumeKeeper(want.Kind)
	if err != nil {
		return err
	}
	start := progress.Phase(ctx, "Applying volume %s", want.Name)
	v, err := a.Store.Volume(ctx, want.Name)
	id := uuid.NewString()
	if domain.KindOf(err) == domain.ErrNotFound {
		v = want
		v.ID, v.Owner, v.Workspace, v.LastUse = id, w.Owner, w.Workspace, w.Params.Command
		if err := w.space.CheckPlace(v.Kind, v.Site); err != nil {
			return err
		} else if allowed := w.space.Sites(v.Kind); allowed != nil {
			v.Site = cmp.Or(v.Site, allowed[0])
		}
		if v, err = keeper.PlaceVolume(ctx, v); err == nil {
			v, err = a.Store.AddVolume(ctx, v)
		}
	}
	if err == nil && v.Owner.ID != w.Owner.ID && w.Owner.Role != domain.RoleAdmin {
		return domain.Errorf(domain.ErrForbidden, "someone else has taken the name %s; use another", v.Name)
	}
	if err = cmp.Or(err, v.CheckIs(want)); err != nil {
		return err
	}
	if v.State == domain.VolumeCreating {
		// A refusal says nothing of what an earlier try has made.
		if err := keeper.CreateVolume(ctx, v); domain.KindOf(err) != "" && v.ID == id {
			return errors.Join(err, a.Store.RemoveVolume(ctx, v.ID, domain.VolumeCreating))
		} else if err != nil { // the site may have it
			return domain.Errorf(domain.ErrUnavailable, "%v; apply it again, or run `aloft volumes delete %s`", err, v.Name)
		}
		ctx = context.WithoutCancel(ctx)
		if ready, err := a.Store.MoveVolume(ctx, v.ID, domain.VolumeCreating, domain.VolumeReady); err != nil {
			return err
		} else if !ready {
			return cmp.Or(keeper.DeleteVolume(ctx, v), error(domain.Errorf(domain.ErrCancelled, "volume %s was deleted while it was being made", v.Name)))
		}
	} else if err := v.CheckReady(); err != nil {
		return err
	}
	progress.Done(ctx, start, "Volume %s is ready on %s: %s GB, %s", v.Name, v.Infra(), domain.Number(v.Spec.SizeGB), v.Spec.AccessMode)
	return nil
}

// deleteVolumes deletes those of a request's volumes that are still there. One that fails does not keep it from the rest.
func (a *Activities) deleteVolumes(ctx context.Context, w *work) error {
	var failures []error
	for _, name := range w.Params.Names {
		v, err := a.Store.Volume(ctx, name)
		if err == nil && !v.CreatedAt.After(w.CreatedAt) { // a later one has only its name
			err = a.deleteVolume(ctx, v, w.Params.Purge)
		}
		if err != nil && domain.KindOf(err) != domain.ErrNotFound {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (a *Activities) deleteVolume(ctx context.Context, v domain.Volume, purge bool) error {
	keeper, err := a.Fleet.VolumeKeeper(v.Kind)
	if err != nil {
		return err
	}
	if err := a.Store.CondemnVolume(ctx, v); err != nil {
		return err
	}
	start := progress.Phase(ctx, "Deleting volume %s", v.Name)
	switch err := keeper.DeleteVolume(ctx, v); {
	case err == nil:
	case purge && ctx.Err() == nil:
		progress.Warn(ctx, "Forgetting it, though %s may still have it as %s: %v", v.Infra(), v.Handle, err)
	default:
		progress.Fail(ctx, "Volume %s was not deleted", v.Name)
		if domain.KindOf(err) != "" { // and so it is untouched
			_, undone := a.Store.MoveVolume(ctx, v.ID, domain.VolumeDeleting, v.State)
			err = errors.Join(err, undone)
		}
		return err
	}
	if err := a.Store.RemoveVolume(ctx, v.ID, domain.VolumeDeleting); err != nil {
		return err
	}
	progress.Done(ctx, start, "Deleted volume %s", v.Name)
	return nil
}
