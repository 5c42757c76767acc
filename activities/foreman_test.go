package activities

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/workerpool"
)

func TestAJobWaitsForALargerWorkerOnlyIfOneMayCome(t *testing.T) {
	small, large := domain.Placement{Kind: "local", Nodes: 1, CPUs: 1}, domain.Placement{Kind: "local", Nodes: 1, CPUs: 2}
	state := workerpool.State{
		Pool: domain.WorkerPool{Shapes: []domain.Placement{small, large}, Scaling: domain.Scaling{Min: 1, Max: 2, Threshold: 1, Up: time.Hour}},
		Workers: []domain.Worker{{
			State: domain.WorkerReady, Cluster: domain.Cluster{Placement: &small, Allocation: &domain.Allocation{Observation: domain.Observation{State: domain.AllocationRunning}}},
		}},
	}
	job := standing{spec: &store.Spec{Task: task.Task{NumNodes: 1, Candidates: []task.Resources{{CPUs: task.Amount{Value: 2}}}}}}

	state.Waiting = 1
	require.ErrorContains(t, neverFits(state, job), "can never fit")
	state.Waiting = 2
	require.NoError(t, neverFits(state, job))
}
