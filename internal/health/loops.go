package health

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

// A turn is stuck once it has made no progress through this many probes in a row that all
// passed. So neither an outage counts against it, nor the time that the process was suspended.
const stuckProbes = int32(2 * time.Minute / probeEvery)

type monitorKey struct{}

// With returns a context in which loops are watched by m.
func With(ctx context.Context, m *Monitor) context.Context {
	return context.WithValue(ctx, monitorKey{}, m)
}

// Turn is one round of a loop's work. Between turns a loop only waits for news, and cannot be stuck.
type Turn struct {
	monitor *Monitor // nil if nobody watches
	loop    string
	start   time.Time
	idle    atomic.Int32 // probes since its last progress
}

// Begin notes that a loop has begun a turn, which must not wait for a site or an agent.
func Begin(ctx context.Context, loop string) *Turn {
	t := &Turn{loop: loop, start: time.Now()}
	if t.monitor, _ = ctx.Value(monitorKey{}).(*Monitor); t.monitor != nil {
		t.monitor.mu.Lock()
		defer t.monitor.mu.Unlock()
		t.monitor.loops[loop] = t
	}
	return t
}

// Advance notes that a long turn is getting on.
func (t *Turn) Advance() { t.idle.Store(0) }

// End notes that the turn is over, whether or not it has succeeded.
func (t *Turn) End() {
	metrics.Turned(t.loop, t.start)
	if m := t.monitor; m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.loops[t.loop] == t {
			m.loops[t.loop] = nil
		}
	}
}

// ageTurns follows each probe, under mu.
func (m *Monitor) ageTurns(passed bool) {
	for name, t := range m.loops {
		switch {
		case t == nil:
		case !passed:
			t.Advance()
		case t.idle.Add(1) == stuckProbes:
			m.log.Error("a loop is stuck; restart this process", zap.String("loop", name), zap.Time("since", t.start))
		}
	}
}

// loopChecks is called under mu.
func (m *Monitor) loopChecks() []domain.Check {
	checks := []domain.Check{}
	for _, name := range slices.Sorted(maps.Keys(m.loops)) {
		check := domain.Check{Name: name}
		if t := m.loops[name]; t != nil && t.idle.Load() >= stuckProbes {
			check.Cause = "it has made no progress for over 2 minutes"
		}
		checks = append(checks, check)
	}
	return checks
}
