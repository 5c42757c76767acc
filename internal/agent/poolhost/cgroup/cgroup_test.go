package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLocate(t *testing.T) {
	const (
		hybrid = "33 32 0:30 /box /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n" +
			"34 32 0:31 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n42 32 0:39 / /cg/unified rw - cgroup2 cgroup2 rw\n"
		unified = "25 1 0:22 / /cg rw - cgroup2 cgroup2 rw,nsdelegate\n"
	)
	require.Equal(t, Place{CPU: {"/cg/cpu,cpuacct/a", "/cg/cpu,cpuacct", false}, Memory: {"/cg/unified/u", "/cg/unified", true}},
		locate("3:cpu,cpuacct:/box/a\n2:cpuset:/b\n0::/u\n", hybrid))
	require.Empty(t, locate("3:cpu,cpuacct:/other\n2:memory:/\n0::/\n", hybrid))
	require.Equal(t, []string{"/cg/a:b"}, locate("0::/a:b\n", unified).Dirs())
	require.Empty(t, locate("0::/../outside\n", unified))
}

// Plain files stand in for cgroup v2.
func TestV2(t *testing.T) {
	root := t.TempDir()
	for path, text := range map[string]string{
		"memory.max": "4096", "ann/memory.max": "8192", "ann/login/memory.max": "max", "ann/cpu.max": "150000 100000", "ann/login/cpu.max": "max 100000",
		"ann/cgroup.subtree_control": "cpu memory", "ann/cgroup.procs": "", "ann/login/cgroup.procs": "",
		"user.slice/cgroup.subtree_control": "cpu memory", "user.slice/cgroup.procs": "", "user.slice/session.scope/cgroup.procs": "",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o644))
	}
	in := func(group string) Place { return locate("0::"+group, "1 1 0:1 / "+root+" rw - cgroup2 none rw") }
	require.Equal(t, []float64{1.5, 4096}, []float64{in("/ann/login").Ceiling(CPU), in("/ann/login").Ceiling(Memory)})
	require.True(t, math.IsInf(in("/user.slice").Ceiling(CPU), 1))
	require.Empty(t, in("/user.slice/session.scope").Plan("node"))

	made, err := in("/ann/login").Plan("node").Make(Limits{CPUs: 0.5, Memory: 1024})
	require.NoError(t, err)
	require.NoError(t, made.Add(42))
	require.Equal(t, filepath.Join(root, "ann/node/memory.events"), made.MemoryEvents())
	for name, want := range map[string][]string{"cpu.max": {"50000", "100000"}, "memory.max": {"1024"}, "memory.swap.max": {"0"}, "cgroup.procs": {"42"}} {
		require.Equal(t, want, made[CPU].read(name))
	}
}
