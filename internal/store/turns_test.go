package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

// inLine submits a job, and admits whatever can be.
func (s *stage) inLine(line string, priority int) int {
	id := s.submit(domain.ManagedJob{Priority: priority})
	s.ok(s.Checked(s.ctx, id, []string{"local"}, line))
	must(s.AdmitJobs(s.ctx, noLimits))
	return id
}

// refuse has a launch try a place in vain.
func (s *stage) refuse(launch domain.Request, p domain.Placement) {
	s.ok(s.Released(s.ctx, must(s.Allocate(s.ctx, launch, p)).ID, domain.JobCancelled, ""))
	s.ok(s.Vacate(s.ctx, launch.ClusterID, domain.ClusterInit, "No nodes."))
	s.ok(s.NoteWait(s.ctx, launch.ClusterID, "No place has nodes.", true))
}

var localCPUs = domain.Placement{Kind: "local", Nodes: 1}

func TestJobsBehindOneThatFoundNoNodesStayRows(t *testing.T) {
	s := newStage(t)
	waiting := func() []int {
		must(s.AdmitJobs(s.ctx, noLimits))
		return must(all(s.read(s.ctx), itself[int], `SELECT id FROM managed_jobs WHERE state = 'WAITING' ORDER BY id`))
	}
	first := s.attempt(s.inLine("a", 0), 0)
	s.refuse(first, localCPUs)
	second, third, fourth := s.inLine("a", 0), s.inLine("a", 0), s.inLine("a", 0)
	s.inLine("b", 0)
	s.inLine("", 0)
	urgent := s.inLine("a", 1)
	require.Equal(t, []int{second, third, fourth}, waiting())

	s.run(first)
	require.Len(t, waiting(), 3, "the urgent one is still looking")
	s.cancel(urgent)
	require.Equal(t, []int{third, fourth}, waiting())
	s.run(s.attempt(second, 0))
	require.Equal(t, []int{fourth}, waiting())
	s.conclude(first.JobID, 0, domain.TaskSucceeded)
	require.Equal(t, []int{fourth}, waiting(), "though the one that found no nodes has gone")
	for _, id := range []int{second, third, fourth} {
		s.cancel(id)
	}
	s.inLine("a", 0)
	s.inLine("a", 0)
	require.Empty(t, waiting(), "the line has emptied since")
}

func TestFreedNodesAreOfferedInOrder(t *testing.T) {
	s := newStage(t)
	holder := s.inLine("", 0)
	s.run(s.attempt(holder, 0))
	wait := func(priority int, p domain.Placement) domain.Request {
		launch := s.attempt(s.inLine("", priority), 0)
		s.refuse(launch, p)
		return launch
	}
	early, late, last, urgent := wait(0, localCPUs), wait(0, localCPUs), wait(0, localCPUs), wait(5, localCPUs)
	wait(9, domain.Placement{Kind: "local", GPUs: 1})
	wait(9, domain.Placement{Kind: "slurm", Site: "hpc"})
	trying := func() (ids []int) {
		for _, j := range must(s.BusyJobs(s.ctx)) {
			if must(s.TakeTurn(s.ctx, j.ID)) {
				ids = append(ids, j.ID)
			}
		}
		return ids
	}
	s.conclude(holder, 0, domain.TaskRecovering)
	require.Empty(t, trying(), "a job that recovers has the first try")
	s.run(s.attempt(holder, 0))

	before := s.job(urgent.JobID).Revision
	s.conclude(holder, 0, domain.TaskSucceeded)
	require.Greater(t, s.job(urgent.JobID).Revision, before, "it is woken")
	s.refuse(urgent, localCPUs) // a try from before the nodes came free
	require.Equal(t, []int{urgent.JobID}, trying())
	s.refuse(urgent, localCPUs)
	require.Equal(t, []int{early.JobID}, trying())
	s.cancel(early.JobID)
	require.Equal(t, []int{late.JobID}, trying())
	s.run(late)
	require.Equal(t, []int{last.JobID}, trying())
	s.refuse(last, localCPUs)
	require.Empty(t, trying())
}
