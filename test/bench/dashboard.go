package main

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/harness"
)

// dashboard measures pages in Chromium. ALOFT_BENCH_JOBS and ALOFT_BENCH_LOG_MB give other sizes.
var dashboard = []benchmark{
	{"dashboard-jobs", atTwoSizes(jobsPage)},
	{"dashboard-log", atTwoSizes(longLog)},
	{"cost-report", atTwoSizes(costReport)},
}

// toPaint loads an address afresh, and returns the seconds from the start of that until a frame is drawn in which a script is true.
func toPaint(w *harness.World, b *chromium.Browser, path, script string) float64 {
	b.Do(chromedp.Navigate(w.Endpoint() + path))
	return chromium.Eval[float64](b, `new Promise((drawn) => {
		const look = () => ((`+script+`) ? setTimeout(() => drawn(performance.now() / 1000)) : requestAnimationFrame(look));
		requestAnimationFrame(look);
	})`)
}

func jobsPage(s *session) {
	const fullPage = `document.querySelectorAll('.row-link').length === 50`
	count := s.size(setting("ALOFT_BENCH_JOBS", 100_000))
	w := s.world()
	w.Run("jobs", "launch", "-y", "--infra", "local", "-n", "first", "true")
	w.StopServer()
	copyJob(s, filepath.Join(w.AloftHome, "aloft.db"), count)
	b := chromium.Open(w)
	b.ExpectRefusal(http.StatusNotFound, "/favicon.ico") // the floor's page names no icon
	for _, query := range []string{"", "?status=failed&page=2", "?name=sweep-7", "?infra=local", "?sort=duration", "?sort=user"} {
		s.measure(measure{
			name: fmt.Sprintf("dashboard, jobs%s among %d, to 50 rows drawn", query, count), unit: seconds, target: 0.3, runs: 11,
			figure: func() float64 {
				return toPaint(w, b, rest.PathDashboard+"/jobs"+query, fullPage)
			},
			floor: func() float64 { return toPaint(w, b, "/livez", "true") }, floorName: "Chromium showing /livez",
		})
	}
	s.measure(measure{
		name: fmt.Sprintf("dashboard, jobs among %d, with nothing cached", count), unit: seconds, target: 0.3, runs: 11,
		figure: func() float64 {
			b.ClearCache()
			return toPaint(w, b, rest.PathDashboard+"/jobs", fullPage)
		},
		floor: func() float64 { return toPaint(w, b, "/livez", "true") }, floorName: "Chromium showing /livez",
	})
}

func longLog(s *session) {
	size := s.size(setting("ALOFT_BENCH_LOG_MB", 1000))
	w := s.world()
	w.Patience = 10 * time.Minute
	printing := func(bytes int) int {
		id := w.Submit("--infra", "local", fmt.Sprintf("echo the first line; yes $(printf %%099d 0) | head -c %d; echo the last line", bytes))
		w.AwaitTask(id, domain.TaskSucceeded)
		return id
	}
	long, short := printing(size*1e6), printing(100_000)
	path := fmt.Sprint("/log/job/", long)
	require.Greater(s, harness.Decode[rest.LogWindow](s, w.Call(http.MethodGet, path, nil)).Size, int64(size*1e6))
	b := chromium.Open(w)
	open := func(id int) float64 {
		return toPaint(w, b, fmt.Sprint(rest.PathDashboard, "/jobs/", id), `document.querySelector('.log-line:last-child')?.textContent.includes('the last line')`)
	}
	s.measure(measure{
		name: fmt.Sprintf("dashboard, a job with %d MB of log, to its last line drawn", size), unit: seconds, runs: 11,
		beside: func(floor float64) float64 { return 1.5 * floor },
		figure: func() float64 { return open(long) }, floor: func() float64 { return open(short) }, floorName: "the same with 100 kB",
	})
	s.measure(measure{
		name: fmt.Sprintf("dashboard, searching %d MB of log for its first line", size), unit: seconds, runs: 3,
		figure: func() float64 {
			open(long)
			start := time.Now()
			b.Fill("Search the whole log", "first line")
			b.See("mark", "first line")
			return time.Since(start).Seconds()
		},
		floor: func() float64 {
			// It exits with 1 if that line came alone, and so is in a row and not a blob.
			return toExit(w, w.Command("sh", "-c", `grep -rci "first line" "$0" || [ $? = 1 ]`, filepath.Join(w.AloftHome, "blobs", "logs")))
		},
		floorName: "grep -i in its blobs",
	})
}

func costReport(s *session) {
	count := s.size(setting("ALOFT_BENCH_JOBS", 100_000))
	w := s.world()
	w.Run("jobs", "launch", "-y", "--infra", "local", "true")
	w.StopServer()
	db, err := sql.Open("sqlite", filepath.Join(w.AloftHome, "aloft.db"))
	require.NoError(s, err)
	defer db.Close()
	// Each copy ends 20 s before the one before it, and lasts up to three hours.
	_, err = db.ExecContext(context.Background(), `
		CREATE TEMP TABLE numbers AS WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < `+strconv.Itoa(count)+`)
			SELECT i, lower(hex(randomblob(16))) AS hash FROM n;
		CREATE TEMP TABLE c AS SELECT * FROM clusters CROSS JOIN numbers;
		UPDATE c SET id = hash, name = name || i, status = 'TERMINATED';
		CREATE TEMP TABLE a AS SELECT * FROM allocations CROSS JOIN numbers;
		UPDATE a SET id = hash, cluster_id = hash, held = FALSE, state = 'RELEASED', ended_at = started_at - i * 20000000, started_at = started_at - (i * 20 + i * 7919 % 10007 + 1) * 1000000;
		ALTER TABLE c DROP COLUMN i; ALTER TABLE c DROP COLUMN hash; ALTER TABLE a DROP COLUMN i; ALTER TABLE a DROP COLUMN hash;
		INSERT INTO clusters SELECT * FROM c;
		INSERT INTO allocations SELECT * FROM a ORDER BY started_at`)
	require.NoError(s, err)
	w.StartServer()
	s.measure(measure{
		name: fmt.Sprintf("the usage page's report of %d clusters", count), unit: seconds, runs: 5,
		figure: func() float64 {
			return timed(func() {
				require.Equal(s, count, harness.Ask[rest.CostSummary](w, rest.PathCostSummary, rest.CostBody{Limit: 25}).Total.Clusters)
			})
		},
		floor: func() float64 {
			return timed(func() {
				_, err := db.ExecContext(context.Background(), `SELECT SUM(ended_at - started_at) FROM allocations GROUP BY owner, workspace, placement`)
				require.NoError(s, err)
			})
		},
		floorName: "SQLite summing their times",
	})
}
