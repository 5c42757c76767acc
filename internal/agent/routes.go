package agent

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"sync"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
)

var pullBuffers = sync.Pool{New: func() any { return new([agentapi.MaxPull]byte) }}

func (a *agent) routes() http.Handler {
	mux := http.NewServeMux()
	for path, handler := range map[string]http.HandlerFunc{
		wire.PathJoin:   a.headOnly(action(func(_ context.Context, nodes []agentapi.Node) error { return a.head.Join(nodes) })),
		wire.PathSubmit: a.headOnly(action(func(_ context.Context, s agentapi.Submission) error { return a.head.Submit(s) })),
		wire.PathCancel: a.headOnly(action(a.head.Cancel)),
		wire.PathExpire: a.headOnly(action(a.head.Expire)),
		wire.PathChores: a.headOnly(wire.Handle(a.head.Chores)),
		wire.PathUsage:  a.headOnly(wire.Handle(a.head.Usage)),

		wire.PathShutdown:  a.shutdownAndWait,
		wire.PathPoll:      wire.Handle(a.poll),
		wire.PathLog:       a.readLog,
		wire.PathSyncPlan:  a.sync,
		wire.PathSyncApply: a.sync,

		wire.PathBuckets:   action(func(context.Context, struct{}) error { return nil }),
		wire.PathRankStart: wire.Handle(a.ranks.StartRank),
		wire.PathRankPull:  a.pullRank,
		wire.PathRankStop:  action(a.ranks.StopRank),
		wire.PathRankWarn:  action(a.ranks.WarnRank),
		wire.PathFate:      wire.Handle(a.awaitFate),
		wire.PathVisits:    wire.Handle(a.sessions.WatchVisits),
		wire.PathMeasure:   wire.Handle(a.meter.Measure),
	} {
		if path == wire.PathSubmit || path == wire.PathCancel || path == wire.PathShutdown || path == wire.PathSyncApply {
			handler = logged(handler)
		}
		mux.Handle("POST "+path, handler)
	}
	return mux
}

// logged notes which request a call that changes something serves.
func logged(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if id := r.Header.Get(wire.HeaderRequest); id != "" {
			slog.Info("the server calls", "request", id, "path", r.URL.Path)
		}
		handler(w, r)
	}
}

// action adapts a call that has no result.
func action[In any](f func(context.Context, In) error) http.HandlerFunc {
	return wire.Handle(func(ctx context.Context, in In) (struct{}, error) { return struct{}{}, f(ctx, in) })
}

func (a *agent) headOnly(handler http.HandlerFunc) http.HandlerFunc {
	if a.head != nil {
		return handler
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		wire.WriteError(w, domain.Errorf(domain.ErrInvalid, "this agent has rank %d and keeps no queue; call the head", a.config.Rank))
	}
}

func (a *agent) shutdownAndWait(w http.ResponseWriter, r *http.Request) {
	action(func(_ context.Context, reason string) error {
		a.shutdown(domain.Release(r.URL.Query().Get(wire.QueryRelease)), reason)
		<-a.ended.Done()
		return nil
	})(w, r)
}

func (a *agent) awaitFate(ctx context.Context, _ struct{}) (domain.EndCause, error) {
	ctx, cancel := a.untilEnded(ctx)
	defer cancel()
	return a.ranks.AwaitFate(ctx)
}

// untilEnded returns a context for a long wait, which must not hold up the agent's exit.
func (a *agent) untilEnded(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(a.ended, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (a *agent) poll(ctx context.Context, p agentapi.PollRequest) (agentapi.Changes, error) {
	ctx, cancel := a.untilEnded(ctx)
	defer cancel()
	return a.journal.Poll(ctx, p.Cursor, p.Wait)
}

func (a *agent) readLog(w http.ResponseWriter, r *http.Request) {
	part, err := wire.Read[wire.LogRange](r)
	if err != nil {
		wire.WriteError(w, err)
		return
	}
	log, err := statedir.Records(a.config.StateDir).ReadLog(r.Context(), part.Job, part.Offset, part.Length)
	if err != nil {
		wire.WriteError(w, err)
		return
	}
	defer log.Close()
	if _, err := io.Copy(w, log); err != nil {
		panic(http.ErrAbortHandler) // so that the caller sees a failure, and not a short log
	}
}

func (a *agent) sync(w http.ResponseWriter, r *http.Request) {
	if a.head != nil {
		release, err := a.head.Hold()
		if err != nil {
			wire.WriteError(w, err)
			return
		}
		defer release()
	}
	a.home.SyncHandler().ServeHTTP(w, r)
}

func (a *agent) pullRank(w http.ResponseWriter, r *http.Request) {
	pull, err := wire.Read[agentapi.RankPull](r)
	if err != nil {
		wire.WriteError(w, err)
		return
	}
	ctx, cancel := a.untilEnded(r.Context())
	defer cancel()
	buf := pullBuffers.Get().(*[agentapi.MaxPull]byte)
	defer pullBuffers.Put(buf)
	switch out, err := a.ranks.PullRank(ctx, pull, buf[:]); {
	case err != nil:
		wire.WriteError(w, err)
	case out.ExitCode != nil:
		w.Header().Set(wire.HeaderExit, strconv.Itoa(*out.ExitCode))
		w.Header().Set(wire.HeaderCause, string(out.Cause))
		w.Header().Set(wire.HeaderOOM, strconv.FormatBool(out.OOM))
	default:
		w.Header().Set("Content-Length", strconv.Itoa(len(out.Data)))
		_, _ = w.Write(out.Data) // if it is lost, the head asks for the same offset again
	}
}
