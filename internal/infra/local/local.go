// Package local runs clusters on the server's own machine. Each node is an agent
// process with a folder of its own. CPUs and memory are shared between clusters
// and not enforced; a GPU belongs to one node at a time.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/task"
)

// maxNodes keeps a slip of the hand from filling the machine with agents.
const maxNodes = 128

// Machine is the local infrastructure, and its only site.
type Machine struct {
	dir      string // holds a folder for each cluster
	agent    string // the program
	settings config.Local
	// name is this machine's, if workers on others may take over.
	name string

	mu   sync.Mutex      // guards gpus and the file of claims
	gpus []domain.Device // nil until they are looked for
}

// New returns the infrastructure that keeps its clusters in dir and starts the given agent program.
func New(dir, agent string, settings config.Local) *Machine {
	return &Machine{dir: dir, agent: agent, settings: settings}
}

// AmongOthers is for a worker that may be replaced by one on another machine, to which this one's agents would look dead.
func (m *Machine) AmongOthers(name string) { m.name = name }

// elsewhere fails for an allocation on another worker's machine.
func (m *Machine) elsewhere(a domain.Allocation) error {
	switch {
	case m.name != "" && m.settings.Dir == "":
		return errors.New("this worker does not know where local clusters are; set local.dir")
	case m.name != "" && len(a.Nodes) > 0 && cmp.Or(a.Nodes[0].Machine, m.name) != m.name:
		return fmt.Errorf("it is on %s, and the active worker is on %s; run workers only on the first, or use `aloft down --purge`", a.Nodes[0].Machine, m.name)
	}
	return nil
}

// Traits implements [infra.Provider].
func (m *Machine) Traits() infra.Traits {
	return infra.Traits{Kind: task.Local, Title: "Local", JobCPUs: 0.5,
		SSHProxy: infra.SSHProxy{Path: "/kubernetes-pod-ssh-proxy"}, // SkyPilot's client is shown it as an SSH pool
	}
}

// Site implements [infra.Provider].
func (m *Machine) Site(_, _ string) infra.Site { return m }

// Check implements [infra.Provider]. It looks for GPUs afresh.
func (m *Machine) Check(ctx context.Context, user domain.User) ([]domain.Site, error) {
	site := domain.Site{Kind: task.Local}
	if err := m.usable(user); err != nil {
		site.Detail = err.Error()
		return []domain.Site{site}, nil
	}
	gpus, err := m.devices(ctx, true)
	site.Enabled, site.Detail = true, m.describe(gpus)
	if err != nil {
		site.Detail += " (" + err.Error() + ")"
	}
	return []domain.Site{site}, nil
}

var errAdminsOnly = domain.Errorf(domain.ErrForbidden, "only admins may use local, the server's own machine; `aloft check` shows where you can run")

var _ infra.Warden = (*Machine)(nil)

// Permit implements [infra.Warden].
func (m *Machine) Permit(context.Context, domain.User, string, *task.Task) error {
	return errAdminsOnly
}

func (m *Machine) usable(user domain.User) error {
	if user.Role != domain.RoleAdmin {
		return errAdminsOnly
	}
	if m.name != "" && m.settings.Dir == "" {
		return domain.Errorf(domain.ErrNotSupported, "separate workers have no local; if they are all on one machine, set local.dir to a folder there")
	}
	if _, err := os.Stat(m.agent); err != nil {
		return domain.Errorf(domain.ErrNotSupported, "%s is missing; build it with `make`, and keep it beside aloftd", m.agent)
	}
	return nil
}

// Offers implements [infra.Provider].
func (m *Machine) Offers(ctx context.Context, user domain.User, t *task.Task, want task.Resources) ([]domain.Placement, error) {
	if err := m.usable(user); err != nil {
		return nil, err
	}
	if want.Infra.Region != "" || want.Infra.Zone != "" {
		return nil, domain.Errorf(domain.ErrUnavailable, "local has no regions or zones; write `infra: local`")
	}
	if want.ImageID != "" || len(want.ImageByRegion) > 0 {
		return nil, domain.Errorf(domain.ErrNotSupported, "image_id cannot be used on local, which runs no containers; pass --image-id none")
	}
	if t.NumNodes > maxNodes {
		return nil, domain.Errorf(domain.ErrUnavailable, "a local cluster has at most %d nodes; ask for fewer", maxNodes)
	}
	p := domain.Placement{Kind: task.Local, Nodes: t.NumNodes}
	p.CPUs, p.MemoryGB, p.GPUs = infra.Size(want, m.cpus(), m.memoryGB())
	if p.CPUs > m.cpus() || p.MemoryGB > m.memoryGB() {
		return nil, domain.Errorf(domain.ErrUnavailable, "this machine has %s CPUs and %s GB; ask for no more than that with --cpus and --memory",
			domain.Number(m.cpus()), domain.Number(m.memoryGB()))
	}
	if want.Accelerator == nil {
		return []domain.Placement{p}, nil
	}
	gpus, err := m.devices(ctx, false)
	var offers []domain.Placement
	for _, g := range infra.Tally(gpus) {
		if gpu.Matches(*want.Accelerator, g.Model) && g.Count >= p.Nodes*int(p.GPUs) {
			p.GPU = g.Name
			offers = append(offers, p)
		}
	}
	if len(offers) > 0 {
		return offers, nil
	}
	has := m.describe(gpus)
	if err != nil {
		has += fmt.Sprintf(" (%v)", err)
	}
	return nil, domain.Errorf(domain.ErrUnavailable, "this machine has %s; change --gpus or --num-nodes to fit, or pass `--gpus none`", has)
}
