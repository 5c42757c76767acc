package local

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

func TestAClusterOnAnotherWorkersMachineIsNotDead(t *testing.T) {
	dir := t.TempDir()
	m := New(dir, "", config.Local{Dir: dir})
	m.AmongOthers("here")
	on := func(machine string) domain.Allocation {
		return domain.Allocation{ID: uuid.NewString(), ClusterID: uuid.NewString(), ClusterName: "dev", Observation: domain.Observation{
			State: domain.AllocationRunning, Nodes: []domain.Node{{Machine: machine}},
		}}
	}
	seen, err := m.Observe(t.Context(), []domain.Allocation{on("here"), on("there")})
	require.NoError(t, err)
	require.Equal(t, domain.AllocationEnded, seen[0].State, "its agent is not running")
	require.Equal(t, domain.AllocationRunning, seen[1].State)
	require.ErrorContains(t, m.Release(t.Context(), on("there")), "it is on there, and the active worker is on here")
}
