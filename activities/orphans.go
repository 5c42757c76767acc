package activities

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	sweepTimeout = 5 * time.Minute
	sweepsAtOnce = 8
)

// SweepOrphans has each site that is in use remove this installation's orphans. One that fails waits for the next sweep.
func (a *Activities) SweepOrphans(ctx context.Context) error {
	defer heartbeat(ctx)()
	sites, err := a.Store.UsedSites(ctx)
	if err != nil {
		return err
	}
	var sweeps errgroup.Group
	sweeps.SetLimit(sweepsAtOnce)
	for _, used := range sites {
		sweeps.Go(func() error {
			log := a.Log.With(zap.String("site", domain.Site{Kind: used.Kind, Name: used.Name}.Infra()), zap.String("user", used.Owner))
			err := a.sweep(ctx, used, func(what string) { log.Info("removed an orphan", zap.String("what", what)) })
			if err != nil && ctx.Err() == nil && domain.KindOf(err) != domain.ErrNeedsLogin {
				log.Warn("cannot sweep a site", zap.Error(err))
			}
			return ctx.Err()
		})
	}
	return sweeps.Wait()
}

func (a *Activities) sweep(ctx context.Context, used store.UsedSite, removed func(string)) error {
	site, err := a.Fleet.Site(used.Owner, domain.Placement{Kind: used.Kind, Site: used.Name})
	sweeper, can := site.(infra.Sweeper)
	if !can {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	return sweeper.Sweep(ctx, a.Store, removed)
}
