package activities

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// precheck ends a new managed job at once if one of its tasks could never run, and otherwise lets it await admission.
func (a *Activities) precheck(ctx context.Context, w *work) (rest.JobLaunched, error) {
	job, err := a.Store.ManagedJob(ctx, w.Params.JobIDs[0])
	if err == nil && job.State == domain.ScheduleInactive {
		if err = a.place(ctx, w, job); err == nil {
			job, err = a.Store.ManagedJob(ctx, job.ID)
		}
	}
	result := rest.JobLaunched{JobID: job.ID, Status: domain.TaskPending}
	for _, t := range job.Tasks {
		if t.Status == domain.TaskFailedPrechecks {
			result.Status, result.Reason = t.Status, t.Failure
		}
	}
	return result, err
}

// place finds the sites where a job could start: its first task's or, for a group, those that suit every task.
func (a *Activities) place(ctx context.Context, w *work, job domain.ManagedJob) error {
	if rejected, err := a.precheckBuckets(ctx, w, job); rejected || err != nil {
		return err
	}
	if job.Pool.ID != "" { // its fit was checked as it was submitted
		return a.Store.Checked(ctx, job.ID, nil, "")
	}
	var start []string
	var line string
	var places [][]domain.Placement
	for _, t := range job.Tasks {
		spec, err := a.Store.Task(ctx, t.SpecID)
		if err != nil {
			return err
		} else if spec.Task.Run == "" {
			continue
		}
		offers, err := a.newPlaces(ctx, w, &spec.Task)
		switch kind := domain.KindOf(err); {
		case kind == domain.ErrForbidden || ctx.Err() != nil || err != nil && store.Faltered(ctx):
			return err
		case err != nil && (kind == "" || kind == domain.ErrNeedsLogin):
			progress.Warn(ctx, "Job %d will wait for its site: %v", job.ID, err)
			return a.Store.Checked(ctx, job.ID, nil, "")
		case err != nil:
			return a.Store.Reject(ctx, job.ID, t.Index, err.Error())
		}
		var sites []string
		for _, p := range offers {
			if !slices.Contains(sites, p.SiteInfra()) {
				sites = append(sites, p.SiteInfra())
			}
		}
		if places = append(places, offers); len(job.Tasks) == 1 {
			line = lineOf(job.Owner, offers, spec.Task.Config)
		}
		if start == nil {
			start = sites
		} else if job.Parallel {
			if start = slices.DeleteFunc(start, func(site string) bool { return !slices.Contains(sites, site) }); len(start) == 0 {
				return a.Store.Reject(ctx, job.ID, t.Index, "the tasks of a job group run on one site, and none suits all of them; pass --infra, or ask for less")
			}
		}
	}
	if job.Parallel {
		allowance, err := a.Store.Allowance(ctx, job.Owner.ID)
		if err != nil {
			return err
		}
		var gpus float64
		for _, offers := range places {
			gpus += leastGPUs(offers)
		}
		if err := allowance.CheckEver(gpus); err != nil {
			return a.Store.Reject(ctx, job.ID, 0, "the job group runs all its tasks at once: "+err.Error())
		}
		var shortages []string
		start = slices.DeleteFunc(start, func(site string) bool {
			why := a.shortage(ctx, job.Owner, site, places)
			shortages = append(shortages, why)
			return why != ""
		})
		if len(start) == 0 {
			return a.Store.Reject(ctx, job.ID, 0, "the job group fits nowhere: "+strings.Join(shortages, "; ")+"; ask for fewer GPUs, or run the tasks in turn")
		}
	}
	return a.Store.Checked(ctx, job.ID, start, line)
}

// lineOf is the same for tasks that ask the same places for the same nodes.
func lineOf(owner domain.User, offers []domain.Placement, config task.Config) string {
	config.Hooks = nil
	sum := sha256.New()
	if json.NewEncoder(sum).Encode([]any{owner.ID, offers, config}) != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// precheckMembers is [Activities.precheck] for the new members of a sweep. They ask for the same nodes, so the first stands for all.
func (a *Activities) precheckMembers(ctx context.Context, w *work) (rest.SweepLaunched, error) {
	result := rest.SweepLaunched{SweepID: w.Params.Sweep, Status: domain.TaskPending}
	first, err := a.Store.ManagedJob(ctx, w.Params.JobIDs[0])
	if err != nil {
		return result, err
	}
	if err := a.place(ctx, w, first); err != nil {
		return result, err
	}
	for i := range w.Params.Members {
		result.JobIDs = append(result.JobIDs, first.ID+i)
	}
	last, err := a.Store.ManagedJob(ctx, first.ID+w.Params.Members-1)
	if err == nil && last.Status() == domain.TaskFailedPrechecks && last.Tasks[0].Attempt == 0 {
		result.Status, result.Reason = last.Status(), last.Tasks[0].Failure
	}
	return result, err
}
