package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/activities"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/store"
)

const (
	// After a failure the pause doubles from the first to the longest.
	firstPause   = 20 * time.Millisecond
	longestPause = 5 * time.Second
	// silenceNoticed is how long a head agent may be out of reach before users are told.
	silenceNoticed = 5 * time.Second
)

// watcher keeps the store in step with the world: it has a goroutine for each
// login, which asks the site, and one for each head agent, which collects its records.
type watcher struct {
	*activities.Activities
	all    sync.WaitGroup
	logins map[infra.Login]*login
	heads  map[string]context.CancelFunc // by allocation
}

// login is the watch on one site.
type login struct {
	stop context.CancelFunc
	look chan struct{} // asks for a look at once

	mu          sync.Mutex
	allocations []domain.Allocation
}

func newWatcher(steps *activities.Activities) *watcher {
	return &watcher{Activities: steps, logins: map[infra.Login]*login{}, heads: map[string]context.CancelFunc{}}
}

func (w *watcher) run(ctx context.Context) {
	defer w.all.Wait()
	for {
		err := w.Store.Await(ctx, store.AllocationsTopic, func() (bool, error) { return false, w.align(ctx) })
		if !sleep(ctx, time.Second) {
			return
		}
		w.Log.Warn("cannot list the allocations to watch", zap.Error(err))
	}
}

// align starts and stops watches to match the allocations in the store.
func (w *watcher) align(ctx context.Context) error {
	allocations, err := w.Store.WatchedAllocations(ctx)
	if err != nil {
		return err
	}
	groups, running := infra.ByLogin(allocations), map[string]bool{}
	for key, group := range groups {
		l := w.logins[key]
		if l == nil {
			watch, stop := context.WithCancel(ctx)
			l = &login{stop: stop, look: make(chan struct{}, 1), allocations: group}
			w.logins[key] = l
			w.all.Go(func() { w.watchSite(watch, l) })
		}
		l.set(group)
		for _, a := range group {
			if running[a.ID] = a.State == domain.AllocationRunning; running[a.ID] && w.heads[a.ID] == nil {
				follow, stop := context.WithCancel(ctx)
				w.heads[a.ID] = stop
				w.all.Go(func() { w.followHead(follow, a, l) })
			}
		}
	}
	for key, l := range w.logins {
		if groups[key] == nil {
			l.stop()
			delete(w.logins, key)
		}
	}
	for id, stop := range w.heads {
		if !running[id] {
			stop()
			delete(w.heads, id)
		}
	}
	return nil
}

// set replaces the allocations. One that has begun to wait is a reason to wait differently.
func (l *login) set(allocations []domain.Allocation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.allocations = allocations
	if slices.ContainsFunc(allocations, func(a domain.Allocation) bool { return a.State == domain.AllocationQueued }) {
		l.prompt()
	}
}

func (l *login) get() []domain.Allocation {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.allocations
}

func (l *login) prompt() {
	select {
	case l.look <- struct{}{}:
	default:
	}
}

func (w *watcher) watchSite(ctx context.Context, l *login) {
	first := l.get()[0]
	site, err := w.Fleet.Site(first.Owner, first.Placement)
	if err != nil {
		w.Log.Error("cannot watch a site", zap.Error(err))
		return
	}
	for failing := false; ctx.Err() == nil; {
		err := w.Fleet.Observe(ctx, w.Store, l.get())
		if err != nil && !failing && ctx.Err() == nil {
			w.Log.Warn("cannot ask a site about its allocations", zap.String("site", infra.LoginOf(first).Infra()), zap.Error(err))
		}
		failing = err != nil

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
			reached := time.Now()
			err = w.Collector.Follow(ctx, a.ID, head)
			if silentSince = time.Now(); silentSince.Sub(reached) > longestPause {
				pause = firstPause
			}
		} else if !noticed && time.Since(silentSince) > silenceNoticed {
			noticed = w.Store.SetNotice(ctx, a, "No contact since "+silentSince.UTC().Format(time.DateTime)+" UTC: "+err.Error()) == nil
		}
		l.prompt()
		if !sleep(ctx, pause) {
			return
		}
		if pause = min(2*pause, longestPause); pause == longestPause && !noticed {
			w.Log.Warn("cannot collect a cluster's records", zap.String("cluster", a.ClusterName), zap.Error(err))
		}
	}
}
