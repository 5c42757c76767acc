package slurm

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/task"
)

// baseTrace names the trace of a cluster's base. The others are ALLOCATION/N, for its Nth sbatch.
const baseTrace = "base"

// trace records, before we do it, what we do on a site for one cluster.
// With no trace there is nothing to undo, and so no need to log in.
type trace struct {
	traces         infra.Traces
	scope, cluster string
}

func (s *site) trace(clusterID string) trace {
	return trace{s.provider.options.Traces, task.Slurm + "/" + s.name, clusterID}
}

func (t trace) read(ctx context.Context) ([]domain.Trace, error) {
	return t.traces.Traces(ctx, t.scope, t.cluster)
}

func (t trace) add(ctx context.Context, name, value string) (added bool, err error) {
	return t.traces.AddTrace(ctx, domain.Trace{Scope: t.scope, Subject: t.cluster, Name: name, Value: value})
}

func (t trace) drop(ctx context.Context) error { return t.traces.DropTraces(ctx, t.scope, t.cluster) }

// base returns "" if the cluster has none yet.
func (t trace) base(ctx context.Context) (base, error) {
	all, err := t.read(ctx)
	for _, one := range all {
		if one.Name == baseTrace {
			return base(one.Value), err
		}
	}
	return "", err
}

// submissions counts the times that sbatch may have run for an allocation.
func (t trace) submissions(ctx context.Context, a domain.Allocation) (n int, err error) {
	all, err := t.read(ctx)
	for _, one := range all {
		if strings.HasPrefix(one.Name, a.ID+"/") {
			n++
		}
	}
	return n, err
}

// addSubmission claims an allocation's nth sbatch. If another worker has, the step is to start over and look for that one's job.
func (t trace) addSubmission(ctx context.Context, a domain.Allocation, n int) error {
	added, err := t.add(ctx, a.ID+"/"+strconv.Itoa(n), "")
	if err == nil && !added {
		return fmt.Errorf("another worker is submitting the job of cluster %s", a.ClusterName)
	}
	return err
}

// noRecords are those of an allocation that was never submitted.
type noRecords struct{}

func (noRecords) Poll(_ context.Context, cursor agentapi.Cursor, _ time.Duration) (agentapi.Changes, error) {
	return agentapi.Changes{Journal: cursor.Journal}, nil
}

func (noRecords) ReadLog(context.Context, int, int64, int64) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("")), nil
}
