package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

const (
	churnJobs = 500
	// A job runs for up to this many seconds, and another then takes its place.
	longestJob = 20 * 60
	// The run has this many equal parts. The first is for the caches to fill, and the last is held to the second.
	churnParts = 6
)

// gauge is something that must not grow while the work stays the same.
type gauge struct {
	name  string
	unit  func(float64) string
	read  func() float64
	parts [churnParts][]float64
}

// churn holds many jobs while they end, lose their nodes, are cancelled and are followed. ALOFT_BENCH_MINUTES is for how long.
func churn(s *session) {
	part := time.Duration(setting("ALOFT_BENCH_MINUTES", 30)) * time.Minute / churnParts
	c := churner{World: s.world(), random: rand.New(rand.NewPCG(1, 1))}
	c.Patience = 30 * time.Minute
	c.Run("launch", "-c", "dev", "--infra", "local", "true")
	c.Until("the jobs to start", func() bool { time.Sleep(time.Second); return c.topUp() > churnJobs*95/100 })
	gauges := serverGauges(c.World)
	for i := range churnParts {
		for end := time.Now().Add(part); time.Now().Before(end); {
			c.round()
			for _, g := range gauges {
				g.parts[i] = append(g.parts[i], g.read())
			}
		}
		var figures []string
		for _, g := range gauges {
			figures = append(figures, g.name+" "+g.unit(median(slices.Sorted(slices.Values(g.parts[i])))))
		}
		s.Logf("  after %s: %s", time.Duration(i+1)*part, strings.Join(figures, "; "))
	}
	counts := taskCounts(c.World)
	s.Logf("  %d succeeded, %d were cancelled, %d lost a node; %d execs", counts[domain.TaskSucceeded], counts[domain.TaskCancelled], c.lost, c.execs)
	for status, tasks := range counts {
		require.False(s, tasks > 0 && strings.HasPrefix(string(status), "FAILED"), "%d jobs are %s", tasks, status)
	}
	for _, g := range gauges {
		early, late := g.parts[1], g.parts[churnParts-1]
		s.measure(measure{
			name: fmt.Sprintf("%d jobs with churn, last %s of %s: %s", churnJobs, part, churnParts*part, g.name), unit: g.unit,
			runs: min(len(early), len(late)), beside: func(floor float64) float64 { return 1.1 * floor },
			figure: inTurn(late), floor: inTurn(early), floorName: fmt.Sprintf("the same from %s to %s", part, 2*part),
		})
	}
}

func serverGauges(w *harness.World) []*gauge {
	db, err := sql.Open("sqlite", "file:"+filepath.Join(w.AloftHome, "temporal", "temporal.db")+"?mode=ro&_pragma=busy_timeout(10000)")
	require.NoError(w.T, err)
	w.T.Cleanup(func() { _ = db.Close() })
	histories := func(aggregate string) func() float64 {
		return func() (size float64) {
			require.NoError(w.T, db.QueryRowContext(context.Background(), `SELECT `+aggregate+`(size) FROM (SELECT SUM(length(n.data)) AS size
				FROM current_executions e JOIN history_node n ON n.shard_id = e.shard_id AND n.tree_id = e.run_id WHERE e.status = 1 GROUP BY e.run_id)`).Scan(&size))
			return size
		}
	}
	metric := func(name string) func() float64 {
		return func() float64 {
			value := w.Scrape().Sum(name)
			require.Positive(w.T, value, name)
			return value
		}
	}
	return []*gauge{
		{name: "running", unit: number, read: func() float64 { return float64(taskCounts(w)[domain.TaskRunning]) }},
		{name: "goroutines", unit: number, read: metric("go_goroutines")},
		{name: "descriptors", unit: number, read: metric("process_open_fds")},
		{name: "RSS", unit: megabytes, read: metric("process_resident_memory_bytes")},
		{name: "mean open history", unit: kilobytes, read: histories("AVG")},
		{name: "longest open history", unit: kilobytes, read: histories("MAX")},
	}
}

type churner struct {
	*harness.World
	random      *rand.Rand
	lost, execs int
}

// topUp replaces the jobs that have ended, and returns how many run.
func (c *churner) topUp() int {
	counts, open := taskCounts(c.World), 0
	for status, tasks := range counts {
		if !status.Finished() {
			open += tasks
		}
	}
	submitAll(c.World, churnJobs-open, fmt.Sprintf("echo started; exec sleep $((RANDOM %% %d))", longestJob))
	return counts[domain.TaskRunning]
}

// round takes ten seconds or more. One job is followed and cancelled, one loses its node, and a cluster that stays gets five execs.
func (c *churner) round() {
	running := harness.Ask[rest.JobsPage[rest.ManagedTask]](c.World, "/jobs/queue/v2", rest.JobsQueueBody{Statuses: []string{string(domain.TaskRunning)}}).Jobs
	require.Greater(c.T, len(running), 1)
	picks := c.random.Perm(len(running))
	followed := strconv.Itoa(running[picks[0]].JobID)
	tail := c.Start("jobs", "logs", followed)
	tail.Expect("started")
	c.Run("jobs", "cancel", "--yes", followed)
	if cluster := running[picks[1]].CurrentClusterName; cluster != nil && c.LoseNode(*cluster, 0) {
		c.lost++
	}
	for range 5 {
		pace := time.After(2 * time.Second)
		c.Run("exec", "dev", "true")
		c.execs++
		c.topUp()
		<-pace
	}
	tail.Wait()
}
