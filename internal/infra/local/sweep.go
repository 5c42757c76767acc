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
		c, failure := census.TerminatedCluster(ctx, parts[1], parts[2])
		if c != nil {
			if failure = m.sweepCluster(ctx, *c); failure == nil {
				removed("the agents and the folder of cluster " + c.Name)
			}
		}
		err = errors.Join(err, failure)
	}
	return errors.Join(err, m.sweepClaims(ctx, census, removed))
}

func (m *Machine) sweepCluster(ctx context.Context, c domain.Cluster) error {
	dir := m.clusterDir(c.Name, c.ID)
	agents, err := fs.Glob(os.DirFS(dir), "agents/*/node*")
	if err != nil {
		return err
	}
	for _, state := range agents {
		if err := kill(ctx, filepath.Join(dir, state)); err != nil {
			return fmt.Errorf("end an agent of %s: %w", c.Name, err)
		}
	}
	return m.Clear(ctx, c, domain.ReleaseDown)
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
