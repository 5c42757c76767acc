package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// absentFields are those of SkyPilot's rows that ours lack. Asked for, they are null.
var absentFields = []string{
	"labels", "links", "job_id_on_pool_cluster", "user_yaml", "metadata", "priority_class", "node_names",
	"cluster_name_on_cloud", "is_batch", "batch_total_batches", "batch_completed_batches", "internal_external_ips", "internal_services",
	"controller_pid", "controller_pid_started_at", "dag_yaml_path", "env_file_path", "original_user_yaml_path",
}

// fields is a row cut down to some of its fields.
type fields map[string]json.RawMessage

func fieldsOf(row rest.ManagedTask) (all fields, err error) {
	data, err := json.Marshal(row)
	if err != nil {
		return nil, err
	}
	return all, json.Unmarshal(data, &all)
}

// jobsQueue serves queue v2 or, with rowsOnly, its forerunner.
func (s *server) jobsQueue(name domain.RequestName, rowsOnly bool) func(echo.Context, rest.JobsQueueBody) error {
	return func(c echo.Context, body rest.JobsQueueBody) error {
		page, err := s.jobsPage(c.Request().Context(), caller(c), body)
		switch {
		case rowsOnly:
			return answer(s, c, name, page.Jobs, err)
		case err != nil || len(body.Fields) == 0:
			return answer(s, c, name, page, err)
		}
		cut := rest.JobsPage[fields]{Jobs: []fields{}, Total: page.Total, TotalNoFilter: page.TotalNoFilter, StatusCounts: page.StatusCounts}
		for _, row := range page.Jobs {
			all, err := fieldsOf(row)
			if err != nil {
				return err
			}
			some := fields{"status": all["status"]} // which a row always has
			for _, field := range body.Fields {
				some[field] = all[field]
			}
			cut.Jobs = append(cut.Jobs, some)
		}
		return answer(s, c, name, cut, nil)
	}
}

func (s *server) jobsPage(ctx context.Context, user domain.User, body rest.JobsQueueBody) (rest.JobsPage[rest.ManagedTask], error) {
	page := rest.JobsPage[rest.ManagedTask]{Jobs: []rest.ManagedTask{}}
	q, err := taskQuery(user, body)
	if err != nil {
		return page, err
	}
	if q.Hidden, err = s.Store.HiddenFrom(ctx, user); err != nil {
		return page, err
	}
	found, err := s.Store.Tasks(ctx, q)
	page.Total, page.TotalNoFilter, page.StatusCounts = found.Total, found.Unfiltered, found.Counts
	if err == nil {
		page.Jobs, err = s.queueRows(ctx, user, found.Rows, found.Folded)
	}
	return page, err
}

func taskQuery(user domain.User, body rest.JobsQueueBody) (store.TaskQuery, error) {
	q := store.TaskQuery{
		Owner: listedOwner(user, body.AllUsers), SkipFinished: body.SkipFinished, JobIDs: body.JobIDs, Limit: maxQueueRows,
		Name: body.NameMatch, Workspace: body.WorkspaceMatch, User: body.UserMatch, SortBy: body.SortBy, Ascending: strings.EqualFold(body.SortOrder, "asc"),
		Infra: body.Infra, Fold: body.Fold, Pool: body.PoolMatch, Now: time.Now(),
	}
	switch {
	case body.UserMatch != "" && !body.AllUsers:
		return q, invalid("user_match needs all_users; without that, only your own jobs are listed")
	case body.Limit != nil && (*body.Limit < 1 || *body.Limit > maxQueueRows):
		return q, invalid("limit is %d; give from 1 to %d, and page through the rest", *body.Limit, maxQueueRows)
	case body.Page != nil && body.Limit == nil:
		return q, invalid("page needs limit, which is the size of a page")
	case body.Page != nil && (*body.Page < 1 || *body.Page > 1e9):
		return q, invalid("page is %d; pages count from 1", *body.Page)
	case body.SortBy != "" && !slices.Contains(store.TaskSortKeys(), body.SortBy):
		return q, invalid("sort_by is %.40q; use one of: %s", body.SortBy, strings.Join(store.TaskSortKeys(), ", "))
	case !q.Ascending && body.SortOrder != "" && !strings.EqualFold(body.SortOrder, "desc"):
		return q, invalid("sort_order is %.40q; write asc or desc", body.SortOrder)
	case body.Limit != nil:
		if q.Limit = *body.Limit; body.Page != nil {
			q.Offset = q.Limit * (*body.Page - 1)
		}
	}
	for _, word := range body.Statuses {
		status := domain.TaskStatus(strings.ToUpper(word))
		if !slices.Contains(domain.TaskStatuses, status) && status != "WINDING_DOWN" { // SkyPilot's; no task of ours has it
			return q, invalid("statuses lists %.40q; use some of: %s", word, strings.Trim(fmt.Sprint(domain.TaskStatuses), "[]"))
		} else if !slices.Contains(q.Statuses, status) {
			q.Statuses = append(q.Statuses, status)
		}
	}
	return q, cmp.Or(checkListed("job_ids", body.JobIDs), checkFields(body.Fields))
}

func checkFields(names []string) error {
	if len(names) == 0 {
		return nil
	}
	known, err := fieldsOf(rest.ManagedTask{})
	for _, name := range names {
		if known[name] == nil && !slices.Contains(absentFields, name) {
			return invalid("fields lists %.40q; use some of: %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return err
}

func (s *server) taskRow(job domain.ManagedJob, t domain.ManagedTask) rest.ManagedTask {
	row := rest.ManagedTask{
		JobID: job.ID, InnerJobID: job.ID, TaskID: t.Index, JobName: job.Name, TaskName: t.Name, Status: t.Status, ScheduleState: job.State,
		Workspace: job.Workspace, UserName: job.Owner.Name, UserHash: job.Owner.ID, Priority: job.Priority, Entrypoint: job.Command,
		SubmittedAt: rest.Seconds(job.SubmittedAt), StartAt: rest.OptionalSeconds(t.StartedAt), EndAt: rest.OptionalSeconds(t.EndedAt),
		LastRecoveredAt: rest.OptionalSeconds(t.ResumedAt), JobDuration: t.Ran.Seconds(), RecoveryCount: t.Recoveries, RunTimestamp: "sky-" + domain.Stamp(job.SubmittedAt),
		Details: t.Details, FailureReason: optional(t.Failure), Resources: t.Resources, CurrentClusterName: optional(t.ClusterName),
		Execution: "serial", Attempt: t.Attempt, ExitCode: t.ExitCode, Member: memberOf(job), Pool: optional(job.Pool.Name), PoolHash: optional(job.Pool.ID),
	}
	switch {
	case t.Status == domain.TaskRunning:
		row.JobDuration += max(0, time.Since(t.ResumedAt).Seconds())
	case job.State == domain.ScheduleHeld:
		row.ScheduleState, row.Details = domain.ScheduleWaiting, fmt.Sprintf("Waiting for its turn in sweep %d.", job.Member.Sweep)
	case t.Status == domain.TaskPending && job.State == domain.ScheduleWaiting && job.Pool.ID != "":
		row.Details = cmp.Or(t.Details, "Waiting for room on a worker of pool "+job.Pool.Name+".")
	case t.Status == domain.TaskPending && job.State == domain.ScheduleWaiting:
		row.Details = "Waiting for admission, behind other jobs."
	case t.Status.Finished() && t.ClusterName != "" && job.HoldOnFailure > 0:
		row.Details += fmt.Sprintf(" Its nodes are held until %s UTC.", t.EndedAt.Add(job.HoldOnFailure).UTC().Format(time.DateTime))
	}
	if job.Parallel {
		row.Execution, row.IsJobGroup, row.IsPrimary = "parallel", true, &t.Primary
	}
	if p := t.Placement; p != nil {
		row.ClusterResources, row.ClusterResourcesFull = p.Size(), p.Size()
		row.Cloud, row.Region, row.Zone, row.Infra = s.Fleet.Title(p.Kind), rest.Region(p.Kind, p.Site), p.Zone, p.Infra()
		if p.GPUs > 0 {
			row.Accelerators = map[string]float64{p.GPU: p.GPUs}
		}
	}
	return row
}

// queueRows turns tasks into rows, with what the user may read of them. With folded, a member stands for its sweep.
func (s *server) queueRows(ctx context.Context, user domain.User, tasks []store.TaskRow, folded bool) ([]rest.ManagedTask, error) {
	var ids []int
	for _, t := range tasks {
		if id := t.Job.Member.Sweep; id != 0 {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	sweeps, err := s.Store.Sweeps(ctx, slices.Compact(ids))
	rows := make([]rest.ManagedTask, len(tasks))
	for i, t := range tasks {
		sweep, member := sweeps[t.Job.Member.Sweep]
		readable := mayRead(user, t.Job.Owner.ID)
		if !readable {
			t.Job.Command, t.Task.Details, t.Task.Failure, sweep.Details = "", "", "", ""
		}
		if member && folded {
			rows[i] = s.sweepRow(sweep, t.Job, t.Task.Resources)
		} else if rows[i] = s.taskRow(t.Job, t.Task); member && readable {
			rows[i].Member.Values = sweep.Grid.Values(t.Job.Member.Rank)
		}
	}
	return rows, err
}

// jobRows is [server.queueRows] for the tasks of one job.
func (s *server) jobRows(ctx context.Context, user domain.User, job domain.ManagedJob) ([]rest.ManagedTask, error) {
	tasks := make([]store.TaskRow, len(job.Tasks))
	for i, t := range job.Tasks {
		tasks[i] = store.TaskRow{Job: job, Task: t}
	}
	return s.queueRows(ctx, user, tasks, false)
}
