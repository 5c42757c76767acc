package head

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/journal"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// slowNode stands in for processes, which cannot run on a fake clock. Every script takes ten minutes.
type slowNode struct{ stopped chan struct{} }

func (slowNode) StartRank(context.Context, agentapi.RankSpec) (int, error) { return 1, nil }

func (n slowNode) PullRank(context.Context, agentapi.RankPull, []byte) (agentapi.RankOutput, error) {
	select {
	case <-time.After(10 * time.Minute):
		return agentapi.RankOutput{ExitCode: new(0)}, nil
	case <-n.stopped:
		return agentapi.RankOutput{ExitCode: new(agentapi.ExitKilled)}, nil
	}
}

func (n slowNode) StopRank(context.Context, agentapi.RankID) error {
	close(n.stopped)
	return nil
}

func (n slowNode) WarnRank(_ context.Context, w agentapi.RankWarning) error {
	time.AfterFunc(w.Grace, func() { close(n.stopped) })
	return nil
}

func (slowNode) AwaitFate(ctx context.Context) (domain.EndCause, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func newHead(t *testing.T) *Head {
	dir := t.TempDir()
	j, err := journal.Create(dir)
	require.NoError(t, err)
	t.Cleanup(func() { j.Close() })
	h := New(agentapi.Config{StateDir: dir}, j, slowNode{make(chan struct{})}, make(lobby), nil)
	t.Cleanup(func() { h.Shutdown("", "the test is over") })
	return h
}

// lobby reports the visits that a test sends it.
type lobby chan agentapi.Visits

func (l lobby) WatchVisits(ctx context.Context, _ agentapi.VisitWatch) (agentapi.Visits, error) {
	select {
	case visits := <-l:
		return visits, nil
	case <-ctx.Done():
		return agentapi.Visits{}, ctx.Err()
	}
}

// visitFor has a user connected for a while, unless the cluster ends first.
func visitFor(d time.Duration) func(*testing.T, *Head) {
	return func(_ *testing.T, h *Head) {
		h.lobby.(lobby) <- agentapi.Visits{Open: 1}
		select {
		case <-time.After(d):
			h.lobby.(lobby) <- agentapi.Visits{Ended: 1}
		case <-h.Done():
		}
	}
}

func events(t *testing.T, h *Head) []agentapi.Event {
	changes, err := h.journal.Poll(t.Context(), agentapi.Cursor{}, 0)
	require.NoError(t, err)
	return changes.Events
}

func TestAutostop(t *testing.T) {
	after := func(minutes int, waitFor domain.WaitFor) *domain.Autostop {
		return &domain.Autostop{Enabled: true, IdleMinutes: minutes, WaitFor: waitFor}
	}
	for name, test := range map[string]struct {
		setting *domain.Autostop
		later   func(*testing.T, *Head) // 12 minutes in: 2 after the job has ended
		minutes time.Duration
		status  domain.JobStatus
	}{
		"at once":       {setting: after(0, ""), minutes: 10, status: domain.JobSucceeded},
		"after the job": {setting: after(5, domain.WaitForJobs), minutes: 15, status: domain.JobSucceeded},
		"not waiting":   {setting: after(5, domain.WaitForNone), minutes: 5, status: domain.JobCancelled},
		"set again": {after(5, ""), func(t *testing.T, h *Head) {
			require.NoError(t, h.Submit(agentapi.Submission{Autostop: after(5, "")}))
		}, 17, domain.JobSucceeded},
		"off for a while": {after(5, ""), func(t *testing.T, h *Head) {
			require.NoError(t, h.Submit(agentapi.Submission{Autostop: &domain.Autostop{}}))
			time.Sleep(time.Hour)
			require.NoError(t, h.Submit(agentapi.Submission{Autostop: after(1, "")}))
		}, 73, domain.JobSucceeded},
		"an SSH session":        {after(5, ""), visitFor(time.Hour), 77, domain.JobSucceeded},
		"SSH is not waited for": {after(5, domain.WaitForJobs), visitFor(time.Hour), 15, domain.JobSucceeded},
		"SSH restarts no clock": {after(5, domain.WaitForJobs), visitFor(time.Minute), 15, domain.JobSucceeded},
		"a long sync": {after(5, ""), func(t *testing.T, h *Head) {
			release, err := h.Hold()
			require.NoError(t, err)
			time.Sleep(time.Hour)
			release()
		}, 77, domain.JobSucceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, start := newHead(t), time.Now()
				require.NoError(t, h.Join([]agentapi.Node{{CPUs: 1}}))
				first := agentapi.Submission{Job: &agentapi.Job{ID: 1, NumNodes: 1, Run: "work"}, Autostop: test.setting}
				require.NoError(t, h.Submit(first))
				if test.later != nil {
					time.Sleep(12 * time.Minute)
					test.later(t, h)
				}
				<-h.Done()
				require.Equal(t, test.minutes*time.Minute, time.Since(start))
				all := events(t, h)
				require.Len(t, all, 4)
				require.Equal(t, test.status, all[2].Status)
				require.Equal(t, agentapi.EventReleased, all[3].Kind)

				require.NoError(t, h.Submit(first))
				err := h.Submit(agentapi.Submission{Job: &agentapi.Job{ID: 2, NumNodes: 1}})
				require.Equal(t, domain.ErrNotUp, domain.KindOf(err))
			})
		})
	}
}

func TestJobsWaitForJoinAndForEarlierSetups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, start := newHead(t), time.Now()
		for _, j := range []agentapi.Job{
			{ID: 1, NumNodes: 1, Setup: "install", Run: "work"}, {ID: 2, NumNodes: 2, Run: "too big"}, {ID: 3, NumNodes: 1, Run: "work"},
		} {
			require.NoError(t, h.Submit(agentapi.Submission{Job: &j}))
		}
		time.Sleep(time.Minute)
		require.NoError(t, h.Join([]agentapi.Node{{CPUs: 1}}))
		require.Equal(t, domain.ErrInvalid, domain.KindOf(h.Join([]agentapi.Node{{CPUs: 2}})))
		time.Sleep(time.Hour)

		type step struct {
			minute, job int
			status      domain.JobStatus
		}
		var steps []step
		for _, e := range events(t, h)[3:] {
			steps = append(steps, step{int(e.Time.Sub(start).Minutes()), e.Job, e.Status})
		}
		require.ElementsMatch(t, []step{
			{1, 2, domain.JobFailedDriver}, {1, 1, domain.JobSettingUp},
			{11, 1, domain.JobRunning}, {11, 3, domain.JobRunning},
			{21, 1, domain.JobSucceeded}, {21, 3, domain.JobSucceeded},
		}, steps)
	})
}
