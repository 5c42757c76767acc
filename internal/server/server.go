// Package server puts Aloft's parts together in one process.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/api"
	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/collect"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/plugins"
	"github.com/aloft-run/aloft/internal/poolcatalog"
	"github.com/aloft-run/aloft/internal/prompt"
	"github.com/aloft-run/aloft/internal/rbac"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/temporalserver"
	"github.com/aloft-run/aloft/internal/uploads"
	"github.com/aloft-run/aloft/internal/version"
	"github.com/aloft-run/aloft/plugin"
	"github.com/aloft-run/aloft/worker"
)

// bootCheckWait is how long the first call may be kept waiting for the check at boot.
const bootCheckWait = 200 * time.Millisecond

// Options is what the program gives the server, beside the settings in its home.
type Options struct {
	Listen  config.Listen  // wins over the settings
	Classes []plugin.Class // that plugins.yaml may name
}

// Run serves until the context ends.
func Run(ctx context.Context, o Options) error {
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	err = run(ctx, home, o)
	if store.IsFull(err) || errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("the disk that holds %s is full (%w); free some space, or set ALOFT_HOME to a folder on another disk", home, err)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func run(ctx context.Context, home config.Home, o Options) error {
	settings, err := home.Settings()
	if err != nil {
		return err
	}
	log, err := newLogger(settings.APIServer.LogLevel)
	if err != nil {
		return err
	}
	firstAdmin, err := home.TakeInitialAdmin(settings.Auth)
	if err != nil {
		return err
	}
	ports, err := newPorts(home, settings.APIServer.Listen, o.Listen, log)
	if err != nil {
		return err
	}
	leave, err := moveIn(ctx, home, ports)
	if err != nil {
		return err
	}
	defer leave()
	extensions, err := plugins.Load(ctx, plugins.Options{File: plugins.File(home, log), Classes: o.Classes, API: true, Worker: true, Log: log})
	if err != nil {
		return err
	}
	defer extensions.Shutdown()
	go limitHeadroom(ctx)
	measured := metrics.New()
	unpublish, err := measured.Publish(settings.APIServer.MetricsPort)
	if err != nil {
		return err
	}
	defer unpublish()

	key, err := seal.LoadKey(home.Path("secret.key"))
	if err != nil {
		return err
	}
	db, err := store.Open(ctx, home.Path("aloft.db"), key)
	if err != nil {
		return err
	}
	defer db.Close()
	admin, err := localAdmin(ctx, home, db)
	if err != nil {
		return err
	}
	callers, err := newAuthenticator(ctx, settings, firstAdmin, db)
	if err != nil {
		return err
	}
	if err := ports.openShared(ctx, callers); err != nil {
		return err
	}
	if err := db.SetCallbacks(ctx, settings.Jobs.CallbackOnServer); err != nil {
		return err
	}
	if err := db.DeclareWorkspaces(ctx, settings.Workspaces); err != nil {
		return err
	}
	db.SetQuotas(settings.Limits.Of)
	files, err := blobs.OpenURL(ctx, settings.Blobs, home.Path("blobs"))
	if err != nil {
		return err
	}
	fleet, disband, err := newFleet(ctx, home, settings, db, log)
	if err != nil {
		return err
	}
	defer disband()
	steps := &activities.Activities{
		Home: home, Store: db, Log: log, Prompts: new(prompt.Desk),
		Limits:           store.Limits{Launching: settings.Jobs.Launching(), PerUser: settings.Jobs.PerUser(), PerSite: settings.Jobs.PerSite},
		Retention:        settings.APIServer.Retention,
		CallbackOnServer: settings.Jobs.CallbackOnServer,
		Fleet:            fleet,
		Uploads:          uploads.New(files, db, uploads.Limits{MaxBytes: int64(settings.APIServer.MaxUploadGB * (1 << 30))}),
		Collector:        collect.Collector{Store: db, Blobs: files},
	}
	checked := checkAtBoot(ctx, steps, admin)
	temporal, err := temporalserver.Start(ctx, temporalserver.Options{Dir: home.Path("temporal"), Log: log})
	if err != nil {
		return err
	}
	defer temporal.Stop()
	userHome, _ := os.UserHomeDir() // without one there is no file of pools
	blocklist, err := rbac.Compile(settings.RBAC.Rules()...)
	if err != nil {
		return err
	}
	handler, err := api.New(api.Options{
		Home: home, Store: db, Uploads: steps.Uploads, Logs: logs.Reader{Store: db, Blobs: files}, Fleet: steps.Fleet, Prompts: steps.Prompts,
		Blocklist: append(blocklist, extensions.Blocklist...), Plugins: extensions, Auth: callers, HostNames: ports.hostNames,
		Metrics: measured, MaxSSHSessions: int(settings.APIServer.MaxSSHSessions), Pools: poolcatalog.Catalog{Store: db, UserHome: userHome},
		TemporalUI: temporal.UI(), TemporalUIPath: temporalserver.UIPath, Log: log,
	})
	if err != nil {
		return err
	}
	<-checked

	log.Info("serving", zap.String("endpoint", cmp.Or(ports.bound.Shared, ports.bound.Endpoint)), zap.String("version", version.Version))
	defer log.Info("stopped")
	roles, ctx := errgroup.WithContext(ctx)
	roles.Go(func() error { return worker.Run(ctx, temporal.Client(), steps) })
	roles.Go(func() error { return ports.serve(ctx, handler) })
	roles.Go(func() error { return callers.Run(ctx) })
	return roles.Wait()
}

// checkAtBoot checks the sites in the background. Having no request, it can prompt nobody.
// The channel closes when it is done or has had a moment.
func checkAtBoot(ctx context.Context, steps *activities.Activities, user domain.User) <-chan struct{} {
	wait, done := context.WithTimeout(ctx, bootCheckWait)
	go func() {
		defer done()
		if _, err := steps.Fleet.Check(ctx, steps.Store, user, domain.Workspace{}); err != nil && ctx.Err() == nil {
			steps.Log.Warn("cannot check the infrastructure", zap.Error(err))
		}
	}()
	return wait.Done()
}
