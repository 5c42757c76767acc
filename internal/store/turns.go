package store

import (
	"context"
	"math"

	"github.com/aloft-run/aloft/internal/domain"
)

// Where a site has no queue, jobs that find no nodes try again by the clock. By itself that would start them in
// a random order, and leave nodes idle between two tries. So when we give nodes back, a turn goes down the
// list of those jobs, and each tries at once. And while one waits, others that ask for the same stay unadmitted.

// stock names the nodes whose return may help a job that found none at p.
func stock(p *domain.Placement) string {
	switch {
	case p == nil:
		return "a place"
	case p.GPUs > 0:
		return "GPUs of " + p.SiteInfra()
	}
	return "CPUs of " + p.SiteInfra()
}

// freed starts a turn for the nodes that a cluster had.
func (t *tx) freed(p *domain.Placement) {
	if p != nil {
		t.offerTurn(stock(p), math.MaxInt32, 0)
	}
}

// offerTurn wakes the first job that awaits the stock and comes after the given priority and id.
func (t *tx) offerTurn(awaits string, priority, id int) {
	next, err := all(t, itself[int], `SELECT id FROM managed_jobs WHERE awaits <> '' AND awaits = $1 AND state = 'ALIVE_BACKOFF'
		AND (priority < $2 OR priority = $2 AND id > $3) ORDER BY priority DESC, id LIMIT 1`, awaits, priority, id)
	if t.check(err); len(next) > 0 && t.exec(`UPDATE managed_jobs SET turn = 'offered' WHERE id = $1 AND turn <> 'offered'`, next[0]) {
		t.stirJob(next[0])
	}
}

// passTurn hands a job's turn, if it has one, to the next. With onlyTaken, one that it has yet to use stays.
func (t *tx) passTurn(id int, onlyTaken bool) {
	type place struct {
		awaits   string
		priority int
	}
	had, err := all(t, func(p *place) []any { return []any{&p.awaits, &p.priority} },
		`UPDATE managed_jobs SET turn = '' WHERE id = $1 AND (turn = 'taken' OR turn = 'offered' AND NOT $2) RETURNING awaits, priority`, id, onlyTaken)
	if t.check(err); len(had) > 0 {
		t.offerTurn(had[0].awaits, had[0].priority, id)
	}
}

// foundNone notes that an attempt's cluster has tried every place in vain.
func (t *tx) foundNone(clusterID string) error {
	c, err := clusterByID(t, clusterID)
	if err == nil {
		t.passTurn(c.JobID, true)
		t.exec(`UPDATE managed_jobs AS m SET awaits = $2 WHERE id = $1 AND `+openJob, c.JobID, stock(c.Placement))
	}
	return err
}

// leaveLine is for a job that is done. If it had to wait, its line stays crowded until the last job now in it is done too.
func (t *tx) leaveLine(id int) {
	lines, err := all(t, itself[string], `UPDATE managed_jobs SET awaits = '' WHERE id = $1 AND awaits <> '' RETURNING line`, id)
	if t.check(err); len(lines) > 0 && lines[0] != "" {
		t.exec(`UPDATE managed_jobs SET awaits = 'admission'
			WHERE id = (SELECT id FROM managed_jobs WHERE state = 'WAITING' AND line = $1 ORDER BY priority, id DESC LIMIT 1)`, lines[0])
	}
}

// TakeTurn reports whether a job that waits for nodes should try for them now.
func (s *Store) TakeTurn(ctx context.Context, id int) (bool, error) {
	turns, err := all(s.read(ctx), itself[int], `SELECT 1 FROM managed_jobs WHERE id = $1 AND turn <> ''`, id)
	if len(turns) == 0 {
		return false, err
	}
	return true, s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE managed_jobs SET turn = 'taken' WHERE id = $1 AND turn = 'offered'`, id)
		return nil
	})
}

// crowdedLines returns the lines in which jobs have had to wait for nodes, each with
// the highest priority of those that are looking for some; or the lowest number if none is.
func (t *tx) crowdedLines() (map[string]int, error) {
	lines, err := all(t, itself[string], `SELECT line FROM managed_jobs WHERE awaits <> '' AND line <> ''`)
	if len(lines) == 0 {
		return nil, err
	}
	looking, err := all(t, func(c *candidate) []any { return []any{&c.line, &c.priority} },
		`SELECT m.line, m.priority FROM managed_jobs m WHERE `+openJob+` AND m.state IN ('LAUNCHING', 'ALIVE_BACKOFF')`)
	crowded := map[string]int{}
	for _, line := range lines {
		crowded[line] = math.MinInt
	}
	for _, c := range looking {
		if ahead, is := crowded[c.line]; is {
			crowded[c.line] = max(ahead, c.priority)
		}
	}
	return crowded, err
}
