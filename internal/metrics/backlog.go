package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/aloft-run/aloft/internal/domain"
)

// backlogTimeout leaves a scrape time for the rest while the store is silent.
const backlogTimeout = 2 * time.Second

var (
	depthDesc = prometheus.NewDesc("aloft_queue_depth", "Work that waits, in the whole installation.", []string{"queue"}, nil)
	ageDesc   = prometheus.NewDesc("aloft_queue_oldest_seconds", "How long the oldest of it has waited.", []string{"queue"}, nil)
	tasksDesc = prometheus.NewDesc("aloft_managed_tasks", "Unfinished managed tasks, in the whole installation.", []string{"status"}, nil)
	checkDesc = prometheus.NewDesc("aloft_health_check", "Whether a check of this process passes.", []string{"check"}, nil)
)

// Watch has each scrape read what waits in the store. If that fails, those series are left out.
func (m *Metrics) Watch(read func(context.Context) (domain.Backlog, error)) {
	m.registry.MustRegister(onScrape(func(gauge gaugeFunc) {
		ctx, cancel := context.WithTimeout(context.Background(), backlogTimeout)
		defer cancel()
		backlog, err := read(ctx)
		if err != nil {
			return
		}
		for name, queue := range map[string]domain.Queue{"requests": backlog.Requests, "admission": backlog.Jobs} {
			gauge(depthDesc, float64(queue.Depth), name)
			gauge(ageDesc, queue.Age().Seconds(), name)
		}
		for _, status := range domain.TaskStatuses {
			if !status.Finished() {
				gauge(tasksDesc, float64(backlog.Tasks[status]), string(status))
			}
		}
	}))
}

// WatchChecks has each scrape show the process's checks.
func (m *Metrics) WatchChecks(read func() []domain.Check) {
	m.registry.MustRegister(onScrape(func(gauge gaugeFunc) {
		for _, check := range read() {
			passes := 0.0
			if check.Cause == "" {
				passes = 1
			}
			gauge(checkDesc, passes, check.Name)
		}
	}))
}

type gaugeFunc func(desc *prometheus.Desc, value float64, label string)

// onScrape is a collector of gauges that are read when they are asked for.
type onScrape func(gaugeFunc)

// Describe names nothing, which lets the series come and go.
func (onScrape) Describe(chan<- *prometheus.Desc) {}

func (read onScrape) Collect(out chan<- prometheus.Metric) {
	read(func(desc *prometheus.Desc, value float64, label string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, label)
	})
}
