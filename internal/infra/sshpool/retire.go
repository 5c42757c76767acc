package sshpool

import (
	"context"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/store"
)

// Retire implements [infra.Pooler].
func (p *Provider) Retire(ctx context.Context, id string, force bool) error {
	return p.change(ctx, id, func(h *host, row domain.Host) error {
		if !row.Leaving {
			return nil
		}
		if tenants := domain.Tenancy(row); tenants != "" && !force {
			progress.Warn(ctx, "%s: takes nothing new, and leaves the pool after %s", h.name, tenants)
			return nil
		}
		start := progress.Phase(ctx, "%s: removing", h.name)
		if row.Dir != "" {
			err := h.retire(ctx, force)
			if err != nil && (!force || ctx.Err() != nil) {
				return err
			} else if err != nil {
				progress.Warn(ctx, "%s: forgotten as it is (%v). Whatever Aloft ran there may still run; end it, and delete %s", h.name, err, row.Dir)
				return h.remove(ctx, row)
			}
		}
		if err := h.remove(ctx, row); err != nil {
			return err
		}
		progress.Done(ctx, start, "%s: removed", h.name)
		return nil
	})
}

func (h *host) retire(ctx context.Context, force bool) error {
	if _, err := h.loginAfresh(ctx); err != nil {
		return err
	}
	if err := h.awaitContact(ctx); err != nil {
		return err
	}
	if force {
		bounded, cancel := context.WithTimeout(ctx, evictionTime)
		defer cancel()
		_ = h.Store.Await(bounded, store.SeatsTopic, func() (bool, error) { // whoever is left then is stopped by the host
			row, err := h.Store.Host(bounded, h.id)
			return len(row.Tenants()) == 0, err
		})
	}
	return h.wipe(ctx)
}

// retireIfDue removes a host that is leaving and has seen its last cluster go.
func (h *host) retireIfDue(ctx context.Context) error {
	return h.change(ctx, h.id, func(h *host, row domain.Host) error {
		if !row.Leaving || len(row.Tenants()) > 0 {
			return nil
		}
		if err := h.wipe(ctx); err != nil {
			return err
		}
		return h.remove(ctx, row)
	})
}

// wipe has a host end every process of ours, and delete every file.
func (h *host) wipe(ctx context.Context) error {
	return h.whileAnswering(ctx, func(ctx context.Context, client *relay.Client) error {
		h.setWiped(true)
		_, err := h.run(ctx, client, hostapi.Call{Leave: &hostapi.Leave{}})
		h.setWiped(err == nil)
		return err
	})
}

func (h *host) setWiped(wiped bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wiped = wiped
}

func (h *host) isWiped() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.wiped
}

// remove forgets a host, and returns once its link is closed.
func (h *host) remove(ctx context.Context, row domain.Host) error {
	if err := h.Store.RemoveHost(context.WithoutCancel(ctx), row); err != nil {
		h.setWiped(false)
		return err
	}
	h.forget(h)
	h.hangUp()
	return nil
}
