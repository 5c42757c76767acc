package store

import (
	"context"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

const (
	// launchWindow is for how long a job that has no answer from its site counts as
	// launching. After that it waits on something else, and must hold up no other job.
	launchWindow = 10 * time.Second
	admitPage    = 200
	admitted     = openJob + ` AND m.state IN ('LAUNCHING', 'ALIVE', 'ALIVE_BACKOFF') AND m.pool_id = ''`
)

// Limits bound the managed jobs that are admitted at one time.
type Limits struct {
	Launching, PerUser int
	// PerSite is given a site as --infra spells it.
	PerSite func(site string) int
}

// Checked lets a job that has been checked await admission. sites are those where it could start; nil is unknown.
// line is the same for jobs that would get nodes at the same moment, or else empty.
func (s *Store) Checked(ctx context.Context, id int, sites []string, line string) error {
	return s.write(ctx, func(t *tx) error {
		t.sweepChecked(id, sites, line)
		if t.exec(`UPDATE managed_jobs SET state = $2, sites = $3, line = $4 WHERE id = $1 AND state = $5`,
			id, domain.ScheduleWaiting, asJSON(&sites), line, domain.ScheduleInactive) {
			t.touch(AdmissionTopic)
			t.stirJob(id) // for its pool, if it has one
		}
		return nil
	})
}

// Reject ends a job, unless it has been checked, because one of its tasks can run nowhere.
func (s *Store) Reject(ctx context.Context, id, task int, reason string) error {
	return s.write(ctx, func(t *tx) error { return t.reject(id, task, domain.TaskFailedPrechecks, reason) })
}

func (t *tx) reject(id, task int, status domain.TaskStatus, reason string) error {
	job, err := managedJob(t, id)
	if t.sweepRejected(job, status, reason); err != nil || job.State != domain.ScheduleInactive {
		return err
	}
	if err := t.setTask(job, task, status, "", reason); err != nil {
		return err
	}
	for i := range job.Tasks {
		if err := t.setTask(job, i, domain.TaskCancelled, "", "The job did not pass its checks."); err != nil {
			return err
		}
	}
	t.closeIfOver(job)
	return nil
}

type candidate struct {
	id, priority int
	owner, line  string
	sites        []string
}

// load is how many jobs are admitted.
type load struct {
	launching       int
	byOwner, bySite map[string]int
	crowded         map[string]int // see [tx.crowdedLines]
}

func (t *tx) load() (load, error) {
	l := load{byOwner: map[string]int{}, bySite: map[string]int{}}
	type group struct {
		owner, site string
		jobs        int
	}
	groups, err := all(t, func(g *group) []any { return []any{&g.owner, &g.site, &g.jobs} },
		`SELECT `+personOf("m.owner")+`, m.site, COUNT(*) FROM managed_jobs m WHERE `+admitted+` GROUP BY m.state, m.owner, m.site`)
	if err != nil {
		return l, err
	}
	for _, g := range groups {
		l.byOwner[g.owner] += g.jobs
		l.bySite[g.site] += g.jobs
	}
	if l.crowded, err = t.crowdedLines(); err != nil {
		return l, err
	}
	return l, t.row(`SELECT COUNT(*) FROM managed_jobs m WHERE `+openJob+` AND m.state = 'LAUNCHING' AND m.admitted_at > $1`,
		at(t.now.Add(-launchWindow))).Scan(&l.launching)
}

// AdmitJobs starts as many waiting jobs as the limits allow: the highest priority first, and then
// the earliest, the members of sweeps coming last and by turns. A job whose user, sites or line are full holds up no other. It reports whether any still waits.
func (s *Store) AdmitJobs(ctx context.Context, limits Limits) (waiting bool, err error) {
	defer metrics.Query("admission")()
	if err := s.releaseMembers(ctx); err != nil {
		return false, err
	}
	kinds, err := all(s.read(ctx), func(c *candidate) []any { return []any{&c.owner, asJSON(&c.sites), &c.line, &c.priority} },
		`SELECT `+personOf("m.owner")+`, sites, line, MAX(priority) FROM managed_jobs m WHERE state = 'WAITING' AND pool_id = '' GROUP BY owner, sites, line`)
	if len(kinds) == 0 {
		return false, err
	}
	return true, s.write(ctx, func(t *tx) error {
		l, err := t.load()
		if err != nil {
			return err
		}
		// A job must not pass one before it that is still being checked, unless that takes long.
		checking, err := all(t, func(c *candidate) []any { return []any{&c.id, &c.priority} },
			`SELECT m.id, m.priority FROM managed_jobs m WHERE `+openJob+` AND m.state = 'INACTIVE' AND m.submitted_at > $1
			ORDER BY m.priority DESC, +m.id LIMIT 1`, at(t.now.Add(-launchWindow)))
		if err != nil {
			return err
		}
		hasRoom := func(c candidate) bool { _, ok := l.place(c, limits); return ok }
		for skip := 0; slices.ContainsFunc(kinds, hasRoom); {
			page, err := all(t, func(c *candidate) []any { return []any{&c.id, &c.priority, &c.owner, asJSON(&c.sites), &c.line} },
				`SELECT id, priority, `+personOf("m.owner")+`, sites, line FROM managed_jobs m
				WHERE state = 'WAITING' AND pool_id = '' ORDER BY priority DESC, released_at, id LIMIT $1 OFFSET $2`, admitPage, skip)
			if len(page) == 0 {
				return err
			}
			for _, c := range page {
				if len(checking) > 0 && (checking[0].priority > c.priority || checking[0].priority == c.priority && checking[0].id < c.id) {
					return nil
				}
				site, ok := l.place(c, limits)
				if !ok {
					skip++
					continue
				}
				l.launching, l.byOwner[c.owner], l.bySite[site] = l.launching+1, l.byOwner[c.owner]+1, l.bySite[site]+1
				if _, is := l.crowded[c.line]; is {
					l.crowded[c.line] = c.priority
				}
				t.exec(`UPDATE managed_jobs SET state = $2, site = $3, admitted_at = $4 WHERE id = $1`, c.id, domain.ScheduleLaunching, site, at(t.now))
				t.stirJob(c.id)
			}
		}
		return nil
	})
}

// place returns the site whose limit a job would count against, if the limits let it start.
func (l load) place(c candidate, limits Limits) (site string, ok bool) {
	if l.launching >= limits.Launching || l.byOwner[c.owner] >= limits.PerUser {
		return "", false
	}
	if ahead, crowded := l.crowded[c.line]; crowded && ahead >= c.priority {
		return "", false
	}
	for _, site := range c.sites {
		if l.bySite[site] < limits.PerSite(site) {
			return site, true
		}
	}
	return "", len(c.sites) == 0
}

// TakeSlot has a job count against the limit of the site where it is about to ask for nodes.
// A job group that has a site stays there.
func (s *Store) TakeSlot(ctx context.Context, id int, site string, limits Limits) error {
	return s.write(ctx, func(t *tx) error {
		job, err := managedJob(t, id)
		if err != nil || job.Site == site {
			return err
		}
		if job.Parallel && job.Site != "" {
			return domain.Errorf(domain.ErrUnavailable, "its job group runs on %s", job.Site)
		}
		l, err := t.load()
		if err != nil {
			return err
		}
		if limit := limits.PerSite(site); l.bySite[site] >= limit {
			return domain.Errorf(domain.ErrUnavailable, "%s has its limit of %d managed jobs; the setting is jobs.max_per_site", site, limit)
		}
		t.exec(`UPDATE managed_jobs SET site = $2 WHERE id = $1`, id, site)
		t.touch(AdmissionTopic)
		return nil
	})
}
