package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	loopback = "127.0.0.1"
	// A head that dies breaks its stream, which prompts a look; this is for the workers.
	observeEvery = 3 * time.Second
	glanceEvery  = 2 * time.Millisecond
)

// A cluster's folder holds node0, node1, …, the homes of its nodes, and under
// agents the records of each allocation's agents.
func (m *Machine) clusterDir(name, id string) string { return filepath.Join(m.dir, name+"-"+id[:8]) }

func (m *Machine) home(a domain.Allocation, rank int) string {
	return filepath.Join(m.clusterDir(a.ClusterName, a.ClusterID), nodeName(rank))
}

func (m *Machine) stateDir(a domain.Allocation, rank int) string {
	return filepath.Join(m.clusterDir(a.ClusterName, a.ClusterID), "agents", a.ID[:8], nodeName(rank))
}

func nodeName(rank int) string { return "node" + strconv.Itoa(rank) }

// Create implements [infra.Site].
func (m *Machine) Create(ctx context.Context, order infra.Order) (domain.Observation, error) {
	a := order.Allocation
	gpus, err := m.claim(ctx, a)
	if err != nil {
		return domain.Observation{}, err
	}
	progress.Command(ctx, m.agent, "serve")
	nodes, each := make([]domain.Node, a.Placement.Nodes), int(a.Placement.GPUs)
	var starts errgroup.Group
	for rank := range nodes {
		starts.Go(func() error {
			contact, err := m.start(order, rank)
			nodes[rank] = domain.Node{Name: nodeName(rank), IP: loopback, Addr: contact.Addr, GPUs: gpus[rank*each:][:each], Machine: m.name}
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return domain.Observation{}, domain.Errorf(domain.ErrInternal, "%v", err)
	}
	return domain.Observation{State: domain.AllocationRunning, Nodes: nodes}, nil
}

// Observe implements [infra.Site]. An agent holds a lock for as long as it lives.
func (m *Machine) Observe(_ context.Context, allocations []domain.Allocation) ([]domain.Observation, error) {
	seen := make([]domain.Observation, len(allocations))
	for i, a := range allocations {
		if seen[i] = a.Observation; m.elsewhere(a) != nil {
			continue
		}
		for rank := range a.Nodes {
			alive, err := statedir.Alive(m.stateDir(a, rank))
			if err != nil {
				return nil, err
			}
			if !alive {
				seen[i].State, seen[i].Reason = domain.AllocationEnded, fmt.Sprintf("the agent on %s is gone", nodeName(rank))
				break
			}
		}
	}
	return seen, nil
}

// Await implements [infra.Site].
func (m *Machine) Await(ctx context.Context, _ []domain.Allocation) {
	waits.Sleep(ctx, observeEvery)
}

// Dial implements [infra.Site].
func (m *Machine) Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error) {
	if err := m.elsewhere(a); err != nil {
		return nil, err
	}
	// A dead agent's port may be someone else's by now.
	if alive, err := statedir.Alive(m.stateDir(a, rank)); !alive {
		return nil, errors.Join(errors.New("it is not running"), err)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", a.Nodes[rank].Addr)
}

// Release implements [infra.Site]. A task's processes die with their agent.
func (m *Machine) Release(ctx context.Context, a domain.Allocation) error {
	if err := m.elsewhere(a); err != nil {
		return err
	}
	for rank := range a.Placement.Nodes {
		if err := kill(ctx, m.stateDir(a, rank)); err != nil {
			return fmt.Errorf("end the agent on %s: %w", nodeName(rank), err)
		}
	}
	return m.unclaim(a)
}

// kill ends the agent that holds a state directory, if one does.
func kill(ctx context.Context, stateDir string) error {
	for killed := false; ; {
		contact, err := statedir.ReadContact(stateDir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// While the lock is held, the recorded process id cannot have been reused.
		if alive, err := statedir.Alive(stateDir); !alive {
			return err
		}
		if contact.PID > 0 && !killed {
			if err := syscall.Kill(contact.PID, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
				return err
			}
			killed = true
		}
		if !waits.Sleep(ctx, glanceEvery) {
			return ctx.Err()
		}
	}
}

// Remains implements [infra.Site].
func (m *Machine) Remains(_ context.Context, a domain.Allocation) (agentapi.Records, error) {
	return statedir.Records(m.stateDir(a, 0)), nil
}

// Clear implements [infra.Site].
func (m *Machine) Clear(_ context.Context, c domain.Cluster, how domain.Release) error {
	dir := m.clusterDir(c.Name, c.ID)
	if how == domain.ReleaseDown {
		return filesync.RemoveAll(dir)
	}
	return os.RemoveAll(filepath.Join(dir, "agents"))
}
