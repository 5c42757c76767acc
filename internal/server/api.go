package server

import (
	"cmp"
	"context"
	"os"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/api"
	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/poolcatalog"
	"github.com/aloft-run/aloft/internal/rbac"
	"github.com/aloft-run/aloft/internal/temporalclient"
	"github.com/aloft-run/aloft/internal/temporalserver"
	"github.com/aloft-run/aloft/internal/version"
)

// door is where calls come in, and who lets them.
type door struct {
	firstAdmin config.InitialAdmin
	ports      *ports
	callers    *auth.Authenticator
}

// backOffice is what the API needs of the workers.
type backOffice struct {
	fleet   *infra.Fleet // for what it knows without contacting anything
	links   api.Links
	prompts api.Desk
}

// openDoor binds the local port first of all, so that a command which has started the server can wait there.
func (p *process) openDoor(ctx context.Context) (d *door, err error) {
	d = new(door)
	if d.firstAdmin, err = p.home.TakeInitialAdmin(p.settings.Auth); err != nil || p.Role == Worker {
		return d, err
	}
	if d.ports, err = newPorts(p.home, p.settings.APIServer.Listen, p.Listen, p.log); err != nil {
		return nil, err
	}
	leave, err := moveIn(ctx, p.home, p.Role, d.ports)
	if err == nil {
		p.onStop(leave)
	}
	return d, err
}

func (p *process) admitCallers(ctx context.Context, d *door) (err error) {
	if d.callers, err = newAuthenticator(ctx, p.settings, d.firstAdmin, p.db); err != nil {
		return err
	}
	return d.ports.openShared(ctx, d.callers)
}

func (p *process) setUpAPI(d *door, back backOffice) error {
	blocklist, err := rbac.Compile(p.settings.RBAC.Rules()...)
	if err != nil {
		return err
	}
	userHome, _ := os.UserHomeDir() // without one there is no file of pools
	handler, err := api.New(api.Options{
		Home: p.home, Store: p.db, Uploads: p.uploads(p.db), Logs: logs.Reader{Store: p.db, Blobs: p.files},
		Fleet: back.fleet, Links: back.links, Prompts: back.prompts, Pools: poolcatalog.Catalog{Store: p.db, UserHome: userHome},
		Blocklist: append(blocklist, p.plugins.Blocklist...), Plugins: p.plugins, Auth: d.callers, HostNames: d.ports.hostNames,
		Metrics: p.measured, Health: p.health, MaxSSHSessions: int(p.settings.APIServer.MaxSSHSessions),
		TemporalUI: p.temporal.ui, TemporalUIPath: temporalserver.UIPath, TemporalNamespace: temporalclient.Namespace(p.settings.Temporal), Log: p.log,
	})
	if err != nil {
		return err
	}
	p.log.Info("serving", zap.String("endpoint", cmp.Or(d.ports.bound.Shared, d.ports.bound.Endpoint)), zap.String("version", version.Version))
	p.tasks = append(p.tasks, d.callers.Run, func(ctx context.Context) error { return d.ports.serve(ctx, handler, p.drain()) })
	return nil
}
