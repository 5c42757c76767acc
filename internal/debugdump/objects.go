package debugdump

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	// MaxRows is how many of an object's newest events, jobs or attempts are kept.
	MaxRows = 200
	// MaxLog is how much of the end of a log is kept, in bytes.
	MaxLog = 256 << 10
)

// Objects adds clusters, jobs and requests to an archive, each once. Its caller decides who may see them.
type Objects struct {
	*Archive
	Store *store.Store
	Logs  logs.Reader
	// Workflows are the ids of those that serve what has been added.
	Workflows []string

	seen  map[string]bool
	tasks map[string]*outline
}

func (o *Objects) isNew(name string) bool {
	if o.seen == nil {
		o.seen, o.tasks = map[string]bool{}, map[string]*outline{}
	}
	was := o.seen[name]
	o.seen[name] = true
	return !was
}

// outline is what is shown of a task.
type outline struct {
	Name             string
	Nodes            int
	HasSetup, HasRun bool
	HasWorkdir       bool
	Mounts           []string // their destinations
	Envs, Secrets    []string // their names
	Candidates       int
}

// task returns a task's outline, and hides its variables' values from the whole archive.
func (o *Objects) task(ctx context.Context, id string) (*outline, error) {
	if known := o.tasks[id]; known != nil || id == "" {
		return known, nil
	}
	spec, err := o.Store.Task(ctx, id)
	if err != nil {
		return nil, err
	}
	t := spec.Task
	o.Hide(spec.Secrets()...)
	o.Hide(slices.Collect(maps.Values(t.Envs))...)
	shown := &outline{
		Name: t.Name, Nodes: t.NumNodes, HasSetup: t.Setup != "", HasRun: t.Run != "", HasWorkdir: t.Workdir != nil,
		Envs: slices.Sorted(maps.Keys(t.Envs)), Secrets: slices.Sorted(maps.Keys(t.Secrets)), Candidates: len(t.Candidates),
	}
	for _, m := range t.Mounts {
		shown.Mounts = append(shown.Mounts, m.Dest)
	}
	o.tasks[id] = shown
	return shown, nil
}

// Cluster adds a cluster with its events and its queue.
func (o *Objects) Cluster(ctx context.Context, c domain.Cluster) (err error) {
	name := "clusters/" + c.ID + ".json"
	if !o.isNew(name) {
		return nil
	}
	var all struct {
		Cluster domain.Cluster
		Task    *outline
		Events  []domain.ClusterEvent
		Jobs    []domain.Job
	}
	all.Cluster = c
	all.Cluster.LastUse = ""
	if all.Task, err = o.task(ctx, c.TaskID); err != nil {
		return err
	}
	if all.Events, err = o.Store.Events(ctx, c.ID, nil, MaxRows); err != nil {
		return err
	}
	if all.Jobs, err = o.Store.Jobs(ctx, c.ID, store.JobFilter{Limit: MaxRows}); err != nil {
		return err
	}
	// The events and the jobs may quote the task of any order.
	orders, err := o.Store.ClusterRequests(ctx, c.ID, 2*MaxRows)
	if err != nil {
		return err
	}
	for _, r := range orders {
		if _, err := o.task(ctx, r.TaskID); err != nil {
			return err
		}
	}
	if c.JobID == 0 {
		o.Workflows = append(o.Workflows, domain.ClusterWorkflowID(c.Name, c.ID))
	}
	o.JSON(name, all)
	return nil
}

// Job adds a managed job with its events, attempts and own log, and the cluster of each task's last attempt.
func (o *Objects) Job(ctx context.Context, job domain.ManagedJob) (err error) {
	name := fmt.Sprint("jobs/", job.ID)
	if !o.isNew(name) {
		return nil
	}
	var all struct {
		Job      domain.ManagedJob
		Tasks    []*outline
		Attempts []domain.Attempt
		Events   []domain.JobEvent
	}
	all.Job = job
	all.Job.Command = ""
	for _, t := range job.Tasks {
		shown, err := o.task(ctx, t.SpecID)
		if err != nil {
			return err
		}
		attempts, err := o.Store.Attempts(ctx, job.ID, t.Index, t.Attempt-MaxRows+1)
		if err != nil {
			return err
		}
		all.Tasks, all.Attempts = append(all.Tasks, shown), append(all.Attempts, attempts...)
		if len(attempts) > 0 {
			if err := o.clusterWithID(ctx, attempts[len(attempts)-1].ClusterID); err != nil {
				return err
			}
		}
	}
	if all.Events, err = o.Store.JobEvents(ctx, job.ID, nil, MaxRows); err != nil {
		return err
	}
	slices.Reverse(all.Events)
	o.Workflows = append(o.Workflows, job.WorkflowID())
	o.JSON(name+".json", all)
	o.log(ctx, name+".log", job.Log())
	return nil
}

func (o *Objects) clusterWithID(ctx context.Context, id string) error {
	c, err := o.Store.Cluster(ctx, id)
	if domain.KindOf(err) == domain.ErrNoCluster { // it has expired
		return nil
	} else if err != nil {
		return err
	}
	return o.Cluster(ctx, c)
}

// Request adds a request with its log. Its result is left out, as that may list command lines.
func (o *Objects) Request(ctx context.Context, r domain.Request) (err error) {
	name := "requests/" + r.ID
	if !o.isNew(name) {
		return nil
	}
	var all struct {
		Request domain.Request
		Task    *outline
	}
	all.Request = r
	all.Request.Params.Command, all.Request.Params.Hidden, all.Request.Params.Volume, all.Request.Result = "", nil, nil, json.RawMessage("null")
	if all.Task, err = o.task(ctx, r.TaskID); err != nil {
		return err
	}
	if r.Name == domain.RequestJobsLaunch && len(r.Params.JobIDs) > 0 { // its tasks are the job's
		job, err := o.Store.ManagedJob(ctx, r.Params.JobIDs[0])
		if err != nil && domain.KindOf(err) != domain.ErrNotFound {
			return err
		}
		for _, t := range job.Tasks {
			if _, err := o.task(ctx, t.SpecID); err != nil {
				return err
			}
		}
	}
	if r.ClusterID == "" && !r.Status.Finished() {
		o.Workflows = append(o.Workflows, r.WorkflowID())
	}
	o.JSON(name+".json", all)
	o.log(ctx, name+".log", r.Log())
	return nil
}

// log adds the end of a log. It begins at a line's start, since half of a secret would not be known.
func (o *Objects) log(ctx context.Context, name string, id domain.LogID) {
	var text bytes.Buffer
	size, err := o.Store.LogSize(ctx, id)
	from := max(0, size-MaxLog)
	if err == nil {
		_, err = o.Logs.Copy(ctx, &text, id, from)
	}
	if err != nil {
		o.Note("%s is left out: %v", name, err)
		return
	}
	end := text.String()
	if from > 0 {
		_, end, _ = strings.Cut(end, "\n")
		o.Note("%s has only the last %d KiB of %d", name, MaxLog>>10, size>>10)
	}
	o.Text(name, end)
}
