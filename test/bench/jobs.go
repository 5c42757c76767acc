package main

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// jobs measures managed jobs on the server's own machine.
var jobs = []benchmark{
	{"jobs-submit", func(s *session) { submitAndRecover(s, 1) }},
	{"jobs-nodes", atTwoSizes(func(s *session) { submitAndRecover(s, s.size(20)) })},
	{"jobs-rate", atTwoSizes(shortJobs)},
	{"jobs-queue", atTwoSizes(queuePage)},
	{"sweep", atTwoSizes(largeSweep)},
}

func submitAndRecover(s *session, nodes int) {
	const script, output = "echo first output", "first output"
	launch := func(script string) []string {
		return []string{"jobs", "launch", "-y", "--infra", "local", "--num-nodes", strconv.Itoa(nodes), script}
	}
	what := fmt.Sprintf("managed job on %d nodes", nodes)
	if nodes == 1 {
		what = "managed job"
	}
	w := s.world()
	w.StartServer()
	bash := func() float64 { return toOutput(w, w.Command("bash", "-c", script), output) }
	s.measure(measure{
		name: what + ", submit to first output", unit: seconds, runs: 11, floor: bash, floorName: "bash -c echo",
		figure: func() float64 {
			return toOutput(w, w.Command("aloft", launch(script)...), output)
		},
	})
	s.measure(measure{
		name: what + ", agent killed to the next attempt's first output", unit: seconds, target: 3, runs: 5, floor: bash, floorName: "bash -c echo",
		figure: func() float64 {
			cli := w.Start(launch(`[ $SKYPILOT_NODE_RANK = 0 ] || exit 0; cd $ALOFT_CHECKPOINT_DIR
				if [ -e ran ]; then echo re''sumed; else touch ran; echo be''gun; sleep 600; fi`)...)
			cli.Expect("begun")
			cluster := harness.JSON[[]rest.ManagedTask](w, "jobs", "queue", "--limit", "1")[0].CurrentClusterName
			start := time.Now()
			require.True(s, w.LoseNode(*cluster, 0))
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
	w.Until(fmt.Sprintf("%d tasks to be %s", count, status), func() bool { return taskCounts(w)[status] == count })
}

func taskCounts(w *harness.World) map[domain.TaskStatus]int {
	return harness.Ask[rest.JobsPage[struct{}]](w, "/jobs/queue/v2", rest.JobsQueueBody{Limit: new(1)}).StatusCounts
}

func shortJobs(s *session) {
	count := s.size(200)
	w := s.world()
	w.Patience = 10 * time.Minute
	w.StartServer()
	done := 0
	s.measure(measure{
		name: fmt.Sprintf("%d short managed jobs, submit to SUCCEEDED", count), unit: seconds, target: float64(count) / 5, runs: 3,
		figure: func() float64 {
			start := time.Now()
			submitAll(w, count, "echo done")
			done += count
			awaitCount(w, domain.TaskSucceeded, done)
			return time.Since(start).Seconds()
		},
		floor: func() float64 { return bareJobs(w, count) }, floorName: bareJobsName,
	})
}

const bareJobsName = "as many bash -c echo to a file, each with a sync"

func bareJobs(w *harness.World, count int) float64 {
	return toExit(w, w.Command("bash", "-c", fmt.Sprintf("for i in $(seq %d); do bash -c 'echo done' > log; sync log; done", count)))
}

func queuePage(s *session) {
	count := s.size(100_000)
	w := s.world()
	w.Run("jobs", "launch", "-y", "--infra", "local", "-n", "first", "true")
	w.StopServer()
	copyJob(s, filepath.Join(w.AloftHome, "aloft.db"), count)
	w.StartServer()
	empty := goProgram(w, "", "")
	for _, filter := range [][]string{{"--status", "FAILED", "--page", "20"}, {"--name", "sweep-7"}} {
		args := append([]string{"jobs", "queue", "--limit", "50"}, filter...)
		require.Len(s, harness.JSON[[]rest.ManagedTask](w, args...), 50)
		s.measure(measure{
			name: "jobs queue " + strings.Join(filter, " ") + fmt.Sprint(", 50 of ", count), unit: seconds, target: 0.05, runs: 21,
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
