package server

import (
	"context"
	"os"
	"path/filepath"
	"runtime"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/kube"
	"github.com/aloft-run/aloft/internal/infra/local"
	"github.com/aloft-run/aloft/internal/infra/slurm"
	"github.com/aloft-run/aloft/internal/infra/sshpool"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

const agentName = "aloft-agent"

// newFleet returns every kind of infrastructure, in the order in which a task that names none tries them.
func newFleet(ctx context.Context, home config.Home, settings config.Settings, db *store.Store, log *zap.Logger) (fleet *infra.Fleet, disband func(), err error) {
	userHome, _ := os.UserHomeDir() // without one there are no sites
	pools, err := sshpool.New(ctx, sshpool.Options{Home: home, UserHome: userHome, Store: db, Agent: linuxAgent, Log: log})
	if err != nil {
		return nil, nil, err
	}
	clusters := slurm.New(slurm.Options{
		Home: home, UserHome: userHome, Installation: db.Installation(), Agent: linuxAgent, Standing: db.Standing, Log: log,
		OnLogin: func(owner, site string, needed bool) {
			if err := db.SetNeedsLogin(ctx, owner, task.Slurm, site, needed); err != nil && ctx.Err() == nil {
				log.Warn("cannot record the state of a login", zap.String("site", site), zap.Error(err))
			}
		},
	})
	pods := kube.New(kube.Options{Home: home, UserHome: userHome, Installation: db.Installation(), Agent: linuxAgent, Seed: db.ClusterSeed, Volume: db.Volume, Log: log})
	fleet = infra.NewFleet(db.ClusterSeed, clusters, pods, pools, local.New(home.Path("clusters"), besideUs(agentName), settings.Local))
	return fleet, func() {
		pools.Close()
		pods.Close()
		_ = clusters.Close() // the process is ending
	}, nil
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
