//go:build sites

package pool_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/manual"
)

func TestTheREADMEOnAPool(t *testing.T) {
	l := newLab(t, "h1", "h2")
	const h100 = "NVIDIA H100 80GB HBM3"
	l.giveGPUs("h1", h100, h100)
	l.giveGPUs("h2", h100, h100)
	l.poolFile(manual.PoolFile.Text(t, "ada", l.user.Name, "gpu1.example.edu", "h1", "gpu2.example.edu", "h2"))
	l.Write("task.yaml", `run: echo "$(hostname) has $CUDA_VISIBLE_DEVICES"`)
	shown := l.RunLines(manual.Pool.Commands(t)...)
	require.Contains(t, shown, "h1 has 0,1")
	require.Contains(t, shown, "h2 has 0,1")
}
