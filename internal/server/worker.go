package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/collect"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/lease"
	"github.com/aloft-run/aloft/internal/peer"
	"github.com/aloft-run/aloft/internal/prompt"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/stores"
	"github.com/aloft-run/aloft/internal/version"
	"github.com/aloft-run/aloft/worker"
)

// bootCheckWait is how long the first call may be kept waiting for the check at boot.
const bootCheckWait = 200 * time.Millisecond

// setUpWorker starts Temporal and sets up this process's worker, if it has one.
func (p *process) setUpWorker(ctx context.Context) (back backOffice, err error) {
	fleet, disband := p.newFleet(p.db)
	p.onStop(disband)
	if !p.shared() {
		return p.workAlone(ctx, fleet)
	}
	if err := p.openTemporal(ctx); err != nil {
		return back, err
	}
	if p.Role != API {
		if err := p.workWithOthers(fleet); err != nil {
			return back, err
		}
	}
	holder, err := peer.NewClient(p.key, p.db)
	return backOffice{fleet, holder, holder}, err
}

// workAlone needs no lease, since it has the lock on the home that holds the store.
func (p *process) workAlone(ctx context.Context, fleet *infra.Fleet) (back backOffice, err error) {
	steps := p.steps(p.db, fleet, p.home.TempDir())
	if err := fleet.Tend(ctx); err != nil {
		return back, err
	}
	checked := checkAtBoot(ctx, steps)
	if err := p.openTemporal(ctx); err != nil {
		return back, err
	}
	<-checked
	p.tasks = append(p.tasks, func(ctx context.Context) error { return worker.Run(ctx, p.temporal.client, steps) })
	return backOffice{fleet, fleet, steps.Prompts}, nil
}

// workWithOthers runs workflows, and stands for the lease. idle is never asked to contact a site.
func (p *process) workWithOthers(idle *infra.Fleet) error {
	scratch, leave, err := claimScratch(p.home)
	if err != nil {
		return err
	}
	p.onStop(leave)
	host, _ := os.Hostname() // without one, the setting has to name it
	listener, address, err := p.listenForAPI(host)
	if err != nil {
		return err
	}
	p.onStop(func() { _ = listener.Close() })
	peers, err := peer.NewServer(p.key, p.log)
	if err != nil {
		return err
	}
	go peers.Serve(listener)

	candidate := lease.Candidate{Ledger: p.db, Name: fmt.Sprintf("%d@%s", os.Getpid(), host), Address: address, Log: p.log}
	p.log.Info("working", zap.String("worker", candidate.Name), zap.String("address", address), zap.String("version", version.Version))
	p.tasks = append(p.tasks,
		func(ctx context.Context) error {
			return worker.Decide(ctx, p.temporal.client, p.steps(p.db, idle, scratch))
		},
		func(ctx context.Context) error {
			return candidate.Run(ctx, func(term context.Context, epoch int64) error {
				return p.lead(ctx, term, p.db.Fenced(epoch), peers, scratch)
			})
		})
	return nil
}

// lead owns the links and watchers for one term. Nothing that it remembers of a site outlasts that.
func (p *process) lead(ctx, term context.Context, db *store.Store, peers *peer.Server, scratch string) error {
	fleet, disband := p.newFleet(db)
	defer disband()
	term, end := context.WithCancel(term)
	defer end()
	if err := fleet.Tend(term); err != nil {
		p.log.Warn("cannot begin to lead; giving the lease up", zap.Error(err))
		time.Sleep(time.Second)
		return nil
	}
	steps := p.steps(db, fleet, scratch)
	peers.Offer(term, peer.Offer{Prompts: steps.Prompts, Logout: fleet.Logout, Dial: func(ctx context.Context, id string, rank int) (net.Conn, error) {
		a, err := db.Allocation(ctx, id)
		if err != nil {
			return nil, err
		} else if rank < 0 || rank >= len(a.Nodes) {
			return nil, fmt.Errorf("the cluster has no node %d", rank)
		}
		return fleet.Dial(ctx, a, rank)
	}})
	checkAtBoot(term, steps)
	return worker.Lead(ctx, term, p.temporal.client, steps)
}

// listenForAPI binds the worker's port, and returns the address by which others reach it.
func (p *process) listenForAPI(hostname string) (net.Listener, string, error) {
	listener, err := net.Listen("tcp", cmp.Or(p.settings.Worker.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, "", fmt.Errorf("worker.listen: %w; give an address of this machine, with a free port or 0", err)
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	if net.ParseIP(host).IsUnspecified() {
		host = hostname
	}
	return listener, net.JoinHostPort(cmp.Or(p.settings.Worker.Advertise, host), port), nil
}

func (p *process) steps(db *store.Store, fleet *infra.Fleet, scratch string) *activities.Activities {
	jobs := p.settings.Jobs
	return &activities.Activities{
		Home: p.home, TempDir: scratch, Store: db, Fleet: fleet, Log: p.log, Prompts: new(prompt.Desk),
		Limits:           store.Limits{Launching: jobs.Launching(), PerUser: jobs.PerUser(), PerSite: jobs.PerSite},
		Retention:        p.settings.APIServer.Retention,
		CallbackOnServer: jobs.CallbackOnServer,
		Uploads:          p.uploads(db),
		Buckets: &stores.Keeper{
			Store: db, Uploads: p.uploads(db), TempDir: scratch, Endpoints: p.settings.Buckets.Endpoints, MaxBytes: int64(p.settings.APIServer.MaxUploadGB * (1 << 30)),
		},
		Collector: collect.Collector{Store: db, Blobs: p.files},
	}
}

// checkAtBoot checks the first admin's sites in the background. Having no request, it can prompt nobody.
// The channel closes when it is done or has had a moment.
func checkAtBoot(ctx context.Context, steps *activities.Activities) <-chan struct{} {
	wait, done := context.WithTimeout(ctx, bootCheckWait)
	go func() {
		defer done()
		admin, err := steps.Store.LocalAdmin(ctx)
		if err == nil {
			_, err = steps.Fleet.Check(ctx, steps.Store, admin, domain.Workspace{})
		}
		if err != nil && ctx.Err() == nil {
			steps.Log.Warn("cannot check the infrastructure", zap.Error(err))
		}
	}()
	return wait.Done()
}
