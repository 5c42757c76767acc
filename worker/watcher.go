package worker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/health"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// After a failure the pause doubles from the first to the longest.
	firstPause   = 20 * time.Millisecond
	longestPause = 5 * time.Second
	// silenceNoticed is how long a head agent may be out of reach before users are told.
	silenceNoticed = 5 * time.Second
	// A look at a site costs by the allocation, and so does the least time until the next.
	restEach = 200 * time.Microsecond
)

// watcher keeps the store in step with the world: it has a goroutine for each
// login, which asks the site, and one for each head agent, which collects its records.
type watcher struct {
	*activities.Activities
	all      sync.WaitGroup
	revision int64 // of the allocations, as last read
	logins   map[infra.Login]*login
	watches  map[string]*watch // by allocation
	sampler  *sampler
}

type watch struct {
	login    infra.Login
	unfollow context.CancelFunc // nil until it runs
}

// login is the watch on one site.
type login struct {
	stop context.CancelFunc
	look chan struct{} // asks for a look at once

	mu          sync.Mutex
	allocations map[string]domain.Allocation
	queued      map[string]bool
}

func newWatcher(steps *activities.Activities) *watcher {
	return &watcher{Activities: steps, logins: map[infra.Login]*login{}, watches: map[string]*watch{}, sampler: newSampler(steps.Store, steps.Log)}
}

func (w *watcher) run(ctx context.Context) {
	defer w.all.Wait()
	w.all.Go(func() { w.sampler.write(ctx) })
	for {
		err := w.Store.Await(ctx, store.AllocationsTopic, func() (bool, error) { return false, w.align(ctx) })
		if !waits.Sleep(ctx, time.Second) {
			return
		}
		w.Log.Warn("cannot list the allocations to watch", zap.Error(err))
	}
}

// align starts and stops watches to match the allocations in the store.
func (w *watcher) align(ctx context.Context) error {
	defer health.Begin(ctx, "watcher").End()
	news, err := w.Store.AllocationsSince(ctx, w.revision)
	if err != nil {
		return err
	}
	w.revision = news.Revision
	for key, group := range infra.ByLogin(news.Watched) {
		w.add(ctx, key, group)
	}
	for _, id := range news.Over {
		w.drop(id)
	}
	return nil
}

func (w *watcher) add(ctx context.Context, key infra.Login, group []domain.Allocation) {
	l := w.logins[key]
	if l == nil {
		watching, stop := context.WithCancel(ctx)
		l = &login{stop: stop, look: make(chan struct{}, 1), allocations: map[string]domain.Allocation{}, queued: map[string]bool{}}
		w.logins[key] = l
		defer w.all.Go(func() { w.watchSite(watching, key, l) })
	}
	for _, a := range group {
		if w.watches[a.ID] == nil {
			w.watches[a.ID] = &watch{login: key}
		}
		l.put(a)
		if on := w.watches[a.ID]; a.State == domain.AllocationRunning && on.unfollow == nil {
			following, stop := context.WithCancel(ctx)
			on.unfollow = stop
			w.all.Go(func() { w.followHead(following, a, l) })
		}
	}
}

func (w *watcher) drop(id string) {
	on := w.watches[id]
	if on == nil {
		return
	}
	delete(w.watches, id)
	if on.unfollow != nil {
		on.unfollow()
	}
	if l := w.logins[on.login]; l.remove(id) {
		l.stop()
		delete(w.logins, on.login)
	}
}

// put adds or updates an allocation.
func (l *login) put(a domain.Allocation) {
	l.edit(a.ID, func() { l.allocations[a.ID] = a })
}

// remove reports whether the allocation was the last.
func (l *login) remove(id string) (last bool) {
	l.edit(id, func() {
		delete(l.allocations, id)
		last = len(l.allocations) == 0
	})
	return last
}

// edit changes one allocation. While any waits in the site's queue, that is a reason to look.
func (l *login) edit(id string, change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	if delete(l.queued, id); l.allocations[id].State == domain.AllocationQueued {
		l.queued[id] = true
	}
	if len(l.queued) > 0 {
		l.prompt()
	}
}

func (l *login) get() []domain.Allocation {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.AppendSeq(make([]domain.Allocation, 0, len(l.allocations)), maps.Values(l.allocations))
}

func (l *login) prompt() {
	select {
	case l.look <- struct{}{}:
	default:
	}
}

func (w *watcher) watchSite(ctx context.Context, key infra.Login, l *login) {
	site, err := w.Fleet.Site(key.Owner, domain.Placement{Kind: key.Kind, Site: key.Site})
	if err != nil {
		w.Log.Error("cannot watch a site", zap.Error(err))
		return
	}
	for failing := false; ctx.Err() == nil; {
		allocations := l.get()
		if len(allocations) == 0 {
			return
		}
		err := w.Fleet.Observe(ctx, w.Store, allocations)
		if err != nil && !failing && ctx.Err() == nil {
			w.Log.Warn("cannot ask a site about its allocations", zap.String("site", key.Infra()), zap.Error(err))
		}
		failing = err != nil
		waits.Sleep(ctx, time.Duration(len(allocations))*restEach)

		wait, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			site.Await(wait, l.get())
		}()
		select {
		case <-wait.Done():
		case <-l.look:
		}
		stop()
	}
}

// followHead collects a head agent's records. When it cannot, that proves nothing:
// it has the site asked, tells the users, and goes on trying.
func (w *watcher) followHead(ctx context.Context, a domain.Allocation, l *login) {
	pause, silentSince, noticed := firstPause, time.Now(), a.Notice != ""
	for {
		head, err := w.Fleet.Agent(ctx, a, 0)
		if err == nil {
			if noticed {
				noticed = w.Store.SetNotice(ctx, a, "") != nil
			}
			if a.Unconfirmed {
				a.Unconfirmed = w.Store.Confirm(ctx, a.ID) != nil
			}
			reached := time.Now()
			sampling, stop := context.WithCancel(ctx)
			w.all.Go(func() { w.sampler.follow(sampling, a.ID, head) })
			err = w.Collector.Follow(ctx, a.ID, head)
			stop()
			if silentSince = time.Now(); silentSince.Sub(reached) > longestPause {
				pause = firstPause
			}
		} else if !noticed && time.Since(silentSince) > silenceNoticed {
			noticed = w.Store.SetNotice(ctx, a, "No contact since "+silentSince.UTC().Format(time.DateTime)+" UTC: "+err.Error()) == nil
		}
		l.prompt()
		if !waits.Sleep(ctx, pause) {
			return
		}
		if pause = min(2*pause, longestPause); pause == longestPause && !noticed {
			w.Log.Warn("cannot collect a cluster's records", zap.String("cluster", a.ClusterName), zap.Error(err))
		}
	}
}
