package local

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/infra"
)

// claims maps an allocation to the indices of its GPUs. It is kept in a file, since
// the agents that use them outlive the server.
type claims map[string][]string

func (c claims) taken() []string { return slices.Concat(slices.Collect(maps.Values(c))...) }

func (m *Machine) claimsFile() string { return filepath.Join(m.dir, "gpus.json") }

// editClaims lets edit see the claims, and stores them if it says that it changed them.
func (m *Machine) editClaims(edit func(claims) bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := claims{}
	data, err := os.ReadFile(m.claimsFile())
	if err == nil {
		err = json.Unmarshal(data, &held)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !edit(held) {
		return nil
	}
	if data, err = json.Marshal(held); err != nil {
		return err
	}
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return err
	}
	return durable.WriteFile(m.claimsFile(), data)
}

// claim returns the indices of an allocation's GPUs, all of them or none.
func (m *Machine) claim(ctx context.Context, a domain.Allocation) (mine []string, err error) {
	need := a.Placement.Nodes * int(a.Placement.GPUs)
	if need == 0 {
		return nil, nil
	}
	gpus, err := m.devices(ctx, false)
	if err != nil {
		return nil, domain.Errorf(domain.ErrUnavailable, "%v", err)
	}
	err = m.editClaims(func(held claims) bool {
		if mine = held[a.ID]; mine != nil {
			return false
		}
		taken := held.taken()
		for _, d := range gpus {
			if len(mine) < need && gpu.Name(d.Model) == a.Placement.GPU && !slices.Contains(taken, d.Index) {
				mine = append(mine, d.Index)
			}
		}
		held[a.ID] = mine
		return len(mine) == need
	})
	if err == nil && len(mine) < need {
		err = domain.Errorf(domain.ErrUnavailable, "it needs %d %s and %d are free; other local clusters hold the rest", need, a.Placement.GPU, len(mine))
	}
	return mine, err
}

func (m *Machine) unclaim(a domain.Allocation) error {
	return m.editClaims(func(held claims) bool {
		_, had := held[a.ID]
		delete(held, a.ID)
		return had
	})
}

// Survey implements [infra.Surveyor].
func (m *Machine) Survey(ctx context.Context, user domain.User, _ string) ([]domain.Capacity, error) {
	if err := m.usable(user); err != nil {
		return nil, err
	}
	gpus, err := m.devices(ctx, true)
	if err != nil {
		return nil, err
	}
	var taken []string
	err = m.editClaims(func(held claims) bool {
		taken = held.taken()
		return false
	})
	node := domain.Capacity{Node: "localhost", State: "up", CPUs: m.cpus(), MemoryGB: m.memoryGB()}
	for _, s := range infra.Tally(gpus) {
		stock := domain.GPUStock{Name: s.Name, Total: s.Count}
		for _, d := range gpus {
			if gpu.Name(d.Model) == s.Name && !slices.Contains(taken, d.Index) {
				stock.Free++
			}
		}
		node.GPUs = append(node.GPUs, stock)
	}
	return []domain.Capacity{node}, err
}
