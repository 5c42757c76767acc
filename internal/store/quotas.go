package store

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
)

// personOf is SQL for the id of the person who answers for a user: a service account's creator, or else the user.
func personOf(user string) string {
	return `COALESCE((SELECT NULLIF(b.creator, '') FROM users b WHERE b.id = ` + user + `), ` + user + `)`
}

// SetQuotas says what each person may hold. It must be called before the store is shared; without it there is no limit.
func (s *Store) SetQuotas(of func(person domain.User) domain.Quota) { s.quotaOf = of }

// holding is an allocation that counts against a person.
type holding struct {
	job       int
	placement domain.Placement
}

// allowance returns the person who answers for a user, and their limit.
func (s *Store) allowance(q querier, userID string) (u domain.Usage, err error) {
	people, err := all(q, func(p *domain.User) []any { return []any{&p.ID, &p.Name, &p.Role} },
		`SELECT id, name, role FROM users WHERE id = `+personOf("$1"), userID)
	u.Person, err = first(people, err, domain.Errorf(domain.ErrNotFound, "there is no user %s", userID))
	if u.Limit = domain.NoQuota; s.quotaOf != nil {
		u.Limit = s.quotaOf(u.Person)
	}
	return u, err
}

// holdings lists a person's allocations from when they are recorded until nothing of them runs, and sums them up.
func holdings(q querier, personID string) (held []holding, sum domain.Quota, err error) {
	held, err = all(q, func(h *holding) []any { return []any{&h.job, asJSON(&h.placement)} },
		`SELECT c.job_id, a.placement FROM allocations a JOIN clusters c ON c.id = a.cluster_id
		WHERE a.held AND a.state <> 'RELEASED' AND a.owner IN (SELECT id FROM users WHERE id = $1 OR creator = $1)`, personID)
	counted := map[int]bool{}
	for _, h := range held {
		if sum.GPUs += h.placement.TotalGPUs(); h.job == 0 || !counted[h.job] {
			sum.Jobs++
		}
		counted[h.job] = true
	}
	return held, sum, err
}

// Allowance returns the limits that hold for a user, without their use.
func (s *Store) Allowance(ctx context.Context, userID string) (domain.Usage, error) {
	return s.allowance(s.read(ctx), userID)
}

// Usage returns the limits that hold for a user, and what counts against them.
func (s *Store) Usage(ctx context.Context, userID string) (domain.Usage, error) {
	u, err := s.Allowance(ctx, userID)
	if err == nil {
		_, u.Used, err = holdings(s.read(ctx), u.Person.ID)
	}
	return u, err
}

// overQuota says why a cluster may not have nodes now, or nil.
func (s *Store) overQuota(t *tx, c domain.Cluster, p domain.Placement) error {
	if s.quotaOf == nil {
		return nil
	}
	u, err := s.allowance(t, c.Owner.ID)
	if t.check(err); u.Limit == domain.NoQuota {
		return nil
	}
	var held []holding
	held, u.Used, err = holdings(t, u.Person.ID)
	t.check(err)
	more := domain.Quota{GPUs: p.TotalGPUs(), Jobs: 1}
	if c.JobID == 0 {
		return u.CheckRoom(more)
	}
	if slices.ContainsFunc(held, func(h holding) bool { return h.job == c.JobID }) {
		more.Jobs = 0
	}
	if u.Limit.GPUs < 0 || more.GPUs == 0 {
		return u.CheckRoom(more)
	}
	return cmp.Or(u.CheckRoom(more), t.behindGroup(c.JobID, held))
}

// behindGroup has a person's job groups gather their GPUs one after another. Two that each had a part might wait for ever.
func (t *tx) behindGroup(job int, held []holding) error {
	hasGPUs := func(id int) bool {
		return slices.ContainsFunc(held, func(h holding) bool { return h.job == id && h.placement.GPUs > 0 })
	}
	gathering, err := all(t, itself[int], `SELECT m.id FROM managed_jobs m WHERE `+admitted+` AND m.parallel
		AND EXISTS (SELECT 1 FROM managed_tasks t WHERE t.job_id = m.id AND t.status = 'PENDING') ORDER BY +m.id`)
	t.check(err)
	if i := slices.IndexFunc(gathering, hasGPUs); i >= 0 && !hasGPUs(job) && slices.Contains(gathering, job) {
		return domain.Errorf(domain.ErrUnavailable, "job group %d has some of its GPUs, and gets the rest first; see `aloft limits`", gathering[i])
	}
	return nil
}

// HoldBack notes what keeps a managed job's launch from asking for nodes, to be shown when it backs off.
func (s *Store) HoldBack(ctx context.Context, clusterID, why string) error {
	return s.write(ctx, func(t *tx) error {
		t.holdBack(clusterID, why)
		return nil
	})
}

func (t *tx) holdBack(clusterID, why string) {
	t.exec(`UPDATE clusters SET held_back = $2 WHERE id = $1 AND job_id > 0`, clusterID, why)
}

// heldBack ends a round in which a launch was held back, if it was, and says by what. Its job then awaits room under its person's limits.
func (t *tx) heldBack(clusterID string) (why string) {
	var job int
	var person string
	t.check(t.row(`SELECT c.held_back, c.job_id, `+personOf("c.owner")+` FROM clusters c WHERE c.id = $1`, clusterID).Scan(&why, &job, &person))
	if why != "" {
		t.holdBack(clusterID, "")
		t.exec(`UPDATE managed_jobs AS m SET awaits = $2 WHERE id = $1 AND `+openJob, job, roomOf(person))
	}
	return why
}

// roomOf is like [stock], for the jobs that a person's limits hold back.
func roomOf(person string) string { return "room of " + person }

// madeRoom starts a turn among the jobs that wait for what a user has given back.
func (s *Store) madeRoom(t *tx, userID string) {
	if s.quotaOf == nil {
		return
	}
	u, err := s.allowance(t, userID)
	t.check(err)
	t.offerTurn(roomOf(u.Person.ID), math.MaxInt32, 0)
}
