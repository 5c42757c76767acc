package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// sweep returns a sweep, if the user may touch it.
func (s *server) sweep(ctx context.Context, user domain.User, id int) (store.SweepRow, error) {
	sweep, err := s.Store.Sweep(ctx, id)
	if err != nil {
		return sweep, err
	}
	return sweep, s.authorize(ctx, user, owned{fmt.Sprintf("sweep %d", id), sweep.First.Owner, sweep.First.Workspace})
}

// sweepMeant returns the id of the sweep that a call names by its id or its name, or 0 if it names none.
func (s *server) sweepMeant(ctx context.Context, user domain.User, ref rest.ManagedRef) (int, error) {
	if ref.JobID != nil && ref.Name == "" {
		sweeps, err := s.Store.Sweeps(ctx, []int{*ref.JobID})
		return sweeps[*ref.JobID].ID, err
	} else if ref.Name == "" {
		return 0, nil
	}
	job, err := s.managedJob(ctx, user, ref)
	return job.Member.Sweep, err
}

// namedSweep returns the sweep that a call names. With neither an id nor a name, that is the one of the user's latest job.
func (s *server) namedSweep(ctx context.Context, user domain.User, ref rest.ManagedRef) (store.SweepRow, error) {
	id, err := s.sweepMeant(ctx, user, ref)
	if err == nil && id == 0 {
		var job domain.ManagedJob
		switch job, err = s.managedJob(ctx, user, ref); {
		case err != nil:
		case job.Member.Sweep == 0:
			err = invalid("job %d is not a sweep; to run it again, launch it again", job.ID)
		case ref.JobID != nil:
			err = invalid("job %d is a member of sweep %d; give that id", job.ID, job.Member.Sweep)
		}
		id = job.Member.Sweep
	}
	if err != nil {
		return store.SweepRow{}, err
	}
	return s.sweep(ctx, user, id)
}

// noJob explains that an id is no job's, which is missing.
func (s *server) noJob(ctx context.Context, user domain.User, id int, missing error) error {
	if _, err := s.sweep(ctx, user, id); domain.KindOf(err) == domain.ErrNotFound {
		return missing
	} else if err != nil {
		return err
	}
	return invalid("%d is a sweep, and this is for one job; `aloft jobs queue %[1]d` lists its members", id)
}

// sweepRow is the row that stands for a whole sweep. first is its first member.
func (s *server) sweepRow(sweep domain.Sweep, first domain.ManagedJob, resources string) rest.ManagedTask {
	job := domain.ManagedJob{
		ID: sweep.ID, Name: first.Name, Owner: first.Owner, Workspace: first.Workspace, Priority: first.Priority,
		Command: first.Command, SubmittedAt: first.SubmittedAt, Pool: first.Pool, State: domain.ScheduleAlive,
	}
	t := domain.ManagedTask{
		Name: first.Name, Resources: resources, Status: sweep.Status(), Details: sweep.Details, StartedAt: sweep.StartedAt, EndedAt: sweep.EndedAt,
	}
	if t.Status.Finished() {
		job.State = domain.ScheduleDone
	}
	row := s.taskRow(job, t)
	row.JobDuration = 0
	if end := sweep.EndedAt; !sweep.StartedAt.IsZero() {
		if end.IsZero() {
			end = time.Now()
		}
		row.JobDuration = max(0, end.Sub(sweep.StartedAt).Seconds())
	}
	row.Sweep = &rest.Sweep{Size: sweep.Grid.Size(), Counts: sweep.Counts, MaxParallel: sweep.MaxParallel, Names: sweep.Grid.Names()}
	return row
}

// memberOf is a job's place in its sweep, without the values; or nil.
func memberOf(job domain.ManagedJob) *rest.Member {
	if job.Member.Sweep == 0 {
		return nil
	}
	member := &rest.Member{SweepID: job.Member.Sweep, Rank: job.Member.Rank}
	if job.Member.RetryOf != 0 {
		member.RetryOf = &job.Member.RetryOf
	}
	return member
}

func (s *server) sweepPage(ctx context.Context, user domain.User, body rest.SweepBody) (page rest.SweepPage, err error) {
	q, err := taskQuery(user, rest.JobsQueueBody{Statuses: body.Statuses, Limit: body.Limit, Page: body.Page})
	if err != nil {
		return page, err
	}
	sweep, err := s.namedSweep(ctx, user, body.ManagedRef)
	if err != nil {
		return page, err
	}
	page = rest.SweepPage{Sweep: s.sweepRow(sweep.Sweep, sweep.First, sweep.First.Tasks[0].Resources), Members: []rest.ManagedTask{}}
	for status, n := range sweep.Counts {
		if len(q.Statuses) == 0 || slices.Contains(q.Statuses, status) {
			page.Total += n
		}
	}
	jobs, err := s.Store.Members(ctx, store.MemberQuery{Sweep: sweep.ID, Statuses: q.Statuses, Limit: q.Limit, Offset: q.Offset})
	for _, job := range jobs {
		telling := slices.IndexFunc(job.Tasks, func(t domain.ManagedTask) bool { return t.Status == job.Status() })
		row := s.taskRow(job, job.Tasks[max(telling, 0)])
		row.Member.Values = sweep.Grid.Values(job.Member.Rank)
		page.Members = append(page.Members, row)
	}
	return page, err
}

// waitForSweep answers /jobs/wait for a sweep once all its members have ended, or wait has.
func (s *server) waitForSweep(wait context.Context, c echo.Context, name domain.RequestName, id int) error {
	ctx := c.Request().Context()
	sweep, err := s.sweep(ctx, caller(c), id)
	if err == nil {
		err = s.Store.Await(wait, store.SweepTopic(id), func() (bool, error) {
			now, err := s.Store.Sweeps(ctx, []int{id})
			if err == nil {
				sweep.Sweep = now[id]
			}
			if err != nil || !sweep.Status().Finished() {
				return false, err
			}
			return s.Store.SweepVacated(ctx, id)
		})
	}
	status := sweep.Status()
	if errors.Is(err, context.DeadlineExceeded) && fromSky(c) {
		err = domain.Errorf(skyTimeout, "sweep %d is still %s", id, status)
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	if err != nil || !prefersWait(c) {
		return answer(s, c, name, status.ExitCode(), err)
	}
	row := s.sweepRow(sweep.Sweep, sweep.First, sweep.First.Tasks[0].Resources)
	return c.JSON(http.StatusOK, rest.JobOutcome{JobID: id, Status: status, ExitCode: status.ExitCode(), Tasks: []rest.ManagedTask{row}, Sweep: row.Sweep})
}

// cancelSweeps cancels those of the ids that are sweeps', which the user may touch. It returns the others, and the sweeps that had not ended.
func (s *server) cancelSweeps(ctx context.Context, user domain.User, ids []int, purge bool) (jobs, told []int, err error) {
	sweeps := map[int]domain.Sweep{}
	for some := range slices.Chunk(ids, maxListed) {
		found, err := s.Store.Sweeps(ctx, some)
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(sweeps, found)
	}
	for _, id := range ids {
		if _, is := sweeps[id]; !is {
			jobs = append(jobs, id)
			continue
		}
		members, open, err := s.Store.CancelSweep(ctx, id, user)
		if open {
			told = append(told, id)
			noteObject(ctx, "sweep %d", id)
		}
		for i := 0; purge && err == nil && i < len(members); i++ {
			noteDetail(ctx, "purged")
			err = s.Store.PurgeJob(ctx, members[i])
		}
		if err != nil {
			return nil, told, err
		}
	}
	return jobs, told, nil
}
