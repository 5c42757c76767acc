package activities

import (
	"context"
	"encoding/json"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/store"
)

// Inquire answers a request that asks the sites something, or makes or deletes volumes there.
func (a *Activities) Inquire(ctx context.Context, requestID string) error {
	return a.step(ctx, requestID, func(ctx context.Context, w *work) error {
		if err := a.Store.Begin(ctx, w.ID); err != nil {
			return err
		}
		asking, stop := a.untilCancelled(ctx, w.ID)
		defer stop()
		result, err := a.answer(asking, w)
		if err != nil && domain.KindOf(err) == "" && asking.Err() == nil && w.Name != domain.RequestJobsLaunch && !store.IsUnreachable(err) {
			return domain.Errorf(domain.ErrUnavailable, "%v", err) // whoever asks would rather hear this than wait
		} else if err != nil {
			return err
		}
		return a.Store.Finish(ctx, w.ID, result, nil)
	})
}

// untilCancelled returns a context that ends if a request is cancelled. It is for those with nothing to undo, which the store ends at once.
func (a *Activities) untilCancelled(ctx context.Context, requestID string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = a.Store.Await(ctx, store.WorkTopic, func() (bool, error) {
			r, _ := a.Store.Request(ctx, requestID)
			return r.Status == domain.RequestCancelled, nil
		})
	}()
	return ctx, cancel
}

func (a *Activities) answer(ctx context.Context, w *work) (json.RawMessage, error) {
	switch w.Name {
	case domain.RequestCheck:
		return encode(a.check(ctx, w))
	case domain.RequestRefresh:
		return encode(a.refresh(ctx, w))
	case domain.RequestJobsLaunch:
		if w.Params.Sweep != 0 {
			return encode(a.precheckMembers(ctx, w))
		}
		return encode(a.precheck(ctx, w))
	case domain.RequestWorkerPoolApply:
		return encode(a.applyWorkerPool(ctx, w))
	case domain.RequestWorkerPoolDown:
		return nil, a.awaitWorkerPools(ctx, w)
	case domain.RequestInspect:
		return json.Marshal(inspect(ctx, w))
	case domain.RequestLogin:
		return nil, a.login(ctx, w)
	case domain.RequestCapacity:
		return encode(a.capacity(ctx, w))
	case domain.RequestSlurmNodes:
		return encode(a.slurmNodes(ctx, w))
	case domain.RequestSlurmGPUs, domain.RequestKubernetesGPUs:
		return encode(a.siteGPUs(ctx, w))
	case domain.RequestKubernetesNodes:
		return encode(a.kubernetesNodes(ctx, w))
	case domain.RequestEndpoints:
		return encode(a.endpoints(link.WithTerminal(ctx, nil), w)) // the cluster may be another's
	case domain.RequestVolumeApply:
		return nil, a.applyVolume(ctx, w)
	case domain.RequestVolumeDelete:
		return nil, a.deleteVolumes(ctx, w)
	case domain.RequestStorageDelete:
		return nil, a.Buckets.Delete(ctx, w.Owner, w.Params.Names[0], w.Params.Purge)
	case domain.RequestOptimize:
		return encode(a.optimize(ctx, w, domain.Cluster{}))
	default:
		return encode(a.dryRun(ctx, w))
	}
}

func encode[T any](result T, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}
