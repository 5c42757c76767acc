package head

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/sched"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// cancelledFlush is how long the buckets of a cancelled job get. The server waits only so long for a cluster to end.
const cancelledFlush = 8 * time.Second

// bucketSpec returns the work of one of a job's two stages for buckets.
func bucketSpec(spec agentapi.RankSpec, b *agentapi.Buckets) agentapi.RankSpec {
	spec.Script, spec.Env, spec.Buckets = "", nil, b
	for _, m := range b.Mounts {
		spec.Secrets = append(spec.Secrets, m.Account.Secret, m.Account.Token)
	}
	if c := b.Checkpoints; c != nil {
		spec.Secrets = append(spec.Secrets, c.Account.Secret, c.Account.Token)
	}
	return spec
}

// withFlush has a job end with a flush if an earlier one has mounted a bucket with a cache.
func (h *Head) withFlush(j agentapi.Job) agentapi.Job {
	if j.Buckets == nil && h.caching.Load() {
		j.Buckets = new(agentapi.Buckets)
	} else if j.Buckets != nil && slices.ContainsFunc(j.Buckets.Mounts, func(m agentapi.BucketMount) bool { return m.Mode == domain.ModeMountCached }) {
		h.caching.Store(true)
	}
	return j
}

// bucketSlots are all the nodes, or those that a job has borrowed.
func (e *execution) bucketSlots() []sched.Slot {
	if len(e.job.Slots) > 0 {
		return e.job.Slots
	}
	return e.everywhere()
}

// preparation brings a job's buckets to every node, and runs its setup there.
func (e *execution) preparation() (result agentapi.Event) {
	if e.job.Buckets != nil {
		if result = e.stage(agentapi.StageFetch, e.bucketSlots()); result.Status != domain.JobSucceeded {
			return result
		}
	}
	if e.job.Setup != "" {
		result = e.stage(agentapi.StageSetup, e.everywhere())
	}
	return result
}

// flush has every node save the job's checkpoints and empty the caches of its mounts, however the job has ended.
// A job whose files have not reached their bucket has not succeeded.
func (e *execution) flush(result agentapi.Event) agentapi.Event {
	j, slots := e.job, e.bucketSlots()
	if j.Buckets == nil || result.Cause == domain.CauseSuperseded {
		return result
	}
	ctx, giveUp := context.WithCancel(e.life)
	defer giveUp()
	stopped, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(j.cancelled, func() {
		time.AfterFunc(cancelledFlush, stop)
		time.AfterFunc(cancelledFlush+hurryWait, giveUp)
	})()
	exits := make([]exit, len(slots))
	var nodes sync.WaitGroup
	for rank, slot := range slots {
		nodes.Go(func() {
			exits[rank] = script{
				spec: e.rankSpec(j.Job, agentapi.StageFlush, slots, rank), runner: e.runner(slot.Node), stopped: stopped,
				output: func(int) func([]byte) bool {
					return e.log.Stream(e.prefix(j.Job, agentapi.StageFlush, slot.Node, rank, 0)).Add
				},
				persist: func(since time.Time, _ error) bool {
					return result.Status == domain.JobSucceeded && j.interruption() == nil || time.Since(since) < hurryWait
				},
			}.run(ctx)
		})
	}
	nodes.Wait()
	for rank, x := range exits {
		node := slots[rank].Node
		if x.cause != "" {
			e.befell(node, x.cause, j)
		}
		if result.Status == domain.JobSucceeded && (x.err != nil || x.code != 0) {
			if outside, ended := e.endedFromOutside(); ended {
				return outside
			}
			return agentapi.Event{Status: domain.JobFailed, ExitCode: new(1), Reason: fmt.Sprintf("%s could not upload what was written to a mounted bucket", nodeName(node))}
		}
	}
	return result
}
