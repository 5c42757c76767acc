package activities

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// login logs a user in to the site that a request names, with or without its kind.
func (a *Activities) login(ctx context.Context, w *work) error {
	var kinds []string
	site := w.Params.Infra
	if strings.Contains(site, "/") {
		in, err := task.ParseInfra(site)
		if err != nil {
			return err
		}
		kinds, site = []string{in.Provider}, in.Region
	}
	providers, err := a.Fleet.Providers(kinds...)
	if err != nil {
		return err
	}
	var remotes []infra.Remote
	for _, p := range providers {
		if remote, ok := p.(infra.Remote); ok {
			remotes = append(remotes, remote)
		}
	}
	if len(remotes) == 0 {
		return domain.Errorf(domain.ErrInvalid, "%s takes no login; `aloft login` lists the sites", w.Params.Infra)
	}
	// If none has the site, the first says what it does have.
	remote := remotes[max(slices.IndexFunc(remotes, func(r infra.Remote) bool { return !r.Lacks(w.Owner.ID, site) }), 0)]
	start := progress.Phase(ctx, "Logging in to %s", site)
	enter := remote.Login
	if personal, ok := remote.(infra.Personal); ok && w.Params.InstallKey && !remote.Lacks(w.Owner.ID, site) {
		enter = personal.InstallKey
	} else if !ok && w.Params.InstallKey {
		return domain.Errorf(domain.ErrInvalid, "%s has no personal accounts, and so no key to install; leave out --install-key", site)
	}
	if err := enter(ctx, w.Owner, site); err != nil {
		return err
	}
	progress.Done(ctx, start, "Logged in to %s", site)
	return nil
}

// settleTimeout is how long a refresh waits for a lost cluster's workflow to give it its new status.
const settleTimeout = 10 * time.Second

func (a *Activities) check(ctx context.Context, w *work) (rest.Checked, error) {
	sites, err := a.Fleet.Check(ctx, a.Store, w.Owner, w.space, w.Params.Names...)
	enabled := map[string][]string{}
	for _, site := range sites {
		if site.Enabled {
			enabled[a.Fleet.Traits(site.Kind).Title] = []string{"compute"}
		}
	}
	return rest.Checked{w.Workspace: enabled}, err
}

// refresh asks the sites about the clusters that a status names, and then lists them.
func (a *Activities) refresh(ctx context.Context, w *work) ([]rest.Cluster, error) {
	filter := store.ClusterFilter{Names: w.Params.Names, Hidden: w.Params.Hidden}
	if !w.Params.AllUsers {
		filter.Owner = w.Owner.ID
	}
	clusters, err := a.Store.Clusters(ctx, filter)
	if err != nil {
		return nil, err
	}
	var held []domain.Allocation
	for _, c := range clusters {
		if c.Allocation != nil && c.Allocation.State.Live() && c.Allocation.State != domain.AllocationCreating {
			held = append(held, *c.Allocation)
		}
	}
	for login, allocations := range infra.ByLogin(held) {
		asking := ctx
		if login.Owner != w.Owner.ID {
			if site, _ := a.Fleet.Site(login.Owner, allocations[0].Placement); is[infra.Gate](site) {
				continue // only its watcher uses that login
			}
			asking = link.WithTerminal(ctx, nil)
		}
		if err := a.Fleet.Observe(asking, a.Store, allocations); err != nil {
			progress.Warn(ctx, "Could not ask %s: %v", login.Infra(), err)
		}
	}
	wait, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	_ = a.Store.Await(wait, store.AllocationsTopic, func() (bool, error) {
		clusters, err = a.Store.Clusters(ctx, filter)
		return !slices.ContainsFunc(clusters, func(c domain.Cluster) bool { return c.Allocation != nil && !c.Allocation.State.Live() }), err
	})
	rows := rest.Clusters(clusters, a.Fleet.Title)
	if w.Params.Discreet {
		rows = rest.Discreet(rows, w.Owner.ID)
	}
	return rows, err
}
