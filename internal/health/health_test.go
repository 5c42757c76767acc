package health

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// fake is a service that can be refused or silent.
type fake struct{ refuses, hangs atomic.Bool }

func (f *fake) probe(ctx context.Context) error {
	if f.hangs.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if f.refuses.Load() {
		return errors.New("failed to connect to `user=ada database=private`: dial tcp 10.1.2.3:5432: connection refused")
	}
	return nil
}

func ask(m *Monitor, path string) (int, string) {
	reply := httptest.NewRecorder()
	m.Probes()[path].ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Code, reply.Body.String()
}

func requireProbes(t *testing.T, m *Monitor, live, ready int, said string) {
	t.Helper()
	status, body := ask(m, rest.PathLive)
	require.Equal(t, live, status, body)
	status, body = ask(m, rest.PathReady)
	require.Equal(t, ready, status, body)
	require.Contains(t, body, said)
	require.NotRegexp(t, `ada|private|10\.1`, body)
}

func TestReadinessFollowsTheServicesThatARoleNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store, temporal fake
		m := New(zap.NewNop())
		requireProbes(t, m, 200, 503, `{"name":"process","cause":"it is starting"}`)
		m.Start(t.Context(), Service{Name: Store, Probe: store.probe}, Service{Name: Temporal, Probe: temporal.probe, Optional: true})
		requireProbes(t, m, 200, 200, `{"name":"store"}`)

		temporal.hangs.Store(true)
		time.Sleep(10 * time.Second)
		requireProbes(t, m, 200, 200, `{"name":"temporal","cause":"it does not answer"}`)
		store.refuses.Store(true)
		time.Sleep(10 * time.Second)
		requireProbes(t, m, 200, 503, `{"name":"store","cause":"the connection is refused"}`)
		store.refuses.Store(false)
		time.Sleep(10 * time.Second)
		requireProbes(t, m, 200, 200, `{"name":"store"}`)
		m.Drain()
		requireProbes(t, m, 200, 503, "it is draining")
	})
}

func TestOnlyALoopThatIsStuckOfItselfEndsLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store fake
		m := New(zap.NewNop())
		m.Start(t.Context(), Service{Name: Store, Probe: store.probe})
		ctx := With(t.Context(), m)

		Begin(ctx, "admitter").End()
		turn := Begin(ctx, "dispatcher")
		for range 10 {
			time.Sleep(time.Minute)
			turn.Advance()
		}
		requireProbes(t, m, 200, 200, `{"name":"admitter"},{"name":"dispatcher"}`)

		store.hangs.Store(true)
		time.Sleep(time.Hour)
		requireProbes(t, m, 200, 503, `{"name":"dispatcher"}`)
		store.hangs.Store(false)
		time.Sleep(time.Minute)
		requireProbes(t, m, 200, 200, `{"name":"dispatcher"}`)

		time.Sleep(2 * time.Minute)
		requireProbes(t, m, 503, 503, `{"name":"dispatcher","cause":"it has made no progress`)
		turn.End()
		requireProbes(t, m, 200, 200, `{"name":"dispatcher"}`)
	})
}

// board is a [Board] in memory.
type board struct {
	mu      sync.Mutex
	reports map[string]domain.WorkerReport
	seen    map[string]time.Time
	deaf    atomic.Bool // as to a worker that was killed
	waiting domain.Queue
}

func (b *board) ReportWorker(_ context.Context, r domain.WorkerReport) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.deaf.Load() {
		b.reports[r.ID], b.seen[r.ID] = r, time.Now()
	}
	return nil
}

func (b *board) ForgetWorker(_ context.Context, id string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.reports, id)
	return nil
}

func (b *board) WorkerReports(_ context.Context, since time.Time) (found []domain.WorkerReport, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, r := range b.reports {
		if !b.seen[id].Before(since) {
			found = append(found, r)
		}
	}
	return found, nil
}

func (b *board) Unstarted(context.Context) (domain.Queue, error) { return b.waiting, nil }

func TestAnAPIKnowsWhyWorkWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, api := &board{reports: map[string]domain.WorkerReport{}, seen: map[string]time.Time{}}, New(zap.NewNop())
		after := func(d time.Duration, workers int, problem string) {
			t.Helper()
			time.Sleep(d)
			work, err := api.Work(t.Context(), b)
			require.NoError(t, err)
			require.Equal(t, workers, work.Workers)
			require.Equal(t, problem, work.Problem)
		}
		worker := func(ctx context.Context, temporal *fake) *Monitor {
			m := New(zap.NewNop())
			m.Enlist()
			m.Start(ctx, Service{Name: Temporal, Probe: temporal.probe})
			go m.Report(ctx, b)
			return m
		}
		after(0, 0, "no worker is running")

		var first, second fake
		running, stop := context.WithCancel(t.Context())
		inCharge := worker(running, &first)
		worker(running, &second)
		first.refuses.Store(true)
		after(9*time.Second, 2, "")
		second.refuses.Store(true)
		after(9*time.Second, 2, "no worker can reach Temporal")
		first.refuses.Store(false)
		second.refuses.Store(false)

		b.waiting = domain.Queue{Depth: 1, Oldest: time.Now()}
		after(9*time.Second, 2, "")
		after(overdue, 2, "the workers have left requests unstarted for over 30s")
		turn := Begin(With(running, inCharge), "watcher")
		after(3*time.Minute, 2, "a worker's watcher is stuck, and that worker needs a restart")
		turn.End()

		b.waiting = domain.Queue{}
		b.deaf.Store(true)
		after(reportLife+time.Second, 0, "no worker is running")
		b.deaf.Store(false)
		after(reportEvery+time.Second, 2, "")
		stop()
		after(time.Millisecond, 0, "no worker is running")
	})
}
