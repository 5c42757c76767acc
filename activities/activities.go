// Package activities holds the steps that Aloft's workflows take in the world:
// in the store, on sites and on agents. Every step may run twice, and takes and
// returns only ids and places, since those go into a workflow's history.
//
// It is public only so that the layout is plain; programs extend Aloft through its REST API.
package activities

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/collect"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/prompt"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/stores"
	"github.com/aloft-run/aloft/internal/uploads"
)

const (
	heartbeatEvery = time.Second
	// complainAt is the attempt at which the user first hears of a passing fault.
	complainAt = 3
	// maxMessage is the most of an error that goes into a history.
	maxMessage = 32 << 10
)

// Activities is the set of steps, with what they work on.
type Activities struct {
	Home      config.Home
	TempDir   string // for scratch files
	Store     *store.Store
	Fleet     *infra.Fleet
	Uploads   *uploads.Store
	Buckets   *stores.Keeper
	Collector collect.Collector
	Limits    store.Limits
	Retention config.Retention
	// CallbackOnServer keeps an admin's event_callback from its node, since the worker runs it.
	CallbackOnServer bool
	Prompts          *prompt.Desk
	Log              *zap.Logger
}

// work is a request with the rows around it, as they were when a step began.
type work struct {
	domain.Request
	space   domain.Workspace
	cluster domain.Cluster // of an order
	spec    *store.Spec    // nil without a task
	managed *standing      // nil unless it launches a managed task
}

// onAnothers reports whether the request is an admin's order to someone else's cluster.
func (w *work) onAnothers() bool { return w.ClusterID != "" && w.cluster.Owner.ID != w.Owner.ID }

// step runs do for a request that still wants to go on.
func (a *Activities) step(ctx context.Context, requestID string, do func(context.Context, *work) error) error {
	return a.with(ctx, requestID, func(ctx context.Context, w *work) error {
		if w.Interrupted || w.Status.Finished() {
			return store.ErrInterrupted
		}
		return do(ctx, w)
	})
}

// with loads a request and runs do. Progress goes to the request's log, with no secret
// in that or in the error, and a login's questions go to its owner, if the login is theirs and they follow the log.
func (a *Activities) with(ctx context.Context, requestID string, do func(context.Context, *work) error) error {
	defer heartbeat(ctx)()
	w, err := a.load(ctx, requestID)
	if err != nil {
		return verdict(ctx, err, redact.New(nil)) // final if the request has expired
	}
	var secrets []string
	if w.spec != nil {
		secrets = w.spec.Secrets()
	}
	hide := redact.New(secrets)
	ctx = progress.With(ctx, func(lines string) {
		if err := a.Store.AppendRequestLog(context.WithoutCancel(ctx), requestID, hide.String(lines)); err != nil {
			a.Log.Warn("cannot write to a request's log", zap.String("request", requestID), zap.Error(err))
		}
	})
	if w.managed == nil && !w.onAnothers() && !w.Params.Unattended && a.Prompts.Attended(w.Request) {
		logged := ctx
		ctx = link.WithTerminal(ctx, func(ctx context.Context) (io.ReadWriteCloser, error) {
			return a.Prompts.Open(ctx, w.Request, func(id string) { progress.Say(logged, "%s", rest.SessionMarker(id)) })
		})
	}
	start := time.Now()
	err = witnessing(agentapi.WithRequest(ctx, w.origin()), func(ctx context.Context) error { return do(ctx, w) })
	a.logStep(ctx, w, start, err, hide)
	if domain.KindOf(err) == domain.ErrNeedsLogin && w.onAnothers() {
		progress.Warn(ctx, "Waiting for %s to log in, since this goes through their login and only they can answer it: %v", w.cluster.Owner.Name, err)
	} else if domain.KindOf(err) == domain.ErrNeedsLogin && w.ClusterID != "" {
		progress.Warn(ctx, "Waiting: %v", err)
	}
	if kind := domain.KindOf(err); w.managed != nil && err != nil && ctx.Err() == nil {
		if kind == domain.ErrForbidden || kind == domain.ErrInternal { // a refused login or a fault of ours must not end a managed job
			err = passing(err)
		}
		if kind = domain.KindOf(err); kind == "" || kind == domain.ErrNeedsLogin {
			_ = a.Store.NoteWait(ctx, w.ClusterID, hide.String(err.Error()), false) // it is only a hint
		}
	}
	return verdict(ctx, err, hide)
}

// witnessing runs do, and has it tried again if it fails after the store has failed it, in whatever words.
func witnessing(ctx context.Context, do func(context.Context) error) error {
	ctx = store.Witness(ctx)
	err := do(ctx)
	if store.Faltered(ctx) {
		return passing(err)
	}
	return err
}

func (a *Activities) load(ctx context.Context, requestID string) (*work, error) {
	w, err := new(work), error(nil)
	if w.Request, err = a.Store.Request(ctx, requestID); err != nil {
		return nil, err
	}
	if w.space, err = a.Store.Workspace(ctx, w.Workspace); err != nil {
		return nil, err
	}
	if w.ClusterID != "" {
		if w.cluster, err = a.Store.Cluster(ctx, w.ClusterID); err != nil {
			return nil, err
		}
	}
	if w.JobID != 0 {
		attempt, err := a.Store.AttemptOn(ctx, w.ClusterID)
		if err != nil {
			return nil, err
		}
		s, err := a.standing(ctx, TaskRef{attempt.JobID, attempt.Task})
		if err != nil {
			return nil, err
		}
		w.managed, w.spec = &s, s.spec
	}
	if w.TaskID != "" && w.spec == nil {
		w.spec, err = a.Store.Task(ctx, w.TaskID)
	}
	return w, err
}

// verdict turns a step's error into one for Temporal: final if it is a domain.Error,
// and otherwise to be retried. It keeps only the text, since a cause would be stored too.
func verdict(ctx context.Context, err error, hide *redact.Redactor) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	message := storable(hide.String(err.Error()))
	if kind := domain.KindOf(err); kind != "" {
		// Benign keeps it out of the server's log: it is the user's to mend, and they are told.
		return temporal.NewApplicationErrorWithOptions(message, string(kind), temporal.ApplicationErrorOptions{
			NonRetryable: true, Category: temporal.ApplicationErrorCategoryBenign,
		})
	}
	if activity.GetInfo(ctx).Attempt == complainAt {
		progress.Warn(ctx, "Still trying: %s", message)
	}
	return errors.New(message)
}

// storable fits a message to Temporal. A failure that is not UTF-8 cannot be sent, and one of megabytes
// is refused or replaced. Either way the step would be tried for ever, and its user told nothing.
func storable(message string) string {
	if len(message) > maxMessage {
		message = message[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(message, "\ufffd")
}

// passing makes an error one that is retried, unless it calls for a login.
func passing(err error) error {
	if err == nil || domain.KindOf(err) == domain.ErrNeedsLogin {
		return err
	}
	return errors.New(err.Error())
}

// heartbeat shows Temporal that the step lives, and lets a cancellation reach it, until stop is called.
func heartbeat(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		tick := time.NewTicker(heartbeatEvery)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				// The SDK's own call would end the step whenever a busy server took over a second
				// to answer. It is needed only to end a step that is no longer wanted.
				if calledOff(activity.GetClient(ctx).RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken)) {
					activity.RecordHeartbeat(ctx)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// calledOff reports whether the answer to a heartbeat says that the step is cancelled or has timed out, or that an admin has paused or reset it.
func calledOff(answer error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](answer)
	return gone || temporal.IsCanceledError(answer) || errors.Is(answer, activity.ErrActivityPaused) || errors.Is(answer, activity.ErrActivityReset)
}
