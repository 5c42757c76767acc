// Package sshpool runs clusters on pools of plain SSH machines. Each host has one link, which all
// users share, and a goroutine that looks at it; package poolhost is the host's side. The store says
// who has which share of a host, so no host needs to answer for another to be used.
package sshpool

import (
	"context"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/poolcatalog"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

const title = "SSH"

// Options is what a [Provider] needs.
type Options struct {
	Home config.Home
	// UserHome holds .ssh/config and .sky.
	UserHome string
	Store    *store.Store
	// Agent returns the path of the Linux agent for a GOARCH.
	Agent func(arch string) (string, error)
	Log   *zap.Logger
}

// Provider is all SSH pools.
type Provider struct {
	Options
	catalog poolcatalog.Catalog
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	// asking is held while a host has the terminal of a request, whose user can answer only one at a time.
	asking sync.Map // of *semaphore.Weighted, by pool
	// silent holds the ids of the allocations whose users have been told that a host is out of contact.
	silent sync.Map

	mu      sync.Mutex
	hosts   map[string]*host // by id
	changed chan struct{}    // closed, and replaced, when there is news of any host
}

var (
	_ infra.Provider = (*Provider)(nil)
	_ infra.Remote   = (*Provider)(nil)
	_ infra.Surveyor = (*Provider)(nil)
	_ infra.Tender   = (*Provider)(nil)
	_ infra.Pooler   = (*Provider)(nil)
)

// New returns a provider that has contacted nothing yet.
func New(options Options) *Provider {
	p := &Provider{
		Options: options, catalog: poolcatalog.Catalog{Store: options.Store, UserHome: options.UserHome},
		hosts: map[string]*host{}, changed: make(chan struct{}),
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Tend begins to connect to the hosts which are deployed, and to look at them.
func (p *Provider) Tend(ctx context.Context) error {
	deployed, err := p.Store.Hosts(ctx, "")
	for _, row := range deployed {
		if row.Dir != "" {
			p.host(row).startTending()
		}
	}
	return err
}

// Close logs out of every host. Jobs go on.
func (p *Provider) Close() {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.running.Wait()
}

// background runs work that [Provider.Close] waits for, unless that has been called.
func (p *Provider) background(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() == nil {
		p.running.Go(work)
	}
}

// Traits implements [infra.Provider].
func (p *Provider) Traits() infra.Traits {
	return infra.Traits{Kind: task.SSH, Title: title, JobCPUs: 0.5, SSHProxy: infra.SSHProxy{
		Path: "/kubernetes-pod-ssh-proxy", Disconnected: "SSHToPodDisconnected", Unreachable: "KubectlPortForwardExit",
	}}
}

// Site implements [infra.Provider].
func (p *Provider) Site(_, name string) infra.Site { return pool{p, name} }

func (p *Provider) settings() (config.PoolSettings, error) {
	settings, err := p.Home.ReadPools(filepath.Join(p.UserHome, ".sky", "config.yaml"))
	if err != nil {
		return settings, domain.Errorf(domain.ErrInvalid, "%v", err)
	}
	return settings, nil
}

// host returns what this process keeps for a host's row.
func (p *Provider) host(row domain.Host) *host {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.hosts[row.ID]
	if h == nil {
		h = newHost(p, row)
		if p.hosts[row.ID] = h; p.life.Err() == nil {
			p.running.Go(h.live)
		}
	}
	return h
}

// known returns the host with the given id, or nil if it is in no pool.
func (p *Provider) known(id string) *host {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hosts[id]
}

// forget logs out of a host.
func (p *Provider) forget(h *host) {
	p.mu.Lock()
	delete(p.hosts, h.id)
	p.mu.Unlock()
	h.end()
	p.announce()
}

// news returns a channel that is closed at the next news of any host.
func (p *Provider) news() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changed
}

func (p *Provider) announce() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.changed = make(chan struct{})
}
