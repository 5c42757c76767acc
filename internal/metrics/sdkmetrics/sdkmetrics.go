// Package sdkmetrics shows the measurements of Temporal's SDK among the process's metrics.
package sdkmetrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"

	"github.com/aloft-run/aloft/internal/metrics"
)

// labels are the SDK's tags that are kept. Prometheus wants the same for every series
// of a metric, and takes an empty one as absent. The rest are constant, or about Nexus.
var labels = [...]string{"task_queue", "worker_type", "poller_type", "workflow_type", "activity_type", "operation", "status_code", "failure_reason", "cause"}

// Handler is for the MetricsHandler of a client's options. Names are the SDK's after "aloft_",
// with "_total" on a counter and "_seconds" on a timer.
func Handler() client.MetricsHandler { return handler{} }

// handler holds the values of the labels.
type handler [len(labels)]string

func (h handler) WithTags(tags map[string]string) client.MetricsHandler {
	for name, value := range tags {
		if i := slices.Index(labels[:], name); i >= 0 && value == "none" {
			h[i] = ""
		} else if i >= 0 {
			h[i] = value
		}
	}
	return h
}

func (h handler) Counter(name string) client.MetricsCounter {
	return counter{family(name+"_total", func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels[:])
	}).WithLabelValues(h[:]...)}
}

func (h handler) Gauge(name string) client.MetricsGauge {
	return gauge{family(name, func(name, help string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels[:])
	}).WithLabelValues(h[:]...)}
}

func (h handler) Timer(name string) client.MetricsTimer {
	return timer{family(name+"_seconds", func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: metrics.Waits}, labels[:])
	}).WithLabelValues(h[:]...)}
}

var (
	mu       sync.Mutex
	families = map[string]prometheus.Collector{}
)

// family returns the metric of a name, making it at its first use.
func family[V prometheus.Collector](name string, create func(name, help string) V) V {
	mu.Lock()
	defer mu.Unlock()
	vec, known := families[name].(V)
	if !known {
		vec = create("aloft_"+name, "Reported by Temporal's SDK.")
		_ = metrics.Process.Register(vec) // a name that Prometheus refuses is only not shown
		families[name] = vec
	}
	return vec
}

type (
	counter struct{ to prometheus.Counter }
	gauge   struct{ to prometheus.Gauge }
	timer   struct{ to prometheus.Observer }
)

func (c counter) Inc(by int64)         { c.to.Add(float64(max(by, 0))) }
func (g gauge) Update(value float64)   { g.to.Set(value) }
func (t timer) Record(d time.Duration) { t.to.Observe(d.Seconds()) }
