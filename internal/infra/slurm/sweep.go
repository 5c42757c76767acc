package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
)

// exitPatience is how long a sweep gives a job that may be exiting in good order, so that it counts as completed.
const exitPatience = 3 * time.Second

var _ infra.Sweeper = (*site)(nil)

// taggedName takes apart what [site.jobName] puts together.
var taggedName = regexp.MustCompile(`^(.+)-aloft-[0-9a-f]{8}-([0-9a-f]{8})$`)

// Sweep implements [infra.Sweeper]. With no sign of an orphan it does not log in, and shares the watcher's squeue.
func (s *site) Sweep(ctx context.Context, census infra.Census, removed func(string)) error {
	if settings, _ := s.provider.readSettings(); !settings.Allows(s.name) { // the last sound ones will do
		return nil
	}
	over, err := s.terminated(ctx, census)
	if err != nil || len(over) == 0 && !s.loggedIn() {
		return err
	}
	since := time.Now() // so the look shows every job that uses one of those folders
	if len(over) == 0 {
		since = since.Add(-idleLook)
	}
	ctx = unattended(ctx)
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	orphans, err := c.sweepJobs(ctx, census, since, removed)
	if err != nil {
		return err
	}
	for _, cluster := range over {
		if slices.ContainsFunc(orphans, func(o orphan) bool { return o.allocation.ClusterID == cluster.ID }) {
			continue // its folder is in use until the next sweep
		}
		if failure := s.Clear(ctx, cluster, domain.ReleaseDown); failure != nil {
			err = errors.Join(err, failure)
		} else {
			removed("the folder of cluster " + cluster.Name)
		}
	}
	return err
}

func (s *site) loggedIn() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == nil {
		return false
	}
	select {
	case <-s.session.relay.Done():
		return false
	default:
		return true
	}
}

// terminated lists the clusters that are over, and of which this site may still have files.
func (s *site) terminated(ctx context.Context, census infra.Census) (over []domain.Cluster, err error) {
	traces, err := s.trace("").read(ctx)
	if err != nil {
		return nil, err
	}
	for _, trace := range traces {
		id := trace.Subject
		if trace.Name != baseTrace {
			continue
		}
		cluster, err := census.TerminatedCluster(ctx, "", id)
		if err != nil {
			return nil, err
		}
		if cluster != nil && cluster.ID == id && cluster.Owner.ID == s.owner {
			over = append(over, *cluster)
		}
	}
	return over, nil
}

// sweepJobs cancels the orphans, and returns those that may not have ended yet.
func (c *session) sweepJobs(ctx context.Context, census infra.Census, since time.Time, removed func(string)) ([]orphan, error) {
	suspects, err := c.orphans(ctx, census, since)
	if err != nil || !slices.ContainsFunc(suspects, orphan.lingers) {
		return suspects, err
	}
	if err := sleep(ctx, exitPatience); err != nil {
		return nil, err
	}
	orphans, err := c.orphans(ctx, census, time.Now())
	if err != nil {
		return nil, err
	}
	for _, o := range orphans {
		if !o.lingers() || !slices.ContainsFunc(suspects, func(earlier orphan) bool { return earlier.job.ID == o.job.ID }) {
			continue
		}
		out, err := c.call(ctx, []string{"scancel", "--me", "--name=" + o.job.Name, o.job.ID})
		if err != nil {
			return nil, err
		}
		if out.failed {
			return nil, fmt.Errorf("scancel failed on %s: %s", c.name, out.complaint())
		}
		removed(fmt.Sprintf("Slurm job %s of cluster %s", o.job.ID, o.allocation.ClusterName))
	}
	return orphans, nil
}

// orphan is a job that has outlived its allocation.
type orphan struct {
	job        slurmtext.Job
	allocation domain.Allocation
}

func (o orphan) lingers() bool { return o.job.Phase() != slurmtext.Ending }

func (c *session) orphans(ctx context.Context, census infra.Census, since time.Time) (found []orphan, err error) {
	q, err := c.look(ctx, since)
	if err != nil {
		return nil, err
	}
	for _, job := range q.jobs {
		parts := taggedName.FindStringSubmatch(job.Name)
		if parts == nil || job.Phase() == slurmtext.Ended {
			continue
		}
		a, err := census.ReleasedAllocation(ctx, parts[1], parts[2])
		if err != nil {
			return nil, err
		}
		if a != nil && a.Owner == c.owner && c.jobName(*a) == job.Name { // which has the installation's tag
			found = append(found, orphan{job, *a})
		}
	}
	return found, nil
}
