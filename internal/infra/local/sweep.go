package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
)

var _ infra.Sweeper = (*Machine)(nil)

// clusterFolder takes apart what [Machine.clusterDir] puts together.
var clusterFolder = regexp.MustCompile(`^(.+)-([0-9a-f]{8})$`)

// Sweep implements [infra.Sweeper].
func (m *Machine) Sweep(ctx context.Context, census infra.Census, removed func(string)) error {
	folders, err := os.ReadDir(m.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, folder := range folders {
		parts := clusterFolder.FindStringSubmatch(folder.Name())
		if parts == nil || !folder.IsDir() {
			continue
		}
		err = errors.Join(err, m.sweepCluster(ctx, census, parts[1], parts[2], removed))
	}
	return errors.Join(err, m.sweepClaims(ctx, census, removed))
}

// sweepCluster ends the agents of a cluster's released allocations and, if it is terminated, deletes its folder.
func (m *Machine) sweepCluster(ctx context.Context, census infra.Census, name, id string, removed func(string)) error {
	over, err := census.TerminatedCluster(ctx, name, id) // first, so that all of its allocations are then released
	if err != nil {
		return err
	}
	dir := filepath.Join(m.clusterDir(name, id), "agents")
	allocations, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, folder := range allocations {
		a, err := census.ReleasedAllocation(ctx, name, folder.Name())
		if err != nil {
			return err
		}
		for rank := 0; a != nil && rank < a.Placement.Nodes; rank++ {
			alive, err := statedir.Alive(m.stateDir(*a, rank))
			if alive {
				if err = kill(ctx, m.stateDir(*a, rank)); err == nil {
					removed(fmt.Sprintf("the agent on %s of cluster %s", nodeName(rank), name))
				}
			}
			if err != nil {
				return fmt.Errorf("end an agent of %s: %w", name, err)
			}
		}
	}
	if over == nil {
		return nil
	}
	if err = m.Clear(ctx, *over, domain.ReleaseDown); err == nil {
		removed("the folder of cluster " + name)
	}
	return err
}

func (m *Machine) sweepClaims(ctx context.Context, census infra.Census, removed func(string)) error {
	var holders []string
	if err := m.editClaims(func(held claims) bool {
		holders = slices.Collect(maps.Keys(held))
		return false
	}); err != nil {
		return err
	}
	for _, id := range holders {
		a, err := census.ReleasedAllocation(ctx, "", id)
		if a != nil {
			if err = m.Release(ctx, *a); err == nil {
				removed("the claim of cluster " + a.ClusterName + " on GPUs")
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
