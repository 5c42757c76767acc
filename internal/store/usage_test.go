package store

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func (s *stage) holdings() []domain.Holding {
	return must(s.Holdings(s.ctx, HoldingFilter{Since: time.Now().Add(-day), Until: time.Now().Add(day)}))
}

func TestHoldingsOutliveTheirClusters(t *testing.T) {
	s := newStage(t)
	job := s.run(s.launch("dev"))
	s.exit(job, 0)
	s.vacate(job.ClusterID, domain.ClusterTerminated)
	id := s.letIn(s.submit(domain.ManagedJob{Name: "train"}))
	s.run(s.attempt(id, 0))
	s.conclude(id, 0, domain.TaskSucceeded)
	queued := must(s.Allocate(s.ctx, s.launch("waits"), domain.Placement{Nodes: 1}))
	s.ok(s.Observe(s.ctx, queued.ID, domain.Observation{State: domain.AllocationQueued}))

	before := s.holdings()
	require.Len(t, before, 2)
	dev := slices.IndexFunc(before, func(h domain.Holding) bool { return h.ClusterID == job.ClusterID })
	train := before[1-dev].ClusterID
	filtersHold := func() {
		for _, c := range []struct {
			HoldingFilter
			want []domain.Holding
		}{
			{HoldingFilter{}, before},
			{HoldingFilter{NoJobs: true}, before[dev : dev+1]},
			{HoldingFilter{Names: []string{"dev", "none"}}, before[dev : dev+1]},
			{HoldingFilter{Names: []string{"dev"}, IDs: []string{train}}, before},
			{HoldingFilter{IDs: []string{train}, NoJobs: true}, nil},
		} {
			c.Since, c.Until = time.Now().Add(-day), time.Now().Add(day)
			require.ElementsMatch(t, c.want, must(s.Holdings(s.ctx, c.HoldingFilter)), "%+v", c.HoldingFilter)
		}
	}
	filtersHold()
	counts, _ := s.expire(1000*day, defaultAges)
	require.Equal(t, 1, counts["clusters"])
	before[dev].ExpiredName = "dev"
	filtersHold()
	labels := must(s.ClusterLabels(s.ctx, []string{job.ClusterID, train}))
	require.Len(t, labels, 1)
	require.Equal(t, id, labels[0].JobID)
	require.Empty(t, must(s.Holdings(s.ctx, HoldingFilter{Since: time.Now().Add(time.Hour), Until: time.Now().Add(day)})))
}

func TestTheJournalTimesWhatRanWhileTheServerWasAway(t *testing.T) {
	s := newStage(t)
	a := must(s.Allocate(s.ctx, s.launch("night"), domain.Placement{Nodes: 1}))
	ago := func(hours time.Duration) time.Time { return time.Unix(a.CreatedAt.Unix(), 0).Add(-hours * time.Hour) }
	s.sql(`UPDATE allocations SET created_at = 1`)
	s.ok(s.Observe(s.ctx, a.ID, domain.Observation{State: domain.AllocationEnded}))
	require.Empty(t, s.holdings())
	s.ok(s.Collect(s.ctx, must(s.Allocation(s.ctx, a.ID)), Harvest{
		To: 1, Changes: []domain.JobChange{{Job: 1, Time: ago(8), Status: domain.JobPending}}, SelfRelease: domain.ReleaseDown, ReleasedAt: ago(5),
	}))
	s.ok(s.Released(s.ctx, a.ID, domain.JobCancelled, ""))
	held := s.holdings()[0]
	require.Equal(t, []time.Time{ago(8), ago(5)}, []time.Time{held.Start, held.End})
}

func TestSamplesAreBoundedAndExpire(t *testing.T) {
	s := newStage(t)
	a := must(s.Allocate(s.ctx, s.launch("dev"), domain.Placement{Nodes: 1}))
	const answers = 36 // three hours
	for n := int64(1); n <= answers; n++ {
		one := []domain.Sample{{Number: n, Time: a.CreatedAt.Unix() - (answers-n)*coarseStep}}
		answer := Sampled{a.ID, domain.Samples{Fine: one, Coarse: one}}
		s.ok(s.AddSamples(s.ctx, []Sampled{answer, answer}))
	}
	require.EqualValues(t, answers, must(s.LastSample(s.ctx, a.ID)))
	for _, c := range []struct {
		later        time.Duration
		fine, coarse int
	}{{0, 13, answers}, {2 * day, 0, answers}, {8 * day, 0, 0}} {
		s.expire(c.later, defaultAges)
		kept := must(s.Samples(s.ctx, a.ClusterID, time.Unix(1, 0)))
		require.Equal(t, []int{c.fine, c.coarse}, []int{len(kept.Fine), len(kept.Coarse)})
	}
}
