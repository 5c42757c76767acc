package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// seats reads, by rank, the seats s on the hosts h that f selects.
func seats(q querier, f *filter) ([]domain.Seat, error) {
	return all(q, func(s *domain.Seat) []any {
		return []any{
			&s.HostID, &s.AllocationID, &s.ClusterID, &s.ClusterName, &s.JobID, &s.Rank, &s.CPUs, &s.MemoryGB, asJSON(&s.GPUs), &s.Lease,
			&s.Held, &s.Released, &s.Abandoned,
		}
	}, `SELECT s.host_id, s.allocation_id, s.cluster_id, s.cluster_name, s.job_id, s.node_rank, s.cpus, s.memory_gb, s.gpus, s.lease, s.held,
			NOT EXISTS (SELECT 1 FROM allocations a WHERE a.id = s.allocation_id AND a.state <> 'RELEASED'),
			s.abandoned OR NOT EXISTS (SELECT 1 FROM clusters c WHERE c.id = s.cluster_id AND `+live+`)
		FROM pool_seats s JOIN pool_hosts h ON h.id = s.host_id`+f.String()+` ORDER BY s.node_rank, s.cluster_name`, f.args...)
}

// Seats lists, by rank, the seats that a cluster has not abandoned.
func (s *Store) Seats(ctx context.Context, clusterID string) ([]domain.Seat, error) {
	return seats(s.read(ctx), where("s.cluster_id = ? AND NOT s.abandoned", clusterID))
}

// Seating is what a claim is decided on.
type Seating struct {
	// Hosts are those of all pools, since two may have one machine.
	Hosts []domain.Host
	// Settled says that the cluster has been up, and so must go where its files are.
	Settled bool
	// Last names, by rank, the nodes on which its managed job last ran.
	Last []domain.Node
}

// ClaimSeats gives an allocation the seats that choose returns: all of them, or none. No two
// claims are decided at once. A cluster that has not been up abandons the seats of earlier tries.
func (s *Store) ClaimSeats(ctx context.Context, a domain.Allocation, choose func(Seating) ([]domain.Seat, error)) (chosen []domain.Seat, err error) {
	err = s.write(ctx, func(t *tx) error {
		c, err := clusterByID(t, a.ClusterID)
		if err != nil {
			return err
		}
		if c.Allocation == nil || c.Allocation.ID != a.ID || !c.Allocation.State.Live() {
			return domain.Errorf(domain.ErrCancelled, "the launch has already ended")
		}
		now := Seating{Settled: c.EverUp}
		if !c.EverUp {
			t.exec(`UPDATE pool_seats SET abandoned = TRUE WHERE cluster_id = $1 AND allocation_id <> $2`, c.ID, a.ID)
		}
		if now.Last, err = lastNodes(t, c); err != nil {
			return err
		}
		if now.Hosts, err = hosts(t, new(filter)); err != nil {
			return err
		}
		chosen, err = choose(now)
		for _, seat := range chosen {
			t.exec(`INSERT INTO pool_seats (host_id, allocation_id, cluster_id, cluster_name, job_id, node_rank, cpus, memory_gb, gpus, lease)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
				ON CONFLICT (host_id, cluster_id) DO UPDATE SET allocation_id = $2, gpus = $9, held = TRUE`,
				seat.HostID, a.ID, c.ID, c.Name, c.JobID, seat.Rank, seat.CPUs, seat.MemoryGB, asJSON(&seat.GPUs), int64(seat.Lease))
		}
		return err
	})
	return chosen, err
}

func lastNodes(q querier, c domain.Cluster) ([]domain.Node, error) {
	if c.JobID == 0 {
		return nil, nil
	}
	found, err := all(q, func(nodes *[]domain.Node) []any { return []any{asJSON(nodes)} },
		`SELECT a.nodes FROM attempts t JOIN allocations a ON a.cluster_id = t.cluster_id
		WHERE t.job_id = $1 AND a.started_at > 0 AND NOT a.held ORDER BY a.started_at DESC LIMIT 1`, c.JobID)
	return first(found, err, nil)
}

// changeSeat runs a statement on a seat, unless a later allocation has it by now.
func (s *Store) changeSeat(ctx context.Context, seat domain.Seat, statement string) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(statement+` WHERE host_id = $1 AND cluster_id = $2 AND allocation_id = $3`, seat.HostID, seat.ClusterID, seat.AllocationID)
		t.touch(SeatsTopic)
		return nil
	})
}

// FreeSeat records that nothing runs in a seat any more.
func (s *Store) FreeSeat(ctx context.Context, seat domain.Seat) error {
	return s.changeSeat(ctx, seat, `UPDATE pool_seats SET held = FALSE`)
}

// AbandonSeat records that a seat's cluster goes on without it.
func (s *Store) AbandonSeat(ctx context.Context, seat domain.Seat) error {
	return s.changeSeat(ctx, seat, `UPDATE pool_seats SET abandoned = TRUE`)
}

// DropSeat records that nothing is left of a seat on its host.
func (s *Store) DropSeat(ctx context.Context, seat domain.Seat) error {
	return s.changeSeat(ctx, seat, `DELETE FROM pool_seats`)
}

// Member is a task of a job group that has nodes.
type Member struct {
	Job   domain.ManagedJob // its id, UID and name alone
	Task  string
	Nodes []domain.Node
}

// GroupMembers lists the members of a job group. Any other job has none.
func (s *Store) GroupMembers(ctx context.Context, jobID int) ([]Member, error) {
	return all(s.read(ctx), func(m *Member) []any { return []any{&m.Job.ID, &m.Job.UID, &m.Job.Name, &m.Task, asJSON(&m.Nodes)} },
		`SELECT m.id, m.uid, m.name, t.name, a.nodes FROM managed_jobs m JOIN managed_tasks t ON t.job_id = m.id
		JOIN attempts x ON x.job_id = m.id AND x.position = t.position AND x.number = t.attempt
		JOIN allocations a ON a.cluster_id = x.cluster_id AND a.state = 'RUNNING'
		WHERE m.id = $1 AND m.parallel ORDER BY t.position`, jobID)
}
