package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// jobs measures managed jobs on the server's own machine.
var jobs = []benchmark{
	{"jobs-submit", submitAndRecover},
	{"jobs-rate", shortJobs},
	{"jobs-queue", queuePage},
	{"sweep", largeSweep},
	{"scale-real", realScale},
	{"scale-simulated", simulatedScale},
}

func submitAndRecover(s *session) {
	const script, output = "echo first output", "first output"
	w := harness.New(s)
	w.StartServer()
	bash := func() float64 { return toOutput(w, w.Command("bash", "-c", script), output) }
	s.measure(measure{
		name: "managed job, submit to first output", unit: seconds, runs: 11, floor: bash, floorName: "bash -c echo",
		figure: func() float64 {
			return toOutput(w, w.Command("aloft", "jobs", "launch", "-y", "--infra", "local", script), output)
		},
	})
	s.measure(measure{
		name: "managed job, agent killed to the next attempt's first output", unit: seconds, target: 3, runs: 5, floor: bash, floorName: "bash -c echo",
		figure: func() float64 {
			cli := w.Start("jobs", "launch", "-y", "--infra", "local", `cd $ALOFT_CHECKPOINT_DIR; if [ -e ran ]; then echo re''sumed; else touch ran; echo be''gun; sleep 600; fi`)
			cli.Expect("begun")
			all := w.Processes()
			agent := slices.IndexFunc(all, func(p harness.Running) bool { return slices.Contains(p.Args, "serve") })
			require.GreaterOrEqual(s, agent, 0)
			start := time.Now()
			require.NoError(s, syscall.Kill(all[agent].PID, syscall.SIGKILL))
			cli.Expect("resumed")
			took := time.Since(start).Seconds()
			cli.Exits(0)
			return took
		},
	})
}

// submitAll submits the same task many times, as a few clients of the REST API would.
func submitAll(w *harness.World, count int, run string) {
	const clients = 4
	var all sync.WaitGroup
	for first := range clients {
		all.Go(func() {
			defer func() { // the session has noted the failure
				if p := recover(); p != nil && p != (aborted{}) {
					panic(p)
				}
			}()
			for i := first; i < count; i += clients {
				body := rest.JobsLaunchBody{Task: "resources: {infra: local}\nrun: " + strconv.Quote(run), Name: fmt.Sprint("job", i)}
				require.Equal(w.T, domain.TaskPending, harness.Ask[rest.JobLaunched](w, "/jobs/launch", body).Status)
			}
		})
	}
	if all.Wait(); w.T.Failed() {
		w.T.FailNow()
	}
}

// awaitCount waits until so many tasks have a status.
func awaitCount(w *harness.World, status domain.TaskStatus, count int) {
	w.Until(fmt.Sprintf("%d tasks to be %s", count, status), func() bool {
		return harness.Ask[rest.JobsPage[struct{}]](w, "/jobs/queue/v2", rest.JobsQueueBody{Limit: new(1)}).StatusCounts[status] == count
	})
}

func shortJobs(s *session) {
	const count = 200
	w := harness.New(s)
	w.Patience = 10 * time.Minute
	w.StartServer()
	done := 0
	s.measure(measure{
		name: fmt.Sprintf("%d short managed jobs, submit to SUCCEEDED, per job", count), unit: seconds, target: 0.2, runs: 3,
		figure: func() float64 {
			start := time.Now()
			submitAll(w, count, "echo done")
			done += count
			awaitCount(w, domain.TaskSucceeded, done)
			return time.Since(start).Seconds() / count
		},
		floor: func() float64 {
			loop := fmt.Sprintf("for i in $(seq %d); do bash -c 'echo done' > log; sync log; done", count)
			return toExit(w, w.Command("bash", "-c", loop)) / count
		},
		floorName: "bash -c echo to a file, then sync",
	})
}

func queuePage(s *session) {
	const count = 100_000
	w := harness.New(s)
	w.Run("jobs", "launch", "-y", "--infra", "local", "-n", "first", "true")
	w.StopServer()
	copyJob(s, filepath.Join(w.AloftHome, "aloft.db"), count)
	w.StartServer()
	empty := goProgram(w, "", "")
	for _, filter := range [][]string{{"--status", "FAILED", "--page", "20"}, {"--name", "sweep-7"}} {
		args := append([]string{"jobs", "queue", "--limit", "50"}, filter...)
		require.Len(s, harness.JSON[[]rest.ManagedTask](w, args...), 50)
		s.measure(measure{
			name: "jobs queue " + strings.Join(filter, " ") + ", 50 of 100,000", unit: seconds, target: 0.05, runs: 21,
			figure: func() float64 { return toExit(w, w.Command("aloft", args...)) },
			floor:  func() float64 { return toExit(w, w.Command(empty)) }, floorName: "an empty Go program",
		})
	}
}

// copyJob fills a stopped server's database with copies of its one finished job, under 1,000 names. One in ten has failed.
func copyJob(s *session, path string, count int) {
	db, err := sql.Open("sqlite", path)
	require.NoError(s, err)
	defer db.Close()
	_, err = db.ExecContext(context.Background(), `
		CREATE TEMP TABLE numbers AS WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < `+strconv.Itoa(count)+`) SELECT i FROM n;
		CREATE TEMP TABLE jobs AS SELECT * FROM managed_jobs CROSS JOIN numbers;
		UPDATE jobs SET id = i, uid = uid || i, name = 'sweep-' || (i % 1000);
		ALTER TABLE jobs DROP COLUMN i;
		CREATE TEMP TABLE copies AS SELECT * FROM managed_tasks CROSS JOIN numbers;
		UPDATE copies SET job_id = i, job_name = 'sweep-' || (i % 1000), status = IIF(i % 10, status, 'FAILED'), ran = ran * (i * 7919 % 10007);
		ALTER TABLE copies DROP COLUMN i;
		INSERT INTO managed_jobs SELECT * FROM jobs;
		INSERT INTO managed_tasks SELECT * FROM copies;
		DELETE FROM task_counts;
		INSERT INTO task_counts (owner, workspace, status, tasks) SELECT owner, workspace, status, COUNT(*) FROM managed_tasks GROUP BY 1, 2, 3;
		UPDATE installation SET job_count = (SELECT MAX(id) FROM managed_jobs)`)
	require.NoError(s, err)
}

func realScale(s *session) {
	const count = 1000
	w := harness.New(s)
	w.StartServer()
	holdJobs(s, w, count, "1,000 running jobs")
	w.Run("jobs", "cancel", "--all", "--yes")
	awaitCount(w, domain.TaskCancelled, count)
}

func simulatedScale(s *session) {
	count := sizeFrom("ALOFT_BENCH_JOBS", 10_000)
	w := harness.New(s)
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
	start := time.Now()
	submitAll(w, count, "echo started; exec sleep 86400")
	awaitCount(w, domain.TaskRunning, count)
	s.Logf("%d jobs were running after %s", count, time.Since(start).Round(time.Second))
	time.Sleep(time.Minute) // for the last launches' timers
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

func percent(share float64) string { return fmt.Sprintf("%.1f%% of a core", 100*share) }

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
