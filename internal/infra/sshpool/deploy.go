package sshpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/store"
)

// stockTimeout is above what a host gives its GPU tools and its login profile together.
const stockTimeout = time.Minute

// Pools implements [infra.Pooler].
func (p *Provider) Pools(ctx context.Context, names []string) ([]domain.Pool, error) {
	pools, warnings, err := p.catalog.Pools(ctx)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		progress.Warn(ctx, "%s", warning)
	}
	if len(pools) == 0 {
		return nil, domain.Errorf(domain.ErrNotFound, "no pool is defined; list its hosts in ~/.sky/ssh_node_pools.yaml, or pass a file with -f")
	}
	var defined []string
	for _, pool := range pools {
		defined = append(defined, pool.Name)
	}
	for _, name := range names {
		if !slices.Contains(defined, name) {
			return nil, domain.Errorf(domain.ErrNotFound, "there is no pool %.80q; these are defined: %s", name, domain.Some(defined, ", "))
		}
	}
	pools = slices.DeleteFunc(pools, func(pool domain.Pool) bool { return len(names) > 0 && !slices.Contains(names, pool.Name) })
	for _, pool := range pools {
		if err := p.catalog.CheckKeys(ctx, pool); err != nil {
			return nil, err
		}
	}
	return pools, nil
}

// change runs do while nobody else enrols or retires a host, with its row as it then is. If it is in no pool, it does nothing.
func (p *Provider) change(ctx context.Context, id string, do func(*host, domain.Host) error) error {
	for {
		row, err := p.Store.Host(ctx, id)
		if errors.Is(err, store.ErrNoHost) {
			return nil
		} else if err != nil {
			return err
		}
		h := p.host(row)
		if err := h.changing.Acquire(ctx, 1); err != nil {
			return err
		}
		row, err = p.Store.Host(ctx, id)
		current := p.known(id) == h
		if err == nil && current {
			err = do(h, row)
		} else if errors.Is(err, store.ErrNoHost) {
			p.forget(h)
			err = nil
		}
		if h.changing.Release(1); current || err != nil {
			return err
		}
	}
}

// Enrol implements [infra.Pooler].
func (p *Provider) Enrol(ctx context.Context, id string) error {
	return p.change(ctx, id, func(h *host, row domain.Host) error {
		if row.Leaving {
			return nil
		}
		// A login goes on though its request is cancelled, and what it places must be on record.
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(p.life, cancel)()
		start := progress.Phase(ctx, "%s: connecting", h.name)
		stock, err := h.enrol(ctx, row)
		if err != nil && h.directory() == "" && ctx.Err() == nil {
			p.forget(h) // the next deploy may name another workdir
			return errors.Join(err, p.Store.SetTrouble(ctx, row, err.Error(), false))
		} else if err != nil {
			return err
		}
		for _, warning := range gpu.Warnings(stock) {
			progress.Warn(ctx, "%s: %s", h.name, warning)
		}
		progress.Done(ctx, start, "%s: %s", h.name, describe(stock))
		return nil
	})
}

func (h *host) enrol(ctx context.Context, row domain.Host) (stock domain.Stock, err error) {
	client, err := h.loginAfresh(ctx)
	if err != nil {
		return stock, err
	}
	if row.Dir != "" {
		if err := h.awaitContact(ctx); err != nil {
			return stock, err
		}
		return h.restock(ctx, client, row)
	}
	access, err := h.Store.HostAccess(ctx, h.id)
	if err != nil {
		return stock, err
	}
	if err := h.setDirectory(ctx, expand(h.folder(access.Workdir), client)); err != nil {
		return stock, err
	}
	if stock, err = h.restock(ctx, client, row); domain.KindOf(err) != "" && h.wipe(ctx) == nil { // a workdir that cannot be used, say
		return stock, errors.Join(err, h.setDirectory(ctx, ""))
	}
	h.startTending()
	if err == nil {
		err = h.awaitContact(ctx)
	}
	return stock, err
}

func (h *host) setDirectory(ctx context.Context, dir string) error {
	err := h.Store.SetHostDir(ctx, h.id, dir)
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.dir = hostapi.Dir(dir)
	}
	return err
}

// loginAfresh is for someone who asks by name: whatever became of earlier logins, it tries now.
func (h *host) loginAfresh(ctx context.Context) (*relay.Client, error) {
	keeper, err := h.link(ctx)
	if err != nil {
		return nil, err
	}
	keeper.Forgive()
	return h.login(ctx)
}

// awaitContact has a host that has just been logged in to looked at, and returns its trouble.
func (h *host) awaitContact(ctx context.Context) error {
	began := time.Now()
	for ctx.Err() == nil && h.life.Err() == nil {
		news, now := h.news(), h.status()
		switch waited := time.Since(began); {
		case now.answering && now.heard.After(began):
			return nil
		case now.trouble != nil && (now.judged.After(began) || errors.Is(now.trouble, errSilent) && waited > time.Second):
			return now.trouble
		}
		h.prod()
		select {
		case <-news:
		case <-now.looked:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return cmp.Or(ctx.Err(), h.life.Err())
}

// restock finds and records what a host has.
func (h *host) restock(ctx context.Context, client *relay.Client, row domain.Host) (domain.Stock, error) {
	access, err := h.Store.HostAccess(ctx, h.id)
	if err != nil {
		return domain.Stock{}, err
	}
	bounded, cancel := context.WithTimeoutCause(ctx, stockTimeout, fmt.Errorf("it did not say what it has within %s", stockTimeout))
	defer cancel()
	reply, err := h.run(bounded, client, hostapi.Call{Stock: &hostapi.Stock{}})
	if err != nil {
		return domain.Stock{}, cmp.Or(context.Cause(bounded), err)
	}
	stock := *reply.Stock
	if old := row.Stock; old != nil && old.Boot != stock.Boot && old.Hostname != stock.Hostname && slices.ContainsFunc(row.Tenants(), func(s domain.Seat) bool { return s.Held }) {
		// Its nodes may well be running, on the machine that the name used to lead to.
		return stock, domain.Errorf(domain.ErrInvalid, "it was the machine %s, and is now %s; make it lead there again, or give its clusters up with "+
			"`aloft ssh down --infra %s --host %s --force`", old.Hostname, stock.Hostname, h.pool, h.name)
	}
	stock.IP = cmp.Or(access.InternalIP, stock.IP)
	if only := access.ContainerRuntime; only != "" {
		if stock.Runtimes = slices.DeleteFunc(stock.Runtimes, func(r string) bool { return r != only }); len(stock.Runtimes) == 0 {
			stock.Warnings = append(stock.Warnings, "the pool's container_runtime, "+only+", does not work there, so it runs no image")
		}
	}
	h.mu.Lock()
	h.stocked = time.Now()
	h.mu.Unlock()
	return stock, h.Store.SetStock(ctx, h.id, stock)
}

// evictionTime is how long a forced teardown gives a host's clusters to go in good order, with their logs.
const evictionTime = 30 * time.Second
