package task

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// SkyPilot's defaults for a pool that scales.
const (
	defaultUpscaleDelay   = 5 * time.Minute
	defaultDownscaleDelay = 20 * time.Minute
)

// Scaling fills in the section's defaults.
func (p Pool) Scaling() domain.Scaling {
	if p.MaxWorkers == 0 {
		return domain.Scaling{Min: p.Workers, Max: p.Workers}
	}
	delay := func(seconds *int, otherwise time.Duration) time.Duration {
		if seconds == nil {
			return otherwise
		}
		return time.Duration(*seconds) * time.Second
	}
	return domain.Scaling{
		Min: p.MinWorkers, Max: p.MaxWorkers, Threshold: cmp.Or(p.QueueLengthThreshold, 1),
		Up: delay(p.UpscaleDelaySeconds, defaultUpscaleDelay), Down: delay(p.DownscaleDelaySeconds, defaultDownscaleDelay),
	}
}

const onPoolJobs = "a pool's file only sets its workers up; put it in the jobs that you send with `aloft jobs launch --pool`"

// PoolNotices is what a worker pool's own file adds.
func (f *File) PoolNotices() []Notice {
	all := notices([]gap{{"pipeline", len(f.Tasks) > 1, refuse, "a pool's file holds one task; remove the others"}}, f.Lines)
	t := &f.Tasks[0]
	all = append(all, notices([]gap{
		{"pool", t.Pool == nil, refuse, "is missing; add a section such as `pool: {workers: 2}`"},
		{"run", t.Run != "", refuse, onPoolJobs},
		{"max_duration", t.MaxDurationSeconds > 0, refuse, onPoolJobs},
		{"event_callback", t.EventCallback != "", warn, "has no effect: " + onPoolJobs},
	}, t.Lines)...)
	for _, r := range t.Candidates {
		all = append(all, notices([]gap{
			{"resources.autostop", r.Autostop != nil && r.Autostop.Enabled, warn, "has no effect: to free idle workers, give min_workers and max_workers"},
			{"resources.priority", r.Priority != 0, warn, "has no effect: " + onPoolJobs},
		}, r.Lines)...)
	}
	return inOrder(all)
}

// PoolJobNotices is what a managed job adds when it runs in a worker pool.
func (f *File) PoolJobNotices() []Notice {
	const theirs = "has no effect in a pool, whose workers have their own; put it in the pool's file"
	all := append(f.JobNotices(), notices([]gap{
		{"execution", f.Execution == Parallel, refuse, "a job group cannot run in a pool; launch it without --pool"},
	}, f.Lines)...)
	for i := range f.Tasks {
		t, config := &f.Tasks[i], f.Tasks[i].Config
		config.ActiveWorkspace = ""
		all = append(all, notices([]gap{
			{"config", !reflect.ValueOf(config).IsZero(), warn, theirs},
			{"resources.hooks", slices.ContainsFunc(t.Candidates, func(r Resources) bool { return len(r.Hooks) > 0 || r.AutostopHook != nil }), warn, theirs},
			{"setup", t.Setup != "", warn, theirs},
			{"file_mounts", len(t.Mounts) > 0, warn, theirs},
			{"volumes", len(t.Volumes) > 0, warn, theirs},
			{"resources.ports", slices.ContainsFunc(t.Candidates, func(r Resources) bool { return len(r.Ports) > 0 }), warn, theirs},
		}, t.Lines)...)
	}
	return inOrder(all)
}

// PlanNotices is for a file of which only the places are asked, and which may be a job's or a pool's.
func (f *File) PlanNotices() []Notice {
	if f.Tasks[0].Pool != nil {
		return f.PoolNotices()
	}
	return f.JobNotices()
}
