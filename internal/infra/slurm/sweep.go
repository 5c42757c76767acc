package slurm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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

// Sweep implements [infra.Sweeper]. With no orphan it costs one squeue at most.
func (s *site) Sweep(ctx context.Context, census infra.Census, removed func(string)) error {
	if settings, _ := s.provider.readSettings(); !settings.Allows(s.name) { // the last sound ones will do
		return nil
	}
	ctx = unattended(ctx)
	// Listed first: the jobs of these clusters are then orphans in the look that follows, and end before their folders do.
	over, err := s.terminated(ctx, census)
	if err != nil {
		return err
	}
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	if err := c.sweepJobs(ctx, census, removed); err != nil {
		return err
	}
	for _, cluster := range over {
		if failure := s.Clear(ctx, cluster, domain.ReleaseDown); failure != nil {
			err = errors.Join(err, failure)
		} else {
			removed("the folder of cluster " + cluster.Name)
		}
	}
	return err
}

// terminated lists the clusters that are over, and of which this site may still have files.
func (s *site) terminated(ctx context.Context, census infra.Census) (over []domain.Cluster, err error) {
	traces, suffix := filepath.Split(string(s.trace("")))
	folders, err := os.ReadDir(traces)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, folder := range folders {
		id, ours := strings.CutSuffix(folder.Name(), suffix)
		if !ours {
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

func (c *session) sweepJobs(ctx context.Context, census infra.Census, removed func(string)) error {
	suspects, err := c.orphans(ctx, census)
	if len(suspects) == 0 || err != nil {
		return err
	}
	if err := sleep(ctx, exitPatience); err != nil {
		return err
	}
	orphans, err := c.orphans(ctx, census)
	if err != nil {
		return err
	}
	orphans = slices.DeleteFunc(orphans, func(o orphan) bool {
		return !slices.ContainsFunc(suspects, func(earlier orphan) bool { return earlier.job.ID == o.job.ID })
	})
	for _, o := range orphans {
		if o.job.Phase() == slurmtext.Ending {
			continue
		}
		out, err := c.call(ctx, []string{"scancel", "--me", "--name=" + o.job.Name})
		if err != nil {
			return err
		}
		if out.failed {
			return fmt.Errorf("scancel failed on %s: %s", c.name, out.complaint())
		}
		removed(fmt.Sprintf("Slurm job %s of cluster %s", o.job.ID, o.allocation.ClusterName))
	}
	for _, o := range orphans {
		o.allocation.Handle = "" // an old id may be another job's by now
		if err := c.awaitGone(ctx, o.allocation); err != nil {
			return err
		}
	}
	return nil
}

// orphan is a job that has outlived its allocation.
type orphan struct {
	job        slurmtext.Job
	allocation domain.Allocation
}

func (c *session) orphans(ctx context.Context, census infra.Census) (found []orphan, err error) {
	q, err := c.look(ctx, time.Now())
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
