package sshpool

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

const loopback = "127.0.0.1"

// pool is one pool as a site. All users have the same access to it.
type pool struct {
	*Provider
	name string
}

var (
	_ infra.Site     = pool{}
	_ infra.NodeGate = pool{}
)

// Create implements [infra.Site]. A host that fails a new cluster is replaced by another.
func (s pool) Create(ctx context.Context, order infra.Order) (domain.Observation, error) {
	failed := map[string]error{} // by host
	for {
		seats, settled, err := s.claim(ctx, order, failed)
		if err != nil {
			return domain.Observation{}, err
		}
		nodes, errs := waits.SideBySide(seats, func(seat domain.Seat) (domain.Node, error) { return s.start(ctx, order, seat) })
		if cmp.Or(errs...) == nil {
			return domain.Observation{State: domain.AllocationRunning, Nodes: nodes}, nil
		}
		for rank, err := range errs {
			_, faulty := errors.AsType[hostFault](err)
			switch {
			case err == nil:
			case !faulty && !unheard(err) && !errors.Is(err, store.ErrNoHost):
				return domain.Observation{}, err
			case settled && domain.KindOf(err) == domain.ErrNeedsLogin:
				return domain.Observation{}, err
			case settled:
				return domain.Observation{}, domain.Errorf(domain.ErrUnavailable, "node %d did not start where its files are: %v", rank, err)
			default:
				progress.Warn(ctx, "Node %d did not start, so another host is tried: %v", rank, err)
				if failed[seats[rank].HostID] = err; s.Store.AbandonSeat(ctx, seats[rank]) != nil {
					return domain.Observation{}, errors.New(err.Error())
				}
			}
		}
	}
}

// claim gets an allocation its seats. If hosts that answer have no room, it waits for
// those that are being connected to, or logs in to those that need it, provided that that would help.
func (s pool) claim(ctx context.Context, order infra.Order, failed map[string]error) (seats []domain.Seat, settled bool, err error) {
	c := claim{Allocation: order.Allocation, seat: domain.Seat{
		AllocationID: order.ID, ClusterID: order.ClusterID, ClusterName: order.ClusterName, JobID: order.JobID,
		CPUs: order.Placement.CPUs, MemoryGB: order.Placement.MemoryGB, Held: true,
	}}
	if r := order.Task.Candidates[order.Placement.Candidate].JobRecovery; r != nil && order.JobID != 0 {
		c.seat.Lease = time.Duration(r.UnreachableAfterSeconds) * time.Second
	}
	connecting := func(now contact) bool { return now.connecting() }
	locked := func(now contact) bool { return domain.KindOf(now.trouble) == domain.ErrNeedsLogin }
	for ctx.Err() == nil {
		var awaited, toEnter []domain.Seat
		news := s.news()
		seats, err = s.Store.ClaimSeats(ctx, order.Allocation, func(now store.Seating) ([]domain.Seat, error) {
			settled = now.Settled
			with := func(excused func(contact) bool) ([]domain.Seat, error) {
				c.hindrance = func(row domain.Host) string { return s.hindrance(row, failed[row.ID], excused) }
				return c.choose(now)
			}
			seats, err := with(func(contact) bool { return false })
			if err != nil {
				awaited, _ = with(connecting)
				toEnter, _ = with(func(now contact) bool { return connecting(now) || locked(now) })
			}
			return seats, err
		})
		switch {
		case awaited != nil:
			waits.For(ctx, news, busyLook)
		case toEnter != nil:
			if failure := s.enterAll(ctx, toEnter); domain.KindOf(failure) == domain.ErrNeedsLogin && !settled {
				return nil, false, err // to wait for that login would be to miss the room that comes free elsewhere
			} else if failure != nil {
				return nil, false, failure
			}
			waits.For(ctx, news, busyLook)
		default:
			return seats, settled, err
		}
	}
	return nil, false, ctx.Err()
}

func (s pool) hindrance(row domain.Host, failure error, excused func(contact) bool) string {
	h := s.known(row.ID)
	if h == nil {
		return "is not enrolled"
	}
	switch now := h.status(); {
	case failure != nil && !unheard(failure):
		return "could not start the node (" + failure.Error() + ")"
	case failure == nil && (now.answering || excused(now)):
		return ""
	case now.trouble != nil:
		return "is out of contact (" + now.trouble.Error() + ")"
	}
	return "is out of contact"
}

// enterAll logs in to those of the seats' hosts that need the user's answer.
func (s pool) enterAll(ctx context.Context, seats []domain.Seat) error {
	for _, seat := range seats {
		if h := s.known(seat.HostID); h != nil {
			if err := h.enter(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s pool) start(ctx context.Context, order infra.Order, seat domain.Seat) (node domain.Node, err error) {
	row, err := s.Store.Host(ctx, seat.HostID)
	if err != nil {
		return node, err
	}
	access, err := s.Store.HostAccess(ctx, seat.HostID)
	if err != nil || row.Stock == nil {
		return node, cmp.Or[error](err, store.ErrNoHost)
	}
	start := hostapi.Start{
		Node: nodeOf(seat), CPUs: seat.CPUs, MemoryGB: seat.MemoryGB, Lease: seat.Lease,
		GPUs:  slices.DeleteFunc(slices.Clone(row.Stock.GPUs), func(d domain.Device) bool { return !slices.Contains(seat.GPUs, d.Index) }),
		Agent: agentapi.Config{Seed: order.Seed, Rank: seat.Rank, Listen: ":0", ClusterName: order.ClusterName, Cloud: title, Region: domain.PoolContext + s.name},
	}
	peersDial := row.Stock.IP
	if order.Placement.Nodes == 1 { // then its port need not be open to the network
		start.Agent.Listen, peersDial = loopback+":0", loopback
	}
	if image := order.Placement.Image; image != "" {
		start.Image, start.Runtime, start.RunOptions = image, runtimeFor(image, *row.Stock), order.Task.Config.DockerRunOptions
		progress.Say(ctx, "  Starting node %d on %s, in %s under %s", seat.Rank, row.Name, image, start.Runtime)
	} else {
		progress.Say(ctx, "  Starting node %d on %s", seat.Rank, row.Name)
	}

	h := s.host(row)
	var reply hostapi.Reply
	err = h.whileAnswering(ctx, func(ctx context.Context, client *relay.Client) (err error) {
		start.Agent.Lasting = h.lasting(access.PoolOptions, client)
		if seat.Lease > 0 {
			h.prod() // an idle host's next look might come too late for the first renewal
		}
		reply, err = h.run(ctx, client, hostapi.Call{Start: &start})
		return err
	})
	switch kind := domain.KindOf(err); {
	case kind == domain.ErrInvalid || kind == domain.ErrNotSupported: // another host would say the same
		return node, domain.Errorf(kind, "on %s: %v", h.name, err)
	case kind != "" && !unheard(err):
		return node, hostFault{errors.New(err.Error())}
	case err != nil:
		return node, err
	}
	h.hear(nil)
	return domain.Node{Name: row.Name, IP: row.Stock.IP, Addr: net.JoinHostPort(peersDial, strconv.Itoa(reply.Port)), GPUs: reply.GPUs}, nil
}
