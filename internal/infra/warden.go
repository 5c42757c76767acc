package infra

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// Warden is a [Provider] that can act with the server's own identity, and keeps some of that for admins.
type Warden interface {
	// Permit fails, with ErrForbidden and the name of what is refused, unless a user who is no admin
	// may run the task on the site. The site is "" while none has been chosen. It contacts nothing.
	Permit(ctx context.Context, user domain.User, site string, t *task.Task) error
}

// Permit fails unless the user may run a task in a place or, given no task, anything at all.
func (f *Fleet) Permit(ctx context.Context, user domain.User, place domain.Placement, t *task.Task) error {
	provider, err := f.provider(place.Kind)
	if err != nil {
		return err
	}
	if t == nil {
		t = new(task.Task)
	}
	if warden, ok := provider.(Warden); ok && user.Role != domain.RoleAdmin {
		return warden.Permit(ctx, user, place.Site, t)
	}
	return nil
}
