//go:build sites

package kube_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/manual"
)

func TestTheREADMEOnKubernetes(t *testing.T) {
	l := soleLab(t) // others count the free GPUs
	l.Write("task.yaml", "resources: {cpus: 0.05, memory: 0.1}\nrun: echo I have $SKYPILOT_NUM_GPUS_PER_NODE GPUs\n")
	require.Contains(t, l.RunLines(manual.Kubernetes.Commands(t)...), "I have 2 GPUs")
}
