package infra

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// Tender is a [Provider] that has work to do without a request.
type Tender interface {
	// Tend begins that work, which lasts until the provider is closed. Only the worker that owns the links calls it.
	Tend(ctx context.Context) error
}

// Previewer is a [Provider] that can show what it would create.
type Previewer interface {
	// Preview returns, as text, what a cluster of the given name would be made of.
	Preview(ctx context.Context, cluster string, t *task.Task, p domain.Placement) (string, error)
}

// Exposer is a [Site] that opens a task's ports when it creates its nodes. On any other, a port is reached at the head node.
type Exposer interface {
	// Host returns the name or address at which the ports of a running allocation are reached. It is
	// an ErrUnavailable if they have none yet.
	Host(ctx context.Context, a domain.Allocation) (string, error)
}

// VolumeKeeper is a [Provider] whose nodes can mount volumes.
type VolumeKeeper interface {
	// PlaceVolume settles what a volume leaves open, its Site and Handle too, and finds what would
	// keep it from being made. It changes nothing.
	PlaceVolume(ctx context.Context, v domain.Volume) (domain.Volume, error)
	// CreateVolume makes a placed volume, unless it is there.
	CreateVolume(ctx context.Context, v domain.Volume) error
	// DeleteVolume deletes a volume and its data, unless it is gone. With a *domain.Error it has changed nothing.
	DeleteVolume(ctx context.Context, v domain.Volume) error
}

// VolumeKeeper returns the provider of a volume's kind.
func (f *Fleet) VolumeKeeper(kind string) (VolumeKeeper, error) {
	provider, err := f.provider(kind)
	if err != nil {
		return nil, err
	}
	keeper, ok := provider.(VolumeKeeper)
	if !ok {
		return nil, domain.Errorf(domain.ErrNotSupported, "%s has no volumes; use file_mounts, or a path that the nodes already have", kind)
	}
	return keeper, nil
}

// Preview returns, without the task's secrets, what a cluster would be made of in a place, or "" if that cannot be shown.
func (f *Fleet) Preview(ctx context.Context, cluster string, t *task.Task, p domain.Placement) (string, error) {
	provider, err := f.provider(p.Kind)
	if err != nil {
		return "", err
	}
	previewer, ok := provider.(Previewer)
	if !ok {
		return "", nil
	}
	text, err := previewer.Preview(ctx, cluster, t, p)
	return t.Redact(text), err
}

// Surveyor is a [Provider] that can say what its nodes have, and what of that is free.
type Surveyor interface {
	// Survey asks the named site or, given "", each of the user's sites.
	Survey(ctx context.Context, user domain.User, site string) ([]domain.Capacity, error)
}
