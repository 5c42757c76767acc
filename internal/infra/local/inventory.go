package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
)

// A wedged driver makes nvidia-smi hang.
const nvidiaTimeout = 20 * time.Second

func (m *Machine) cpus() float64 { return cmp.Or(m.settings.CPUs, float64(runtime.NumCPU())) }

func (m *Machine) memoryGB() float64 {
	return cmp.Or(m.settings.MemoryGB, math.Round(float64(physicalMemory())/(1<<30)))
}

// devices lists the machine's GPUs, from the last look unless told to look afresh.
func (m *Machine) devices(ctx context.Context, afresh bool) ([]domain.Device, error) {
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

func askNvidia(ctx context.Context) ([]domain.Device, error) {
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
	var found []domain.Device
	for line := range strings.Lines(string(out)) {
		if index, model, ok := strings.Cut(line, ","); ok {
			found = append(found, domain.Device{Index: strings.TrimSpace(index), Model: strings.TrimSpace(model)})
		}
	}
	return found, nil
}

func (m *Machine) describe(gpus []domain.Device) string {
	var names []string
	for _, s := range infra.Tally(gpus) {
		names = append(names, fmt.Sprintf("%s:%d", s.Name, s.Count))
	}
	return fmt.Sprintf("%s CPUs, %s GB and %s", domain.Number(m.cpus()), domain.Number(m.memoryGB()), cmp.Or(strings.Join(names, ", "), "no GPU"))
}
