// Package server puts Aloft's parts together in a process: the API, a worker, or both.
package server

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/health"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/plugins"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/plugin"
)

// Role is the part that a process plays.
type Role string

// The roles. All but the first need PostgreSQL.
const (
	Both   Role = ""
	API    Role = "api"
	Worker Role = "worker"
)

// Options is what the program gives the server, beside the settings in its home.
type Options struct {
	Role    Role
	Listen  config.Listen  // wins over the settings
	Metrics string         // HOST:PORT for metrics and probes; empty leaves it to the settings
	Classes []plugin.Class // that plugins.yaml may name
}

// process is what its roles share.
type process struct {
	Options
	home     config.Home
	settings config.Settings
	log      *zap.Logger

	plugins  plugins.Set
	measured *metrics.Metrics
	health   *health.Monitor
	key      *seal.Key
	db       *store.Store
	files    blobs.Store
	temporal temporal

	tasks   []func(context.Context) error // run side by side once all is set up
	undoing []func()
}

// Run serves until the context ends.
func Run(ctx context.Context, o Options) error {
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	err = (&process{Options: o, home: home}).run(ctx)
	if store.IsFull(err) || errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("the disk that holds %s is full (%w); free some space, or set ALOFT_HOME to a folder on another disk", home, err)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// onStop has undo called when the process stops, before whatever was set up earlier is undone.
func (p *process) onStop(undo func()) { p.undoing = append(p.undoing, undo) }

func (p *process) run(ctx context.Context) error {
	defer func() {
		for i := range p.undoing {
			p.undoing[len(p.undoing)-1-i]()
		}
	}()
	if err := p.setUp(ctx); err != nil {
		return err
	}
	defer p.log.Info("stopped")
	tasks, ctx := errgroup.WithContext(ctx)
	ctx = p.observe(ctx)
	for _, task := range p.tasks {
		tasks.Go(func() error { return task(ctx) })
	}
	return tasks.Wait()
}

func (p *process) setUp(ctx context.Context) (err error) {
	if p.settings, err = p.home.Settings(); err != nil {
		return err
	}
	if err := p.checkRole(); err != nil {
		return fmt.Errorf("%s: %w; see docs/operations.md", p.home.Path("config.yaml"), err)
	}
	if p.log, err = newLogger(p.settings.APIServer.LogLevel); err != nil {
		return err
	}
	door, err := p.openDoor(ctx)
	if err != nil {
		return err
	}
	if p.plugins, err = plugins.Load(ctx, plugins.Options{
		File: plugins.File(p.home, p.log), Classes: p.Classes, API: p.Role != Worker, Worker: p.Role != API, Log: p.log,
	}); err != nil {
		return err
	}
	p.onStop(p.plugins.Shutdown)
	go limitHeadroom(ctx)
	if err := p.publish(); err != nil {
		return err
	}
	if err := p.openStorage(ctx); err != nil {
		return err
	}
	if p.Role != Worker {
		if err := p.admitCallers(ctx, door); err != nil {
			return err
		}
	}
	back, err := p.setUpWorker(ctx)
	if err != nil || p.Role == Worker {
		return err
	}
	return p.setUpAPI(door, back)
}

// shared reports whether other processes may be working on the same store.
func (p *process) shared() bool { return p.settings.Database.URL != "" }

// checkRole refuses settings with which a role would not see what the other processes do.
func (p *process) checkRole() error {
	switch s := p.settings; {
	case p.Role == Both:
		return nil
	case !p.shared():
		return fmt.Errorf("database.url is missing, and `aloftd %s` needs PostgreSQL", p.Role)
	case s.Blobs.URL == "":
		return fmt.Errorf("blobs.url is missing, and `aloftd %s` needs a folder or a bucket that all processes share", p.Role)
	case p.Role == Worker && s.Temporal.Address == "":
		return errors.New("temporal.address is missing, and `aloftd worker` needs an outside Temporal")
	}
	return nil
}
