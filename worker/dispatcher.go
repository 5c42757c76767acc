package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/health"
	"github.com/aloft-run/aloft/internal/store"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
	"github.com/aloft-run/aloft/workflows"
)

const (
	// sweepEvery is how soon work goes on after someone has terminated its workflow.
	sweepEvery  = 5 * time.Second
	retryAfter  = 200 * time.Millisecond
	callTimeout = 10 * time.Second
	callsAtOnce = 16
)

// dispatcher is the only way from the store to Temporal. Whoever has work for a
// workflow commits it and is done; so a crash between the two loses nothing.
type dispatcher struct {
	temporal client.Client
	store    *store.Store
	log      *zap.Logger
	// told holds, by workflow id, the revision of its rows that it was last woken
	// for. So a workflow is signalled once for a change, and not while nothing happens.
	told map[string]int64
}

// errand is a workflow that should be running and have read its rows at a revision.
type errand struct {
	options  client.StartWorkflowOptions
	revision int64
	start    func(ctx context.Context, options client.StartWorkflowOptions, wake bool) error
}

func (d *dispatcher) run(ctx context.Context) {
	changed, stop := d.store.Watch(store.WorkTopic)
	defer stop()
	sweeps := time.NewTicker(sweepEvery)
	defer sweeps.Stop()
	for sweep := true; ; {
		var retry <-chan time.Time
		if err := d.dispatch(ctx, sweep); err != nil && ctx.Err() == nil {
			d.log.Warn("cannot hand work from the store to Temporal; it stays queued", zap.Error(err))
			retry = time.After(retryAfter)
		}
		select {
		case <-changed:
			sweep = false
		case <-retry:
		case <-sweeps.C:
			sweep = true
		case <-ctx.Done():
			return
		}
	}
}

// dispatch wakes the workflows that have news. A sweep also makes sure that the others run.
func (d *dispatcher) dispatch(ctx context.Context, sweep bool) error {
	turn := health.Begin(ctx, "dispatcher")
	defer turn.End()
	errands, err := d.errands(ctx)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	told := make(map[string]int64, len(errands))
	var calls errgroup.Group
	calls.SetLimit(callsAtOnce)
	for _, e := range errands {
		last, known := d.told[e.options.ID]
		news := !known || last != e.revision
		calls.Go(func() error {
			defer turn.Advance()
			if news || sweep {
				ctx, cancel := context.WithTimeout(ctx, callTimeout)
				defer cancel()
				if err := e.start(ctx, e.options, news); err != nil {
					return err
				}
			}
			mu.Lock()
			defer mu.Unlock()
			told[e.options.ID] = e.revision
			return nil
		})
	}
	err = calls.Wait()
	d.told = told
	return err
}

func (d *dispatcher) errands(ctx context.Context) ([]errand, error) {
	clusters, err := d.store.BusyClusters(ctx)
	inquiries, err2 := d.store.OpenInquiries(ctx)
	jobs, err3 := d.store.BusyJobs(ctx)
	pools, err4 := d.store.WorkerPools(ctx, store.WorkerPoolFilter{})
	var errands []errand
	for _, p := range pools {
		options := startOptions(p.WorkflowID(), "Worker pool "+p.Name, p.Owner.Name, temporalconfig.ClusterKey, "")
		errands = append(errands, errand{options, p.Revision, d.starter(workflows.WorkerPool, p.ID)})
	}
	for _, j := range jobs {
		id := domain.JobWorkflowID(j.ID, j.Name, j.UID)
		options := startOptions(id, fmt.Sprintf("Managed job %d, %s", j.ID, j.Name), j.Owner, temporalconfig.JobKey, strconv.Itoa(j.ID))
		errands = append(errands, errand{options, j.Revision, d.starter(workflows.ManagedJob, j.ID)})
	}
	for _, c := range clusters {
		options := startOptions(domain.ClusterWorkflowID(c.Name, c.ID), "Cluster "+c.Name, c.Owner, temporalconfig.ClusterKey, c.Name)
		errands = append(errands, errand{options, c.Revision, d.starter(workflows.Cluster, workflows.ClusterInput{ID: c.ID, Name: c.Name})})
	}
	for _, r := range inquiries {
		_, name, _ := strings.Cut(string(r.Name), ".")
		summary, run := "Ask the sites: "+name, workflows.Inquiry
		switch pools := cmp.Or(domain.Some(r.Params.Names, ", "), "all pools"); r.Name {
		case domain.RequestPoolUp:
			summary, run = "Deploy "+pools, workflows.NodePoolDeploy
		case domain.RequestPoolDown:
			summary, run = "Tear down "+pools, workflows.NodePoolTeardown
		}
		errands = append(errands, errand{
			options: startOptions(r.WorkflowID(), summary, r.Owner.Name, temporalconfig.ClusterKey, r.ClusterName),
			start: func(ctx context.Context, options client.StartWorkflowOptions, _ bool) error {
				options.EnableEagerStart = true // its first task comes with the reply, which saves a write and a queue
				_, err := d.temporal.ExecuteWorkflow(ctx, options, run, r.ID)
				return err
			},
		})
	}
	return errands, errors.Join(err, err2, err3, err4)
}

// starter returns the start of an errand whose workflow takes the wake signal.
func (d *dispatcher) starter(run, input any) func(context.Context, client.StartWorkflowOptions, bool) error {
	return func(ctx context.Context, options client.StartWorkflowOptions, wake bool) (err error) {
		if wake {
			_, err = d.temporal.SignalWithStartWorkflow(ctx, options.ID, workflows.WakeSignal, nil, options, run, input)
		} else {
			_, err = d.temporal.ExecuteWorkflow(ctx, options, run, input)
		}
		return err
	}
}

// startOptions names a run, and has it found by its user and, unless that is empty, by one more attribute.
func startOptions(id, summary, user string, key temporal.SearchAttributeKeyKeyword, value string) client.StartWorkflowOptions {
	attributes := []temporal.SearchAttributeUpdate{temporalconfig.UserKey.ValueSet(user)}
	if value != "" {
		attributes = append(attributes, key.ValueSet(value))
	}
	return client.StartWorkflowOptions{
		ID: id, TaskQueue: taskQueue, StaticSummary: summary, WorkflowTaskTimeout: workflows.TaskTimeout,
		TypedSearchAttributes:    temporal.NewSearchAttributes(attributes...),
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
	}
}
