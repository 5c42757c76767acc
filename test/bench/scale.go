package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

// scale measures servers that hold many jobs. Each takes from minutes to an hour.
var scale = []benchmark{
	{"scale-real", atTwoSizes(realScale)},
	{"scale-split", deployed(splitScale)},
	{"scale-churn", churn},
	{"scale-simulated", atTwoSizes(simulatedScale)},
}

func realScale(s *session) {
	count := s.size(1000)
	w := s.world()
	w.StartServer()
	holdJobs(s, w, count, fmt.Sprint(count, " running jobs"))
	w.Run("jobs", "cancel", "--all", "--yes")
	awaitCount(w, domain.TaskCancelled, count)
}

func simulatedScale(s *session) {
	count := s.size(setting("ALOFT_BENCH_JOBS", 10_000))
	w := s.world()
	w.Config(fmt.Sprintf("jobs: {max_per_user: %d, max_per_site: %[1]d}", count))
	startSimulation(w, count)
	holdJobs(s, w, count, fmt.Sprintf("%d jobs on SIMULATED nodes", count))
}

// holdJobs has so many jobs run at once, and measures what that costs the server.
func holdJobs(s *session, w *harness.World, count int, what string) {
	w.Patience = 2 * time.Hour
	pid := w.Server().PID
	resident := func(field string) float64 { return float64(harness.Memory(pid, "status", field)) }
	empty, emptyCPU := resident("VmRSS"), cpuShare(pid, 10*time.Second)
	s.measure(measure{
		name: what + ", time to start them", unit: seconds, runs: 1, floorName: bareJobsName,
		floor: func() float64 { return bareJobs(w, count) },
		figure: func() float64 {
			return timed(func() {
				submitAll(w, count, "echo started; exec sleep 86400")
				awaitCount(w, domain.TaskRunning, count)
			})
		},
	})
	time.Sleep(30 * time.Second) // for the last launches' timers
	const before = "the same server before the first job"
	s.measure(measure{
		name: what + ", server CPU", unit: percent, runs: 1, floorName: before,
		figure: func() float64 { return cpuShare(pid, time.Minute) }, floor: func() float64 { return emptyCPU },
	})
	s.measure(measure{
		name: what + ", server's peak RSS", unit: megabytes, target: 1e9, runs: 1, floorName: before,
		figure: func() float64 { return resident("VmHWM") }, floor: func() float64 { return empty },
	})
	awaitCount(w, domain.TaskRunning, count)
}

// cpuShare is how much of one core a process uses over the next while.
func cpuShare(pid int, over time.Duration) float64 {
	used := func() (seconds float64) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		_, rest, _ := strings.Cut(string(stat), ") ")
		const utime, ticks = 11, 100
		if fields := strings.Fields(rest); len(fields) > utime+1 {
			for _, field := range fields[utime : utime+2] {
				n, _ := strconv.ParseFloat(field, 64)
				seconds += n / ticks
			}
		}
		return seconds
	}
	before := used()
	time.Sleep(over)
	return (used() - before) / over.Seconds()
}
