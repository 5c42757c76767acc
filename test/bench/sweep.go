package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// largeSweep submits sweeps, each of which runs one member that never ends, and then sees what they cost everything else.
func largeSweep(s *session) {
	const runs, script, output = 5, "echo first output", "first output"
	size := s.size(setting("ALOFT_BENCH_JOBS", 10_000))
	w := s.world()
	w.StartServer()
	job := func() float64 {
		return toOutput(w, w.Command("aloft", "jobs", "launch", "-y", "--infra", "local", script), output)
	}
	queue := func() float64 { return toExit(w, w.Command("aloft", "jobs", "queue")) }
	var jobs, queues []float64
	for range runs {
		jobs, queues = append(jobs, job()), append(queues, queue())
	}
	s.measure(measure{
		name: fmt.Sprintf("a sweep of %d, to the CLI's exit", size), unit: seconds, target: 1, runs: runs,
		figure: func() float64 {
			return toExit(w, w.Command("aloft", "jobs", "launch", "-y", "-d", "--infra", "local", "--sweep", "seed=1.."+strconv.Itoa(size),
				"--max-parallel", "1", "echo $seed; exec sleep 86400"))
		},
		floor: bareRows(s, w.Path("floor.db"), size), floorName: "as many bare rows, in one SQLite commit",
	})
	require.Equal(s, runs*(size+1), harness.Ask[rest.JobsPage[struct{}]](w, "/jobs/queue/v2", rest.JobsQueueBody{Limit: new(1)}).Total)
	beside := func(name string, figure func() float64, before []float64) {
		s.measure(measure{
			name: fmt.Sprintf("%s, beside %d such sweeps", name, runs), unit: seconds, runs: runs, figure: figure, floorName: "the same before them",
			floor: inTurn(before),
		})
	}
	beside("jobs queue", queue, queues)
	beside("managed job, submit to first output", job, jobs)
	w.Run("jobs", "cancel", "--all", "--yes")
}

// bareRows returns a function that times the durable insert of so many rows of an id and a status.
func bareRows(s *session, path string, count int) func() float64 {
	db, err := sql.Open("sqlite", "file:"+path+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	require.NoError(s, err)
	s.Cleanup(func() { _ = db.Close() })
	_, err = db.ExecContext(context.Background(), `CREATE TABLE jobs (id INTEGER PRIMARY KEY, status TEXT)`)
	require.NoError(s, err)
	return func() float64 {
		start := time.Now()
		_, err := db.ExecContext(context.Background(),
			`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1) INSERT INTO jobs (status) SELECT 'PENDING' FROM n`, count)
		require.NoError(s, err)
		return time.Since(start).Seconds()
	}
}
