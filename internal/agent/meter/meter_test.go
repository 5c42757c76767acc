package meter

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o700))
}

func TestOnlyDescendantsAreCounted(t *testing.T) {
	for _, listed := range []bool{true, false} {
		start, pages := time.Now(), gigabyte/os.Getpagesize()
		m := &Meter{proc: t.TempDir(), pid: 10, at: start}
		process := func(pid, parent, own, reaped int, children string) {
			dir := fmt.Sprintf("%s/%d", m.proc, pid)
			write(t, dir+"/stat", fmt.Sprintf("%d (a) b 1) S %d 0 0 0 0 0 0 0 0 0 %d 0 0 %d 20", pid, parent, own*100, reaped*100))
			write(t, dir+"/statm", fmt.Sprintf("0 %d %d", 3*pages, pages))
			if listed {
				write(t, fmt.Sprintf("%s/task/%d/children", dir, pid), children)
			}
		}
		after := func(seconds time.Duration) domain.Reading { return *m.readProcesses(start.Add(seconds * time.Second)) }
		process(10, 1, 500, 0, "11")
		process(11, 10, 5, 0, "12 ")
		process(12, 11, 15, 0, "")
		process(20, 1, 900, 0, "")
		require.Equal(t, domain.Reading{CPUs: 2, MemoryGB: 5}, after(10))

		require.NoError(t, os.RemoveAll(m.proc+"/12"))
		process(11, 10, 5, 25, "")
		require.Equal(t, domain.Reading{CPUs: 1, MemoryGB: 3}, after(20), "a child that was reaped counts once")
		process(11, 10, 5, 0, "")
		require.Equal(t, float32(1), after(30).CPUs, "time that is lost")
		process(11, 10, 10, 0, "")
		m.cgroup = t.TempDir()
		write(t, m.cgroup+"/memory.stat", fmt.Sprintf("anon %d\nfile %d\nshmem %d\n", gigabyte, 9*gigabyte, gigabyte/2))
		require.Equal(t, domain.Reading{CPUs: 0.5, MemoryGB: 1.5}, after(40))
	}
}

func TestOnlyTheNodesOwnGPUsAreCounted(t *testing.T) {
	const nvidia = "0, GPU-aa, 100, 9999, 81920\n1, GPU-bb, 80, 1024, 81920\n2, GPU-cc, 20, 2048, 81920\n3, GPU-dd, [N/A], 5, 81920"
	both := &domain.GPUReading{Percent: 50, MemoryGB: 3, TotalGB: 160}
	for _, c := range []struct {
		tool, said, rocr string
		ids              []string
		want             *domain.GPUReading
	}{
		{"nvidia-smi", nvidia, "", []string{"1", "2"}, both},
		{"nvidia-smi", nvidia, "", []string{"GPU-bb", "GPU-c"}, both},
		{"nvidia-smi", nvidia, "", []string{"3"}, nil},
		{"nvidia-smi", "NVIDIA-SMI has failed", "", []string{"0"}, nil},
		{"amd-smi", `a warning
{"gpu_data": [{"gpu": 0, "usage": "N/A"}, {"gpu": 5, "usage": {"gfx_activity": {"value": 41, "unit": "%"}},
"mem_usage": {"used_vram": {"value": 512, "unit": "MB"}, "total_vram": {"value": 196608, "unit": "MB"}}}]}`, "5", []string{"0"}, &domain.GPUReading{Percent: 41, MemoryGB: 0.5, TotalGB: 192}},
		{"amd-smi", `[{"gpu": 0, "usage": {"gfx_activity": 7}, "mem_usage": {"used_vram": "N/A"}}]`, "", []string{"0"}, &domain.GPUReading{Percent: 7}},
		{"rocm-smi", `{"card1": {"GPU use (%)": "37", "VRAM Total Memory (B)": "17179869184", "VRAM Total Used Memory (B)": "1073741824"}, "system": {}}`,
			"", []string{"1"}, &domain.GPUReading{Percent: 37, MemoryGB: 1, TotalGB: 16}},
	} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, c.tool), "#!/bin/sh\necho '"+c.said+"'\nexit 15\n")
		t.Setenv("PATH", dir)
		t.Setenv("ROCR_VISIBLE_DEVICES", c.rocr)
		require.Equal(t, c.want, New("").askTools(t.Context(), c.ids), "%s %v", c.tool, c.ids)
	}
}
