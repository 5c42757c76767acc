package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/task"
)

// A wedged driver makes nvidia-smi hang.
const nvidiaTimeout = 20 * time.Second

func (m *Machine) cpus() float64 { return cmp.Or(m.settings.CPUs, float64(runtime.NumCPU())) }

func (m *Machine) memoryGB() float64 {
	return cmp.Or(m.settings.MemoryGB, math.Round(float64(physicalMemory())/(1<<30)))
}

// device is one GPU.
type device struct{ index, model string }

// devices lists the machine's GPUs, from the last look unless told to look afresh.
func (m *Machine) devices(ctx context.Context, afresh bool) ([]device, error) {
	m.mu.Lock()
	known := m.gpus
	m.mu.Unlock()
	if known != nil && !afresh {
		return known, nil
	}
	found, err := askNvidia(ctx)
	if err == nil {
		m.mu.Lock()
		m.gpus = found
		m.mu.Unlock()
	}
	return found, err
}

func askNvidia(ctx context.Context) ([]device, error) {
	ctx, cancel := context.WithTimeout(ctx, nvidiaTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		said, _, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
		return nil, fmt.Errorf("nvidia-smi failed: %s", cmp.Or(said, err.Error()))
	}
	var found []device
	for line := range strings.Lines(string(out)) {
		if index, model, ok := strings.Cut(line, ","); ok {
			found = append(found, device{strings.TrimSpace(index), strings.TrimSpace(model)})
		}
	}
	return found, nil
}

// stock is the GPUs that go by one name.
type stock struct {
	name, model string
	count       int
}

func (s stock) matches(want task.Accelerator) bool { return gpu.Matches(want, s.model) }

func tally(gpus []device) []stock {
	var stocks []stock
	for _, d := range gpus {
		name := gpu.Name(d.model)
		if i := slices.IndexFunc(stocks, func(s stock) bool { return s.name == name }); i >= 0 {
			stocks[i].count++
		} else {
			stocks = append(stocks, stock{name, d.model, 1})
		}
	}
	return stocks
}

func (m *Machine) describe(gpus []device) string {
	var names []string
	for _, s := range tally(gpus) {
		names = append(names, fmt.Sprintf("%s:%d", s.name, s.count))
	}
	return fmt.Sprintf("%s CPUs, %s GB and %s", domain.Number(m.cpus()), domain.Number(m.memoryGB()), cmp.Or(strings.Join(names, ", "), "no GPU"))
}
