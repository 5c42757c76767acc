// Package meter measures what an agent's own tasks and sessions use of its node, which others may share.
package meter

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

const gigabyte = 1 << 30

// Meter measures the processes below one process. It is safe for concurrent use.
type Meter struct {
	proc   string // where the proc file system is
	pid    int
	cgroup string // the folder of the node's own memory cgroup, or ""

	asking   atomic.Bool  // a GPU tool is running
	toolTime atomic.Int64 // what those tools have taken of the CPU, which is not the tasks' doing

	mu   sync.Mutex
	at   time.Time     // of the last reading
	used time.Duration // of the CPU, until then
	cpus float64       // that reading's
}

// New returns a meter of this process's descendants. memoryEvents is as in the agent's configuration.
func New(memoryEvents string) *Meter {
	m := &Meter{proc: "/proc", pid: os.Getpid(), at: time.Now()}
	if memoryEvents != "" {
		m.cgroup = filepath.Dir(memoryEvents)
	}
	return m
}

// Measure returns the use since the last call, or nil on a system without /proc. gpus are the node's device ids.
func (m *Meter) Measure(ctx context.Context, gpus []string) (*domain.Reading, error) {
	gpu := m.readGPUs(ctx, gpus)
	r := m.readProcesses(time.Now())
	if r != nil {
		r.GPU = gpu
	}
	return r, nil
}

func (m *Meter) readProcesses(now time.Time) *domain.Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	tools := time.Duration(m.toolTime.Load())
	t, ok := measureTree(m.proc, m.pid)
	if ok && t.cpu-tools < m.used { // a process that was reaped during the walk is in neither its own count nor its parent's
		t, ok = measureTree(m.proc, m.pid)
	}
	if !ok {
		return nil
	}
	// The time of a process that nobody waits for is lost with it. Then the last rate is the best guess.
	const rounding = 10 * tick
	used := t.cpu - tools
	if elapsed := now.Sub(m.at); used >= m.used-rounding && elapsed > 0 {
		m.cpus = max(used-m.used, 0).Seconds() / elapsed.Seconds()
	}
	m.at, m.used = now, used
	if exact, ok := cgroupMemory(m.cgroup); ok {
		t.memory = exact
	}
	return &domain.Reading{CPUs: domain.Rounded(m.cpus), MemoryGB: domain.Rounded(float64(t.memory) / gigabyte)}
}

// cgroupMemory returns the bytes that a cgroup of either version holds, less its cache of files.
func cgroupMemory(dir string) (bytes int64, found bool) {
	if dir == "" {
		return 0, false
	}
	text, _ := os.ReadFile(filepath.Join(dir, "memory.stat"))
	counts := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name, count, _ := strings.Cut(strings.TrimSpace(line), " ")
		counts[name], _ = strconv.ParseInt(count, 10, 64)
	}
	if rss, ok := counts["total_rss"]; ok {
		return rss + counts["total_shmem"], true
	}
	anon, found := counts["anon"]
	return anon + counts["shmem"], found
}
