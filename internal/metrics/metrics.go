// Package metrics holds the server's Prometheus metrics. Those of calls and WebSockets have
// SkyPilot's names and labels, so that dashboards and alerts made for it keep working.
// The others begin with aloft_.
package metrics

import (
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
)

// Path is where metrics are served.
const Path = "/metrics"

const prefix = "sky_apiserver_"

// seconds run from a keystroke on one machine to a launch.
var seconds = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 20, 30, 60, 120}

var methods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}

// Metrics is one server's measurements, and the handler that shows them.
type Metrics struct {
	http.Handler

	registry    *prometheus.Registry
	requests    *prometheus.CounterVec
	durations   *prometheus.HistogramVec
	connections prometheus.Gauge
	closed      *prometheus.CounterVec
	latency     prometheus.Histogram
}

// New returns metrics that have counted nothing yet.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add, pid, call := promauto.With(registry), prometheus.Labels{"pid": strconv.Itoa(os.Getpid())}, []string{"path", "method", "status"}
	return &Metrics{
		Handler:  promhttp.HandlerFor(prometheus.Gatherers{registry, Process}, promhttp.HandlerOpts{}),
		registry: registry,
		requests: add.NewCounterVec(prometheus.CounterOpts{Name: prefix + "requests_total", Help: "Calls answered."}, call),
		durations: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_duration_seconds", Help: "Time taken by calls, other than streams.", Buckets: seconds,
		}, call),
		connections: add.NewGauge(prometheus.GaugeOpts{Name: prefix + "websocket_connections", Help: "Open SSH proxy sessions.", ConstLabels: pid}),
		closed: add.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "websocket_closed_total", Help: "SSH proxy sessions that have ended.", ConstLabels: pid,
		}, []string{"reason"}),
		latency: add.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "websocket_ssh_latency_seconds", Help: "Round trips to the SSH proxy, as its clients report them.", ConstLabels: pid, Buckets: seconds,
		}),
	}
}

// Text returns what a scrape would get.
func (m *Metrics) Text() string {
	var text strings.Builder
	families, _ := prometheus.Gatherers{m.registry, Process}.Gather() // what could be gathered will do
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&text, family)
	}
	return text.String()
}

// Call is a call that has been answered.
type Call struct {
	Route  string // the pattern, of which there are few, and not the URL
	Method string
	Status int
	Took   time.Duration
	Stream bool // it lasted as long as its client liked, so its time says nothing
}

// Answered counts a call.
func (m *Metrics) Answered(c Call) {
	if !slices.Contains(methods, c.Method) {
		c.Method = "OTHER" // or a caller could make series without end
	}
	labels := []string{c.Route, c.Method, strconv.Itoa(c.Status/100) + "xx"}
	m.requests.WithLabelValues(labels...).Inc()
	if !c.Stream {
		m.durations.WithLabelValues(labels...).Observe(c.Took.Seconds())
	}
}

// SessionOpened counts an SSH proxy session as open until closed is called.
func (m *Metrics) SessionOpened() (closed func(reason string)) {
	m.connections.Inc()
	return func(reason string) {
		m.closed.WithLabelValues(reason).Inc()
		m.connections.Dec()
	}
}

// SessionLatency records a round trip that a client measured.
func (m *Metrics) SessionLatency(milliseconds uint64) {
	m.latency.Observe(float64(milliseconds) / 1000)
}
