package sshpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/waits"
)

// freshStock is the age up to which a check takes a host's stock as it is.
const freshStock = 2 * time.Second

// Check implements [infra.Provider]. It takes stock anew of the hosts that answer, and waits for no other.
func (p *Provider) Check(ctx context.Context, _ domain.User) ([]domain.Site, error) {
	rows, err := p.Store.Hosts(ctx, "")
	if err != nil {
		return nil, err
	}
	waits.All(rows, func(row domain.Host) error {
		if h := p.known(row.ID); h != nil && h.status().answering && time.Since(h.status().stocked) > freshStock {
			return h.whileAnswering(ctx, func(ctx context.Context, client *relay.Client) error {
				_, err := h.restock(ctx, client, row)
				return err
			})
		}
		return nil
	})
	sites, err := p.Sites(ctx)
	if err != nil {
		return nil, err
	}
	if rows, err = p.Store.Hosts(ctx, ""); err != nil {
		return nil, err
	}
	for _, row := range rows {
		var warnings []string
		if row.Stock != nil {
			warnings = gpu.Warnings(*row.Stock)
		}
		if row.Trouble != "" {
			warnings = append(warnings, row.Trouble)
		}
		for _, warning := range warnings {
			progress.Warn(ctx, "%s/%s/%s: %s", task.SSH, row.Pool, row.Name, warning)
		}
	}
	return sites, nil
}

// Sites implements [infra.Pooler].
func (p *Provider) Sites(ctx context.Context) (sites []domain.Site, err error) {
	rows, err := p.Store.Hosts(ctx, "")
	if err != nil {
		return nil, err
	}
	settings, unsound := p.settings()
	for _, hosts := range byPool(rows) {
		site := summary(hosts)
		if unsound != nil {
			site.Enabled, site.Detail = false, unsound.Error()
		} else if !settings.Allows(site.Name) {
			site.Enabled, site.Detail = false, "the setting ssh.allowed_node_pools leaves it out"
		}
		sites = append(sites, site)
	}
	defined, _, unread := p.catalog.Pools(ctx)
	for _, pool := range defined {
		if !slices.ContainsFunc(sites, func(s domain.Site) bool { return s.Name == pool.Name }) {
			sites = append(sites, domain.Site{Kind: task.SSH, Name: pool.Name, Detail: "not deployed; run `aloft ssh up --infra " + pool.Name + "`"})
		}
	}
	if unread != nil || len(sites) == 0 {
		sites = append(sites, domain.Site{Kind: task.SSH, Detail: cmp.Or[error](unread, errNoPools).Error()})
	}
	return sites, ctx.Err()
}

// summary says what a pool's usable hosts have in all, and what they enforce.
func summary(hosts []domain.Host) domain.Site {
	site := domain.Site{Kind: task.SSH, Name: hosts[0].Pool}
	var total domain.Stock
	var ready int
	var machines, runtimes, limits []string
	where := map[string][]string{} // the hosts that each of the limits describes
	for _, h := range hosts {
		if h.State() != domain.HostReady {
			continue
		}
		if ready++; !slices.Contains(machines, h.Stock.Boot) {
			machines = append(machines, h.Stock.Boot)
			total.CPUs, total.MemoryGB, total.GPUs = total.CPUs+h.Stock.CPUs, total.MemoryGB+h.Stock.MemoryGB, append(total.GPUs, h.Stock.GPUs...)
		}
		runtimes = append(runtimes, h.Stock.Runtimes...)
		text := limitsOf(*h.Stock)
		if where[text] = append(where[text], h.Name); len(where[text]) == 1 {
			limits = append(limits, text)
		}
	}
	parts := []string{fmt.Sprintf("%d of %s ready", ready, english.Plural(len(hosts), "host", ""))}
	if site.Enabled = ready > 0; !site.Enabled {
		site.Detail = parts[0] + "; `aloft ssh status` says why"
		return site
	}
	parts = append(parts, describe(total))
	if slices.Sort(runtimes); len(runtimes) > 0 {
		parts = append(parts, "images run under "+strings.Join(slices.Compact(runtimes), " or "))
	}
	for _, text := range limits {
		if len(limits) > 1 {
			text = "on " + domain.Some(where[text], ", ") + " " + text
		}
		parts = append(parts, text)
	}
	site.Detail = strings.Join(parts, "; ")
	return site
}

func limitsOf(stock domain.Stock) string {
	switch len(stock.Enforced) {
	case 0:
		return "CPU and memory limits are not enforced (" + stock.Unenforced + ")"
	case 1:
		return "only the " + stock.Enforced[0] + " limit is enforced (" + stock.Unenforced + ")"
	}
	return "CPU and memory limits are enforced"
}

// Survey implements [infra.Surveyor]. The store knows all of it.
func (p *Provider) Survey(ctx context.Context, _ domain.User, name string) (nodes []domain.Capacity, err error) {
	pools, all, err := p.named(ctx, name)
	if errors.Is(err, errNoPools) && name == "" {
		return nil, nil
	}
	for _, h := range slices.Concat(pools...) {
		if h.Stock == nil {
			continue
		}
		node := domain.Capacity{
			Site: h.Pool, Node: h.Name, State: string(h.State()), Down: h.State() != domain.HostReady,
			IP: h.Stock.IP, CPUs: h.Stock.CPUs, MemoryGB: h.Stock.MemoryGB,
		}
		var room domain.Room
		if !node.Down {
			room = domain.RoomOn(h, all)
		}
		node.FreeCPUs, node.FreeMemoryGB = &room.CPUs, &room.MemoryGB
		free := infra.Tally(room.GPUs)
		for _, m := range infra.Tally(h.Stock.GPUs) {
			stock := domain.GPUStock{Name: m.Name, Total: m.Count}
			if i := slices.IndexFunc(free, func(f infra.GPUModel) bool { return f.Name == m.Name }); i >= 0 {
				stock.Free = free[i].Count
			}
			node.GPUs = append(node.GPUs, stock)
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

// Login implements [infra.Remote]. The name is a pool's, or POOL/HOST.
func (p *Provider) Login(ctx context.Context, _ domain.User, name string) error {
	poolName, hostName, _ := strings.Cut(name, "/")
	pools, _, err := p.named(ctx, poolName)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(slices.Concat(pools...), func(h domain.Host) bool { return h.Dir == "" || hostName != "" && h.Name != hostName })
	if len(rows) == 0 {
		return domain.Errorf(domain.ErrNotFound, "no such host of %s is enrolled; run `aloft ssh up --infra %[1]s` at a terminal", poolName)
	}
	errs := waits.All(rows, func(row domain.Host) error {
		h := p.host(row)
		if trouble := h.status().trouble; domain.KindOf(trouble) == "" && trouble != nil && hostName == "" {
			progress.Warn(ctx, "%v", h.failure(trouble)) // no answer would mend that
			return nil
		} else if domain.KindOf(trouble) == domain.ErrNeedsLogin {
			return h.enter(ctx)
		}
		if _, err := h.loginAfresh(ctx); err != nil {
			return err
		}
		return h.awaitContact(ctx)
	})
	return cmp.Or(errs...)
}

// enter logs in to a host that needs the user's answer, if it does.
func (h *host) enter(ctx context.Context) error {
	if domain.KindOf(h.status().trouble) != domain.ErrNeedsLogin {
		return nil
	}
	if _, err := h.login(ctx); err != nil {
		return err
	}
	return h.awaitContact(ctx)
}

// Lacks implements [infra.Remote]. A typing error in the file removes no pool.
func (p *Provider) Lacks(_, name string) bool {
	name, _, _ = strings.Cut(name, "/")
	if hosts, err := p.Store.Hosts(p.life, name); err != nil || len(hosts) > 0 {
		return false
	}
	defined, _, err := p.catalog.Pools(p.life)
	return err == nil && !slices.ContainsFunc(defined, func(pool domain.Pool) bool { return pool.Name == name })
}
