package sshpool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/store"
)

// slack absorbs the rounding in sums of fractions.
const slack = 1e-6

// claim is an allocation's wish for seats.
type claim struct {
	domain.Allocation
	seat domain.Seat // what all of its seats have in common
	// hindrance says why a host that is otherwise ready cannot be used just now, or returns "".
	hindrance func(domain.Host) string
}

// choose returns a seat for each rank, on machines of their own, or an ErrUnavailable that says what each host lacks.
// A rank keeps the seat that it has, and a cluster that has been up goes where its files are.
func (c claim) choose(now store.Seating) ([]domain.Seat, error) {
	p := c.Placement
	seats, used := make([]domain.Seat, p.Nodes), map[string]bool{} // by Stock.Boot
	var others []domain.Host
	var lacks []string
	for _, h := range now.Hosts {
		if h.Pool != p.Site || h.Stock == nil {
			continue
		}
		i := slices.IndexFunc(h.Seats, func(s domain.Seat) bool { return s.ClusterID == c.ClusterID })
		if i < 0 {
			others = append(others, h)
			continue
		}
		switch own := h.Seats[i]; {
		case own.Abandoned:
			lacks = append(lacks, h.Name+" "+cmp.Or(c.hindrance(h), "is being cleared of an earlier try"))
		case own.AllocationID == c.ID:
			seats[own.Rank], used[h.Stock.Boot] = own, true
		default:
			seat, lack := c.seatOn(h, now.Hosts, own.Rank)
			if own.Held {
				lack = cmp.Or(lack, "has yet to confirm that the cluster's last node there has ended")
			}
			if lack != "" {
				return nil, domain.Errorf(domain.ErrUnavailable, "the cluster's files are on %s, which %s", h.Name, lack)
			}
			seats[own.Rank], used[h.Stock.Boot] = seat, true
		}
	}

	c.sortHosts(others, now)
	for _, h := range others {
		rank := slices.IndexFunc(seats, func(s domain.Seat) bool { return s.HostID == "" })
		if rank < 0 {
			break
		}
		// A rank's checkpoints may be on the host that it last had.
		if last := lastRank(now.Last, h); last < len(seats) && last < len(now.Last) && seats[last].HostID == "" {
			rank = last
		}
		switch seat, lack := c.seatOn(h, now.Hosts, rank); {
		case used[h.Stock.Boot]:
			lacks = append(lacks, h.Name+" is the same machine as another host")
		case lack != "":
			lacks = append(lacks, h.Name+" "+lack)
		default:
			seats[rank], used[h.Stock.Boot] = seat, true
		}
	}
	if len(used) >= p.Nodes && !slices.ContainsFunc(seats, func(s domain.Seat) bool { return s.HostID == "" }) {
		return seats, nil
	}
	why := cmp.Or(domain.Some(lacks, "; "), "the pool has no other")
	if p.Nodes == 1 {
		return nil, domain.Errorf(domain.ErrUnavailable, "no host has room: %s", cmp.Or(domain.Some(lacks, "; "), "the pool has none"))
	}
	return nil, domain.Errorf(domain.ErrUnavailable, "it needs %d hosts and there is room on %d: %s", p.Nodes, len(used), why)
}

// lastRank is the rank that a host had among the nodes, or their number if it had none.
func lastRank(nodes []domain.Node, h domain.Host) int {
	if i := slices.IndexFunc(nodes, func(n domain.Node) bool { return n.Name == h.Name }); i >= 0 {
		return i
	}
	return len(nodes)
}

// sortHosts puts first those that a job last ran on, and then the fullest, which
// keeps whole machines free and keeps tasks without GPUs off those that have some.
func (c claim) sortHosts(hosts []domain.Host, now store.Seating) {
	rooms := make(map[string]domain.Room, len(hosts))
	for _, h := range hosts {
		rooms[h.ID] = domain.RoomOn(h, now.Hosts)
	}
	slices.SortStableFunc(hosts, func(a, b domain.Host) int {
		return cmp.Or(
			cmp.Compare(lastRank(now.Last, a), lastRank(now.Last, b)),
			cmp.Compare(len(rooms[a.ID].GPUs), len(rooms[b.ID].GPUs)),
			cmp.Compare(rooms[a.ID].CPUs, rooms[b.ID].CPUs))
	})
}

// seatOn returns a seat on a host, or says what the host lacks.
func (c claim) seatOn(h domain.Host, all []domain.Host, rank int) (seat domain.Seat, lack string) {
	p, room := c.Placement, domain.RoomOn(h, all)
	seat = c.seat
	seat.HostID, seat.Rank = h.ID, rank
	for _, d := range room.GPUs {
		if len(seat.GPUs) < int(p.GPUs) && gpu.Name(d.Model) == p.GPU {
			seat.GPUs = append(seat.GPUs, d.Index)
		}
	}
	switch {
	case h.Leaving:
		lack = "is leaving the pool"
	case h.Drained:
		lack = "is drained"
	case p.Image != "" && runtimeFor(p.Image, *h.Stock) == "":
		lack = "cannot run the image"
	case len(seat.GPUs) < int(p.GPUs):
		lack = fmt.Sprintf("has %d %s free", len(seat.GPUs), p.GPU)
	case room.CPUs+slack < p.CPUs:
		lack = fmt.Sprintf("has %s of %s CPUs free", amount(room.CPUs), amount(h.Stock.CPUs))
	case room.MemoryGB+slack < p.MemoryGB:
		lack = fmt.Sprintf("has %s of %s GB free", amount(room.MemoryGB), amount(h.Stock.MemoryGB))
	default:
		lack = c.hindrance(h)
	}
	return seat, lack
}

// amount writes what is left of a sum without the noise of its rounding.
func amount(x float64) string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%.3f", x), "0"), ".")
}

// runtimeFor returns the best of a host's container runtimes that can run an image, or "".
func runtimeFor(image string, stock domain.Stock) string {
	name := strings.TrimPrefix(image, "docker://")
	apptainers := strings.HasSuffix(name, ".sif") || strings.HasPrefix(name, "/") || strings.HasPrefix(name, "~/") || strings.Contains(name, "://")
	for _, runtime := range stock.Runtimes {
		if !apptainers || runtime == "apptainer" || runtime == "singularity" {
			return runtime
		}
	}
	return ""
}
