package sshpool

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/waits"
)

// lookWait is the longest that one host's look holds up the news of others.
const lookWait = time.Second

// Observe implements [infra.Site]. A silent host says nothing of its nodes, until a lease has run out.
func (s pool) Observe(ctx context.Context, allocations []domain.Allocation) ([]domain.Observation, error) {
	rows, err := s.Store.Hosts(ctx, s.name)
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, lookWait)
	defer cancel()
	seats := map[string][]domain.Seat{} // by allocation
	var looks []<-chan struct{}
	for _, row := range rows {
		for _, seat := range row.Tenants() {
			seats[seat.AllocationID] = append(seats[seat.AllocationID], seat)
		}
		if h := s.known(row.ID); h != nil && slices.ContainsFunc(row.Seats, func(s domain.Seat) bool { return s.Held }) {
			if looked := h.refresh(); looked != nil {
				looks = append(looks, looked)
			}
		}
	}
	for _, looked := range looks {
		waits.For(bounded, looked, lookWait)
	}
	seen := make([]domain.Observation, len(allocations))
	for i, a := range allocations {
		seen[i] = a.Observation
		if why := s.whyOver(ctx, a, seats[a.ID]); why != "" {
			seen[i].State, seen[i].Reason = domain.AllocationEnded, why
		} else if err := s.noteSilence(ctx, a, seats[a.ID]); err != nil {
			return nil, err
		}
	}
	return seen, ctx.Err()
}

// noteSilence tells an allocation's users when any of its hosts is out of contact, and when all are back.
func (s pool) noteSilence(ctx context.Context, a domain.Allocation, seats []domain.Seat) error {
	notice := ""
	for _, seat := range seats {
		if h := s.known(seat.HostID); h != nil {
			if now := h.status(); now.trouble != nil {
				notice = fmt.Sprintf("No contact since %s UTC: %v", now.heard.UTC().Format(time.DateTime), h.failure(now.trouble))
			}
		}
	}
	if _, told := s.silent.Load(a.ID); told == (notice != "") {
		return nil
	}
	err := s.Store.SetNotice(ctx, a, notice)
	if err == nil && notice == "" {
		s.silent.Delete(a.ID)
	} else if err == nil {
		s.silent.Store(a.ID, true)
	}
	return err
}

// whyOver gives the evidence that one of an allocation's nodes has ended, or "".
func (s pool) whyOver(ctx context.Context, a domain.Allocation, seats []domain.Seat) string {
	for rank, node := range a.Nodes {
		i := slices.IndexFunc(seats, func(seat domain.Seat) bool { return seat.Rank == rank })
		if i < 0 {
			return node.Name + " was removed from the pool"
		}
		h := s.known(seats[i].HostID)
		if h == nil {
			continue // its seats are about to go too
		}
		switch now := h.status(); {
		case now.sight.Ended[a.ID] != "":
			return node.Name + " " + now.sight.Ended[a.ID]
		case now.lapsed(seats[i].Lease):
			return fmt.Sprintf("%s was out of contact for over %s (job_recovery.unreachable_after), and has stopped its node", node.Name, seats[i].Lease)
		case slices.Contains(now.sight.Unknown, a.ID) && h.refuses(ctx, node):
			return node.Name + " has neither the node's files nor its agent"
		}
	}
	return ""
}

// refuses reports whether nothing listens on a node's port. An agent can outlive its files.
func (h *host) refuses(ctx context.Context, node domain.Node) (refused bool) {
	ctx, cancel := context.WithTimeout(ctx, lookWait)
	defer cancel()
	_ = h.whileAnswering(ctx, func(ctx context.Context, client *relay.Client) error {
		conn, err := dialNode(ctx, client, node)
		if refused = err != nil && ctx.Err() == nil && !isDone(client.Done()); err == nil {
			return conn.Close()
		}
		return err
	})
	return refused
}

// Await implements [infra.Site].
func (s pool) Await(ctx context.Context, _ []domain.Allocation) { waits.For(ctx, s.news(), busyLook) }

// hostOf returns the host of one of an allocation's nodes, and its seat. The host is nil if it has left the pool.
func (s pool) hostOf(ctx context.Context, a domain.Allocation, rank int) (*host, domain.Seat, error) {
	seats, err := s.Store.Seats(ctx, a.ClusterID)
	for _, seat := range seats {
		if seat.AllocationID == a.ID && seat.Rank == rank {
			return s.known(seat.HostID), seat, nil
		}
	}
	return nil, domain.Seat{}, err
}

// EnterNode implements [infra.NodeGate].
func (s pool) EnterNode(ctx context.Context, a domain.Allocation, rank int) error {
	h, _, err := s.hostOf(ctx, a, rank)
	if h == nil {
		return err
	}
	return h.enter(ctx)
}

// Dial implements [infra.Site].
func (s pool) Dial(ctx context.Context, a domain.Allocation, rank int) (conn net.Conn, err error) {
	if rank < 0 || rank >= len(a.Nodes) {
		return nil, domain.Errorf(domain.ErrInvalid, "cluster %q has %s, and no node %d", a.ClusterName, english.Plural(len(a.Nodes), "node", ""), rank)
	}
	h, _, err := s.hostOf(ctx, a, rank)
	if err != nil {
		return nil, err
	} else if h == nil {
		return nil, fmt.Errorf("%s no longer has it", a.Nodes[rank].Name)
	}
	err = h.whileAnswering(ctx, func(ctx context.Context, client *relay.Client) error {
		conn, err = dialNode(ctx, client, a.Nodes[rank])
		return err
	})
	return conn, err
}

func dialNode(ctx context.Context, client *relay.Client, node domain.Node) (net.Conn, error) {
	_, port, err := net.SplitHostPort(node.Addr)
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, net.JoinHostPort(loopback, port))
}
