package store

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func (c crew) scale(to domain.Scaling) {
	r := domain.Request{ID: uuid.NewString(), Name: domain.RequestWorkerPoolApply, Owner: c.pool.Owner, Workspace: "lab", Params: domain.Params{Names: []string{"crew"}}}
	must(c.ApplyWorkerPool(c.ctx, must(c.Admit(c.ctx, Admission{Request: r})), PoolChange{Scaling: to}))
}

// sweep sends the pool a sweep, whose first members are let go.
func (c crew) sweep(size, maxParallel int) (id int) {
	job, specs := sweptJob(1)
	job.Pool = c.pool.PoolRef
	grid := domain.Grid{Axes: []domain.Axis{{Name: "seed", Spans: []domain.Span{{Step: 1, Count: size}}}}}
	r := must(c.AdmitSweep(c.ctx, c.sweepAdmission(c.pool.Owner, domain.Sweep{Grid: grid, MaxParallel: maxParallel}), job, specs))
	c.ok(c.Checked(c.ctx, r.Params.JobIDs[0], nil, ""))
	must(c.AdmitJobs(c.ctx, noLimits))
	return r.Params.Sweep
}

func TestAPoolScalesOnASweepsHeldMembers(t *testing.T) {
	c := newCrew(t)
	c.scale(domain.Scaling{Min: 1, Max: 3, Threshold: poolBatch + 20})
	c.sweep(2*poolBatch, 2)
	require.Equal(t, 2, must(c.WorkerPoolState(c.ctx, c.pool.ID)).Waiting, "more workers would not start the rest")
	c.sweep(2*poolBatch, 0)
	require.Equal(t, 2, must(c.SteerWorkerPool(c.ctx, c.pool.ID)).Launch)
}

func TestJobsSayThatTheirPoolHasStalled(t *testing.T) {
	c := newCrew(t)
	before := c.join(0)
	c.scale(domain.Scaling{})
	after, sweep := c.join(0), c.sweep(3, 0)
	details := func() []string {
		return []string{c.job(before).Tasks[0].Details, c.job(after).Tasks[0].Details, must(c.Sweep(c.ctx, sweep)).Details}
	}
	for _, text := range details() {
		require.Contains(t, text, "is set to 0 workers")
	}
	c.scale(domain.Scaling{Min: 1, Max: 1})
	require.Equal(t, []string{"", "", ""}, details())
}
