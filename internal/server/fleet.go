package server

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/kube"
	"github.com/aloft-run/aloft/internal/infra/local"
	"github.com/aloft-run/aloft/internal/infra/slurm"
	"github.com/aloft-run/aloft/internal/infra/sshpool"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/waits"
)

const agentName = "aloft-agent"

// newFleet returns every kind of infrastructure, in the order in which a task that names none tries them.
func (p *process) newFleet(db *store.Store) (fleet *infra.Fleet, disband func()) {
	home, log := p.home, p.log
	ctx, end := context.WithCancel(context.Background())
	userHome, _ := os.UserHomeDir() // without one there are no sites
	pools := sshpool.New(sshpool.Options{Home: home, UserHome: userHome, Store: db, Agent: linuxAgent, Log: log})
	clusters := slurm.New(slurm.Options{
		Home: home, UserHome: userHome, Installation: db.Installation(), Traces: db, HostKeys: db, Agent: linuxAgent, Standing: db.Standing, Log: log,
		OnLogin: func(owner, site string, needed bool) {
			// It is said only once, and work that waits for a login is woken by nothing else.
			if err := outlast(ctx, func() error { return db.SetNeedsLogin(ctx, owner, task.Slurm, site, needed) }); err != nil && ctx.Err() == nil {
				log.Warn("cannot record the state of a login", zap.String("site", site), zap.Error(err))
			}
		},
	})
	pods := kube.New(kube.Options{Home: home, UserHome: userHome, Installation: db.Installation(), Traces: db, Agent: linuxAgent, Seed: db.ClusterSeed, Volume: db.Volume, Log: log})
	here := p.settings.Local
	dir := cmp.Or(here.Dir, home.Path("clusters"))
	if p.Role == Both { // only a separate worker must be told
		here.Dir = dir
	}
	machine := local.New(dir, besideUs(agentName), here)
	if p.shared() {
		name, _ := os.Hostname()
		machine.AmongOthers(cmp.Or(name, "localhost"))
	}
	fleet = infra.NewFleet(db.ClusterSeed, clusters, pods, pools, machine)
	return fleet, func() {
		end()
		fleet.Close()
	}
}

// outlast repeats a write while the database is away, until the context ends.
func outlast(ctx context.Context, write func() error) error {
	for {
		if err := write(); !store.IsUnreachable(err) {
			return err
		}
		if !waits.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}

// linuxAgent returns the path of the agent for another machine.
func linuxAgent(arch string) (string, error) {
	path := besideUs(agentName + "-linux-" + arch)
	if runtime.GOOS == "linux" && runtime.GOARCH == arch {
		path = besideUs(agentName)
	}
	if _, err := os.Stat(path); err != nil {
		return "", domain.Errorf(domain.ErrNotSupported, "the site needs %s, which is missing; build it with `make agents`, and keep it beside aloftd", path)
	}
	return path, nil
}

// besideUs returns the path of a program that ships with the server.
func besideUs(name string) string {
	self, err := os.Executable()
	if err != nil {
		return name
	}
	if resolved, err := filepath.EvalSymlinks(self); err == nil {
		self = resolved
	}
	return filepath.Join(filepath.Dir(self), name)
}
