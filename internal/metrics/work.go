package metrics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/aloft-run/aloft/internal/domain"
)

// Process holds the instruments that any layer may record to. Every [Metrics] shows them.
// No label takes a user's text, an id or a site's name, so the number of series is fixed.
var Process = prometheus.NewRegistry()

// Waits are the buckets for what may take from a moment to a night in a site's queue.
var Waits = []float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 120, 600, 3600, 6 * 3600}

var (
	shared = promauto.With(Process)

	phases = shared.NewHistogramVec(prometheus.HistogramOpts{
		Name: "aloft_launch_phase_seconds", Help: "Time taken by each phase of a launch.", Buckets: Waits,
	}, []string{"phase", "infra", "outcome"})
	queries = shared.NewHistogramVec(prometheus.HistogramOpts{
		Name: "aloft_queue_query_seconds", Help: "Time taken by the store's queries for listings and for waiting work.", Buckets: seconds,
	}, []string{"query"})
	recoveries = shared.NewCounterVec(prometheus.CounterOpts{
		Name: "aloft_recoveries_total", Help: "Attempts of managed tasks that ended in a recovery.",
	}, []string{"cause"})
	schedulerCalls = shared.NewHistogramVec(prometheus.HistogramOpts{
		Name: "aloft_scheduler_call_seconds", Help: "Time taken by calls to Slurm, Kubernetes and the hosts of pools.", Buckets: seconds,
	}, []string{"scheduler", "call", "outcome"})
	turns = shared.NewHistogramVec(prometheus.HistogramOpts{
		Name: "aloft_loop_turn_seconds", Help: "Time taken by one turn of a worker's loop.", Buckets: seconds,
	}, []string{"loop"})
	logins = shared.NewCounterVec(prometheus.CounterOpts{Name: "aloft_link_logins_total", Help: "SSH logins."}, []string{"outcome"})

	// LinksUp counts the SSH links that are open.
	LinksUp = shared.NewGauge(prometheus.GaugeOpts{Name: "aloft_links_up", Help: "SSH links that are open."})
	// LinksNeedingLogin counts those that wait for their user.
	LinksNeedingLogin = shared.NewGauge(prometheus.GaugeOpts{Name: "aloft_links_needing_login", Help: "SSH links that are down until their user answers a prompt."})
	// LinkDrops counts the links that ended while they were wanted.
	LinkDrops = shared.NewCounter(prometheus.CounterOpts{Name: "aloft_link_drops_total", Help: "SSH links that ended while they were wanted."})
)

// The causes of a recovery that are no [domain.EndCause].
const (
	CauseExitCode = "exit_code"
	CauseLaunch   = "launch"
	causeOther    = "other"
)

var causes = []string{
	string(domain.CauseTerminated), string(domain.CauseTimeLimit), string(domain.CauseSuperseded), string(domain.CauseLost),
	CauseExitCode, CauseLaunch, causeOther,
}

// A rate over a series that appears with its first event would miss that event.
func init() {
	for _, cause := range causes {
		recoveries.WithLabelValues(cause)
	}
	for _, outcome := range []Outcome{OK, Refused, Failed, NeedsLogin} {
		logins.WithLabelValues(string(outcome))
	}
}

// Outcome is how something ended.
type Outcome string

// The outcomes.
const (
	OK         Outcome = "ok"
	Refused    Outcome = "refused" // the other side answered, and said no
	Failed     Outcome = "error"   // no answer, or a fault that may pass
	NeedsLogin Outcome = "needs_login"
	Cancelled  Outcome = "cancelled"
)

// OutcomeOf sorts an error.
func OutcomeOf(err error) Outcome {
	switch kind := domain.KindOf(err); {
	case err == nil:
		return OK
	case kind == domain.ErrCancelled || errors.Is(err, context.Canceled):
		return Cancelled
	case kind == domain.ErrNeedsLogin:
		return NeedsLogin
	case kind != "":
		return Refused
	}
	return Failed
}

// Phase is a part of a launch.
type Phase string

// The phases, in their usual order.
const (
	PhaseAdmission Phase = "admission" // from a managed job's submission to its first attempt
	PhasePickup    Phase = "pickup"    // from a launch's acceptance until its workflow takes it
	PhasePlan      Phase = "plan"
	PhaseProvision Phase = "provision" // asking the site
	PhaseNodes     Phase = "nodes"     // from deciding to ask until every agent listens
	PhaseSync      Phase = "sync"
	PhaseSubmit    Phase = "submit"
	PhaseTotal     Phase = "total" // from the launch's acceptance to its end
)

// Ended records a phase on a kind of infrastructure, which is empty before one is chosen.
func (p Phase) Ended(kind string, start time.Time, err error) {
	// The start may be by another machine's clock.
	phases.WithLabelValues(string(p), kind, string(OutcomeOf(err))).Observe(max(0, time.Since(start).Seconds()))
}

// Query times one of the store's queries, until done is called.
func Query(name string) (done func()) {
	timer := prometheus.NewTimer(queries.WithLabelValues(name))
	return func() { timer.ObserveDuration() }
}

// Recovered counts a recovery. A newer agent may give a cause that we do not know.
func Recovered(cause string) {
	if !slices.Contains(causes, cause) {
		cause = causeOther
	}
	recoveries.WithLabelValues(cause).Inc()
}

// Called records a call to a scheduler. Both names must come from our own code.
func Called(scheduler, call string, start time.Time, outcome Outcome) {
	schedulerCalls.WithLabelValues(scheduler, call, string(outcome)).Observe(time.Since(start).Seconds())
}

// LoggedIn counts a try at an SSH login.
func LoggedIn(err error) { logins.WithLabelValues(string(OutcomeOf(err))).Inc() }

// Turned records one turn of a loop.
func Turned(loop string, start time.Time) {
	turns.WithLabelValues(loop).Observe(time.Since(start).Seconds())
}
