package head

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// Shutdown begins to run the hooks for how, cancel every job and end the peers. [Head.Done] says when that is over.
func (h *Head) Shutdown(how domain.Release, reason string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.fate != "" { // the jobs are in their grace, which this cuts short
		h.cancel(h.unfinished(), reason)
	}
	h.close(how, reason, nil)
}

func (h *Head) unfinished() []int { return slices.Sorted(maps.Keys(h.active)) }

// Done is closed when the cluster has ended: by [Head.Shutdown], by autostop, or by what befell a node.
func (h *Head) Done() <-chan struct{} { return h.life.Done() }

// close starts the end of the cluster, under mu. If last is not nil, it is journalled after the jobs' results.
func (h *Head) close(how domain.Release, reason string, last *agentapi.Event) {
	if h.closing {
		return
	}
	h.closing = true
	slog.Info("ending the cluster", "reason", reason)
	h.idle.disarm()
	hooked, interrupted := h.startHooks(string(how)), h.fate != ""
	go func() {
		defer h.end()
		<-hooked
		h.mu.Lock()
		jobs := slices.Collect(maps.Values(h.active))
		if !interrupted {
			h.cancel(h.unfinished(), reason)
		}
		h.mu.Unlock()
		for _, j := range jobs {
			<-j.done
		}
		h.awaitChores(context.Background())
		if last != nil {
			h.journal.Record(*last)
		}
		var wg sync.WaitGroup
		for _, p := range h.peers {
			wg.Go(func() {
				if err := p.shutdown(reason); err != nil {
					slog.Warn("cannot end a peer", "addr", p.addr, "error", err)
				}
			})
		}
		wg.Wait()
	}()
}
