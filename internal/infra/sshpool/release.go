package sshpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/waits"
)

// harmless reports whether a seat can be left to its silent host: no task was ever given to it, or its lease has run out.
// It stays taken until the host has confirmed that.
func (h *host) harmless(a domain.Allocation, seat domain.Seat) bool {
	return len(a.Nodes) == 0 || h.status().lapsed(seat.Lease)
}

// Release implements [infra.Site].
func (s pool) Release(ctx context.Context, a domain.Allocation) error {
	s.silent.Delete(a.ID)
	seats, err := s.Store.Seats(ctx, a.ClusterID)
	if err != nil {
		return err
	}
	return cmp.Or(waits.All(seats, func(seat domain.Seat) error {
		h := s.known(seat.HostID)
		if h == nil || !seat.Held || seat.AllocationID != a.ID {
			return nil
		}
		if h.harmless(a, seat) && !h.status().answering {
			return nil
		}
		err := h.enter(ctx)
		if err == nil {
			err = h.stop(ctx, seat)
		}
		if _, silent := errors.AsType[outOfContact](err); silent && !h.harmless(a, seat) {
			return fmt.Errorf("%w; its node may still run. If the host is gone for good, run `aloft ssh down --infra %s --host %s --force`", err, s.name, h.name)
		} else if silent {
			return nil
		}
		return err
	})...)
}

func (h *host) stop(ctx context.Context, seat domain.Seat) error {
	if err := h.call(ctx, hostapi.Call{Stop: &hostapi.Stop{Node: nodeOf(seat)}}); err != nil {
		return err
	}
	return h.Store.FreeSeat(ctx, seat)
}

// Remains implements [infra.Site].
func (s pool) Remains(ctx context.Context, a domain.Allocation) (records agentapi.Records, err error) {
	h, seat, err := s.hostOf(ctx, a, 0)
	if err != nil {
		return nil, err
	}
	if h == nil || len(a.Nodes) == 0 || h.status().lapsed(seat.Lease) {
		return agentapi.NoRecords{}, nil
	}
	if err := h.enter(ctx); err != nil {
		return nil, err
	}
	err = h.whileAnswering(ctx, func(_ context.Context, client *relay.Client) error {
		records = client.Records(h.directory().State(nodeOf(seat)))
		return nil
	})
	return records, err
}

// Clear implements [infra.Site]. What is on a silent host is deleted when that next answers.
func (s pool) Clear(ctx context.Context, c domain.Cluster, how domain.Release) error {
	seats, err := s.Store.Seats(ctx, c.ID)
	if err != nil {
		return err
	}
	return cmp.Or(waits.All(seats, func(seat domain.Seat) error {
		h := s.known(seat.HostID)
		if h == nil {
			return nil
		}
		if now := h.status(); now.answering || now.connecting() && !seat.Held {
			if err := h.clear(ctx, seat, how); !unheard(err) {
				return err
			}
		}
		if how != domain.ReleaseDown {
			return nil
		}
		progress.Warn(ctx, "%s does not answer; the cluster's files there are deleted when it does", h.name)
		return s.Store.AbandonSeat(ctx, seat)
	})...)
}

func (h *host) clear(ctx context.Context, seat domain.Seat, how domain.Release) error {
	if seat.Held { // only a stop bars a start that is still on its way
		if err := h.stop(ctx, seat); err != nil {
			return err
		}
	}
	down := how == domain.ReleaseDown
	if err := h.call(ctx, hostapi.Call{Clear: &hostapi.Clear{Cluster: clusterOf(seat), Files: down}}); err != nil || !down {
		return err
	}
	return h.Store.DropSeat(ctx, seat)
}
