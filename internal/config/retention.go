package config

import (
	"fmt"
	"time"
)

// Hours is an age in the settings. It may have a fraction; negative is for ever.
type Hours float64

// UnmarshalYAML reads a plain float64: the decoder panics when it puts "24" or 1e3 in a type of another name.
func (h *Hours) UnmarshalYAML(decode func(any) error) error { return decode((*float64)(h)) }

// maxHours is a century, well within what a time.Duration holds.
const maxHours = 876_000

func (h *Hours) or(fallback Hours) time.Duration {
	if h == nil {
		h = &fallback
	}
	if *h < 0 {
		return -1
	}
	return time.Duration(float64(*h) * float64(time.Hour))
}

// Retention holds how long the server keeps what is over. Nil is the default.
type Retention struct {
	Requests           *Hours `yaml:"requests_retention_hours"`
	ClusterEvents      *Hours `yaml:"cluster_event_retention_hours"`
	ClusterDebugEvents *Hours `yaml:"cluster_debug_event_retention_hours"`
	JobEvents          *Hours `yaml:"job_event_retention_hours"`
	Logs               *Hours `yaml:"logs_retention_hours"`
	Tasks              *Hours `yaml:"tasks_retention_hours"`
	Uploads            *Hours `yaml:"uploads_retention_hours"`
	Audit              *Hours `yaml:"audit_retention_hours"`
	Usage              *Hours `yaml:"usage_retention_hours"`
	Interval           *Hours `yaml:"retention_interval_hours"`
}

// Ages is [Retention] with its defaults. A negative age is for ever.
type Ages struct {
	Requests, ClusterEvents, ClusterDebugEvents, JobEvents, Logs, Tasks, Uploads, Audit, Usage time.Duration
}

// Ages returns how long each kind of record is kept.
func (r Retention) Ages() Ages {
	const day, week, month, year = 24, 7 * 24, 30 * 24, 365 * 24
	return Ages{
		Requests: r.Requests.or(day), ClusterEvents: r.ClusterEvents.or(month), ClusterDebugEvents: r.ClusterDebugEvents.or(month),
		JobEvents: r.JobEvents.or(month), Logs: r.Logs.or(month), Tasks: r.Tasks.or(day), Uploads: r.Uploads.or(week), Audit: r.Audit.or(year),
		Usage: r.Usage.or(week),
	}
}

// Every is the time between two sweeps, in the whole seconds that a Temporal Schedule takes.
func (r Retention) Every() time.Duration {
	return max(time.Second, r.Interval.or(1).Round(time.Second))
}

func (r Retention) check() error {
	for name, hours := range map[string]*Hours{
		"requests_retention_hours": r.Requests, "cluster_event_retention_hours": r.ClusterEvents,
		"cluster_debug_event_retention_hours": r.ClusterDebugEvents, "job_event_retention_hours": r.JobEvents, "logs_retention_hours": r.Logs,
		"tasks_retention_hours": r.Tasks, "uploads_retention_hours": r.Uploads, "retention_interval_hours": r.Interval,
		"audit_retention_hours": r.Audit, "usage_retention_hours": r.Usage,
	} {
		if hours != nil && !(*hours <= maxHours) {
			return fmt.Errorf("api_server.%s is %v; give at most %d, or a negative age to keep for ever", name, *hours, maxHours)
		}
	}
	if r.Interval != nil && *r.Interval <= 0 {
		return fmt.Errorf("api_server.retention_interval_hours is %v; give a positive number, or make the ages negative to keep everything", *r.Interval)
	}
	return nil
}
