package slurmjob

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

func TestEnvironments(t *testing.T) {
	batch := strings.Fields("PATH=/host SLURM_JOB_ID=7 SLURM_CPUS_PER_TASK=4 SLURM_LABELIO=1 SLURM_JOB_GPUS=0")
	require.Equal(t, strings.Fields("PATH=/host SLURM_JOB_ID=7 SLURM_JOB_GPUS=0"), stepEnvironment(batch))

	step := strings.Fields("PATH=/image SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=2 SLURM_NODEID=1 SLURM_STEP_GPUS=3")
	require.Equal(t, strings.Fields("PATH=/image SLURM_JOB_ID=7 SLURM_CPUS_PER_TASK=4 SLURM_LABELIO=1 SLURM_JOB_GPUS=0 SLURM_NODEID=1 SLURM_JOB_GPUS=3"),
		taskEnvironment(step, slurmVariables(batch)))
}

func TestDeviceIDs(t *testing.T) {
	require.Equal(t, []string{"2", "MIG-a"}, deviceIDs("2,MIG-a,5", 2))
	require.Equal(t, []string{"0", "1"}, deviceIDs("", 2))
	require.Empty(t, deviceIDs("0", 0))
}

func TestReportsAmidNoise(t *testing.T) {
	const output = "prolog\n" + `12aloft-report {"Rank":1,"GPU":"3"}
aloft-report {"Rank":1,"Ready":{"addr":"b:1"}}
aloft-report {"Rank":0,"Ready":{"addr":"a:1"}}
aloft-report {"Rank":1,"Done":true}
`
	reports := make(chan report, 4)
	var noise strings.Builder
	readReports(strings.NewReader(output), reports, &noise)
	close(reports)
	require.Equal(t, "prolog\n", noise.String())
	s := &step{reports: reports}
	nodes, err := s.gather(2)
	require.NoError(t, err)
	require.Equal(t, []domain.Node{{Addr: "a:1"}, {Addr: "b:1", GPUs: []string{"3"}}}, nodes)
	require.Error(t, s.awaitHead(), "only the head ends a cluster in good order")
}

func TestPlanOpensOnlyWithItsSeedAndInItsFolder(t *testing.T) {
	dir, seed := jobdir.Dir("/a"), bytes.Repeat([]byte{1}, agentapi.SeedSize)
	plan := jobdir.Plan{Nodes: 2, Submission: agentapi.Submission{Job: &agentapi.Job{Run: "echo hunter2"}}}
	sealed, err := dir.Seal(plan, seed)
	require.NoError(t, err)
	require.NotContains(t, string(sealed), "hunter2")
	opened, err := dir.Open(sealed, seed)
	require.NoError(t, err)
	require.Equal(t, plan, opened)
	_, err = dir.Open(sealed, make([]byte, agentapi.SeedSize))
	require.Error(t, err)
	_, err = jobdir.Dir("/b").Open(sealed, seed)
	require.Error(t, err)
}
