package head

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/joblog"
	"github.com/aloft-run/aloft/internal/agentapi"
)

const (
	// eventPreemption is the one event of a hook that is not a domain.Release.
	eventPreemption    = "preemption"
	defaultHookTimeout = time.Hour
)

// hooks is the cluster's. The head's mu guards it.
type hooks struct {
	list  []agentapi.Hook
	job   agentapi.Job // whose variables they get
	fired []string     // events
}

func (k *hooks) update(s agentapi.Submission) {
	if s.Hooks == nil {
		return
	}
	if k.list = s.Hooks; s.Job != nil {
		k.job = *s.Job
	}
}

// startHooks runs an event's hooks, unless it has before: in their order, and on all
// nodes at once. It is called under mu, and what it returns is closed when they are over.
func (h *Head) startHooks(event string) <-chan struct{} {
	done := make(chan struct{})
	due := slices.DeleteFunc(slices.Clone(h.hooks.list), func(k agentapi.Hook) bool { return !slices.Contains(k.Events, event) })
	if len(due) == 0 || h.queue == nil || slices.Contains(h.hooks.fired, event) {
		close(done)
		return done
	}
	h.hooks.fired, h.chores = append(h.hooks.fired, event), append(h.chores, done)

	// Output goes to the latest running job's log while that is open.
	aside := joblog.NewAside(filepath.Join(cmp.Or(h.config.Lasting, filepath.Join(h.config.Home, ".aloft")), "hooks", url.PathEscape(h.config.ClusterName)+".log"))
	logs := []*joblog.Log{aside}
	for _, id := range h.unfinished() {
		if log := h.active[id].log; log != nil {
			logs = []*joblog.Log{log, aside}
		}
	}
	job, slots := h.hooks.job, h.everywhere()
	var nodes sync.WaitGroup
	for node := range slots {
		nodes.Go(func() {
			for i, hook := range due {
				spec := h.rankSpec(job, agentapi.StageRun, slots, node)
				spec.ID.Stage, spec.Script = agentapi.Stage(fmt.Sprintf("%s-hook-%d", event, i)), hook.Run
				spec.Env["ALOFT_HOOK_EVENT"] = event
				h.chore(event+" hook", node, spec, cmp.Or(hook.Timeout, defaultHookTimeout), logs...)
			}
		})
	}
	go func() {
		defer close(done)
		nodes.Wait()
		aside.Close()
	}()
	return done
}

// chore runs a script whose failure changes nothing. Its output goes to the first of logs that is open.
func (h *Head) chore(name string, node int, spec agentapi.RankSpec, timeout time.Duration, logs ...*joblog.Log) {
	writer := func(prefix string) func([]byte) bool {
		streams := make([]*joblog.Stream, len(logs))
		for i, log := range logs {
			streams[i] = log.Stream(prefix)
		}
		return func(p []byte) bool {
			return slices.ContainsFunc(streams, func(s *joblog.Stream) bool { return s.Add(p) })
		}
	}
	overdue, cancel := context.WithTimeout(h.life, timeout)
	defer cancel()
	ctx, giveUp := context.WithCancel(h.life)
	defer giveUp()
	defer context.AfterFunc(overdue, func() { time.AfterFunc(cancelWait, giveUp) })()
	x := script{
		spec: spec, runner: h.runner(node), stopped: overdue,
		output:  func(int) func([]byte) bool { return writer(fmt.Sprintf("(%s, %s) ", name, nodeName(node))) },
		persist: func(since time.Time, _ error) bool { return time.Since(since) < hurryWait },
	}.run(ctx)

	var outcome string
	switch {
	case x.err == nil && x.code == 0:
		return
	case overdue.Err() != nil:
		outcome = fmt.Sprintf("was ended after %v", timeout)
	case x.err != nil:
		outcome = fmt.Sprintf("could not be run: %v", x.err)
	default:
		outcome = fmt.Sprintf("exited with code %d", x.code)
	}
	writer("aloft: ")(fmt.Appendf(nil, "the %s on %s %s\n", name, nodeName(node), outcome))
}

// Chores says how far the hooks and callbacks are.
func (h *Head) Chores(context.Context, struct{}) (count agentapi.Chores, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, done := range h.chores {
		select {
		case <-done:
			count.Over++
		default:
			count.Running++
		}
	}
	return count, nil
}

// awaitChores returns when no hook or callback is running, or ctx ends.
func (h *Head) awaitChores(ctx context.Context) {
	for i := 0; ; i++ {
		h.mu.Lock()
		chores := h.chores
		h.mu.Unlock()
		if i == len(chores) {
			return
		}
		select {
		case <-chores[i]:
		case <-ctx.Done():
			return
		}
	}
}
