package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const ownLog = "→ Waiting for nodes\n$ sbatch\n✓ Started\n"

// route answers a path from its decoded body.
func route[B any](f *fake, path string, answer func(http.ResponseWriter, *http.Request, B)) {
	f.handle(path, func(w http.ResponseWriter, r *http.Request) {
		var body B
		_ = json.NewDecoder(r.Body).Decode(&body)
		answer(w, r, body)
	})
}

func jobOf(id int, status domain.TaskStatus, names ...string) rest.JobOutcome {
	job := rest.JobOutcome{JobID: id, Status: status, ExitCode: status.ExitCode()}
	for i, name := range names {
		job.Tasks = append(job.Tasks, rest.ManagedTask{JobID: id, TaskID: i, JobName: "j", TaskName: name, Status: status})
	}
	return job
}

// serveJobs answers /jobs/wait. A job that is waited for without a timeout is cancelled.
func serveJobs(f *fake, jobs ...rest.JobOutcome) {
	route(f, "/jobs/wait", func(w http.ResponseWriter, _ *http.Request, body rest.JobsWaitBody) {
		i := slices.IndexFunc(jobs, func(job rest.JobOutcome) bool { return body.JobID == nil || job.JobID == *body.JobID })
		switch {
		case i < 0:
			w.WriteHeader(http.StatusNotFound)
			_ = json.NewEncoder(w).Encode(rest.Problem{Detail: "no such job", Type: domain.ErrNotFound})
		case body.Timeout == nil && !jobs[i].Status.Finished():
			_ = json.NewEncoder(w).Encode(jobOf(jobs[i].JobID, domain.TaskCancelled, "j"))
		default:
			_ = json.NewEncoder(w).Encode(jobs[i])
		}
	})
}

// newManagedFake has job 7, whose own log never ends while it is followed, as when it holds its nodes.
func newManagedFake(t *testing.T) *fake {
	f := newFake(t)
	f.handle("/api/stream", func(http.ResponseWriter, *http.Request) {})
	reply(f, "/api/get", rest.JobLaunched{JobID: 7, Status: domain.TaskPending})
	serveJobs(f, jobOf(7, domain.TaskSucceeded, "j"))
	route(f, "/jobs/logs", func(w http.ResponseWriter, r *http.Request, body rest.JobsLogsBody) {
		switch {
		case !body.Controller:
			_, _ = io.WriteString(w, jobLog)
		case *body.Follow:
			_, _ = io.WriteString(w, ownLog[:12])
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			var offset int64
			if body.Offset != nil {
				offset = *body.Offset
			}
			w.Header().Set(rest.HeaderOffset, strconv.FormatInt(offset, 10))
			_, _ = io.WriteString(w, ownLog[offset:])
		}
	})
	return f
}

func TestJobsLaunchShowsBothLogsAndEndsAsTheJobDid(t *testing.T) {
	f := newManagedFake(t)
	job := jobOf(7, domain.TaskFailed, "j")
	row := &job.Tasks[0]
	row.ExitCode, row.StartAt, row.JobDuration, row.RecoveryCount, row.Details = new(3), new(1.0), 2.5, 2, "rank 1 failed"
	serveJobs(f, job)
	require.Equal(t, outcome{
		code: 100, stdout: jobLog,
		stderr: "→ Waiting for nodes\n✓ Started\n✗ Job 7 (j): FAILED with exit code 3 (2.5s, 2 recoveries): rank 1 failed\n",
	}, run(t, "jobs", "launch", "echo", "hi"))
}

func TestJobsLaunchSendsEveryTasksFiles(t *testing.T) {
	f := newManagedFake(t)
	writeFile(t, "p.yaml", "workdir: one\nrun: x\n---\nfile_mounts: {/d: two/b}\nsecrets: {KEY: hunter2}\nrun: y\n")
	writeFile(t, "one/a", "1")
	writeFile(t, "two/b", "2")
	got := run(t, "jobs", "launch", "p.yaml", "-d", "-n", "nightly", "--hold-on-failure", "10m", "--priority", "-3",
		"--max-duration", "2h", "--job-recovery", "failover", "--env", "URL=a/hunter2")
	require.Equal(t, outcome{stderr: got.stderr}, got)
	require.Contains(t, got.stderr, "aloft jobs logs 7")
	body := sent[rest.JobsLaunchBody](t, f, "/jobs/launch")[0]
	require.Equal(t, map[string]string{"one": "tree", "two/b": "tree"}, body.Uploads)
	require.Equal(t, []string{"nightly", "-3", "2h", "failover"},
		[]string{body.Name, body.Overrides.Priority, body.Overrides.MaxDuration, body.Overrides.JobRecovery})
	require.Equal(t, 600, int(body.HoldOnFailure))
	require.NotContains(t, body.EntrypointCommand, "hunter2")

	reply(f, "/api/get", rest.JobLaunched{JobID: 8, Status: domain.TaskFailedPrechecks, Reason: "too large\nlocal has 2 CPUs"})
	got = run(t, "jobs", "launch", "-d", "-o", "json", "true")
	require.Equal(t, 100, got.code)
	require.Contains(t, got.stdout, `"job_id": 8`)
	require.Equal(t, "✗ Job 8: FAILED_PRECHECKS: too large\nlocal has 2 CPUs\n", got.stderr)
}

func TestBadJobsCommandsReachNoServer(t *testing.T) {
	f := newManagedFake(t)
	writeFile(t, "unset.yaml", "run: x\n---\nenvs: {LR: }\nrun: y\n")
	writeFile(t, "cloud.yaml", "run: x\n---\nresources: {infra: aws}\nrun: y\n")
	writeFile(t, "timed.yaml", "max_duration: 1h\nrun: x\n")
	for line, want := range map[string]string{
		"jobs launch":                               "missing ENTRY",
		"jobs pool apply --workers 1":               "--pool is missing",
		"jobs pool apply -p a --workers 1 --cpus 2": "need the pool's file",
		"jobs pool down":                            "name a pool",
		"jobs pool logs a one":                      "workers' numbers",
		"jobs launch --num-jobs 0 true":             "--num-jobs",
		"jobs launch --num-jobs 20001 true":         "to 20000",
		"jobs launch --max-parallel 2 true":         "add --sweep",
		"jobs launch --sweep LR=5..1 unset.yaml":    "lower number first",
		"jobs launch --sweep lr=1,2 unset.yaml":     "did you mean LR?",
		"jobs retry":                                "missing ID",
		"jobs launch -o json true":                  "needs -d",
		"jobs launch --hold-on-failure 10 true":     "with units",
		"jobs launch --max-duration 10 true":        "add a unit",
		"jobs launch unset.yaml":                    "--env LR",
		"jobs launch cloud.yaml":                    "aws",
		"launch timed.yaml":                         "aloft jobs launch",
		"exec dev cloud.yaml":                       "aloft jobs launch",
		"jobs queue --status done":                  "SUCCEEDED",
		"jobs queue x":                              "aloft jobs queue",
		"jobs logs 1 a b":                           "at most one task",
		"jobs logs 1 a --controller":                "drop the task",
		"jobs events 1 -n a":                        "drop one",
		"jobs cancel":                               "exactly one way",
		"jobs cancel 1 -a":                          "exactly one way",
		"jobs cancel -a":                            "add -y",
		"jobs wait":                                 "missing ID",
		"jobs ssh -- ls":                            "missing ID",
	} {
		got := run(t, strings.Fields(line)...)
		require.NotZero(t, got.code, line)
		require.Contains(t, got.stderr, want, line)
	}
	require.Empty(t, f.calls())
}

func TestCtrlCDetachesFromAManagedJob(t *testing.T) {
	for _, args := range [][]string{{"jobs", "launch", "true"}, {"jobs", "logs"}} {
		f := newManagedFake(t)
		serveJobs(f, jobOf(7, domain.TaskRunning, "j"))
		ctx, interrupt := context.WithCancel(t.Context())
		f.handle("/jobs/logs", func(_ http.ResponseWriter, r *http.Request) {
			interrupt()
			<-r.Context().Done()
		})
		require.Equal(t, outcome{code: 130, stderr: "Detached; job 7 goes on.\n" + managedHints(7) + "\n"}, runWith(ctx, "", args...))
		require.NotContains(t, f.calls(), "/jobs/cancel")
	}
}

func TestJobsLogs(t *testing.T) {
	f := newManagedFake(t)
	job := jobOf(7, domain.TaskRunning, "prep", "train")
	job.Tasks[0].Status = domain.TaskSucceeded
	serveJobs(f, job)
	require.Equal(t, outcome{stdout: jobLog, stderr: "→ Job 7 (j), task 1 (train): RUNNING\n"}, run(t, "jobs", "logs", "--no-follow"))
	require.Equal(t, 103, run(t, "jobs", "logs", "7").code)
	require.Equal(t, 102, run(t, "jobs", "logs", "8").code)
	require.Equal(t, outcome{code: 102, stderr: "Error: job 7 has no task \"x\"; its tasks are 0 (prep), 1 (train)\n"}, run(t, "jobs", "logs", "7", "x"))
	require.Equal(t, ownLog, run(t, "jobs", "logs", "--controller", "--no-follow").stdout)

	sent[rest.JobsLogsBody](t, f, "/jobs/logs")
	require.Equal(t, outcome{stdout: jobLog, stderr: "✓ Job 7, task 0 (prep): SUCCEEDED\n"}, run(t, "jobs", "logs", "-n", "j", "0", "--attempt", "2", "--tail", "5"))
	require.Equal(t, []rest.JobsLogsBody{{
		ManagedRef: rest.ManagedRef{JobID: new(7)}, Task: new(rest.TaskKey("prep")), Attempt: 2, Tail: 5, Follow: new(true),
	}}, sent[rest.JobsLogsBody](t, f, "/jobs/logs"))

	path := filepath.Join(os.Getenv("HOME"), "sky_logs", "managed_jobs", "job-7-task-train.log")
	require.Equal(t, outcome{stdout: "Job 7: " + path + "\n"}, run(t, "jobs", "logs", "7", "train", "-s"))
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, jobLog, string(saved))
}

func TestJobsLogsResumes(t *testing.T) {
	f := newManagedFake(t)
	route(f, "/jobs/logs", func(w http.ResponseWriter, _ *http.Request, body rest.JobsLogsBody) {
		if body.Offset == nil {
			_, _ = io.WriteString(w, jobLog[:9])
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		w.Header().Set(rest.HeaderOffset, strconv.FormatInt(*body.Offset, 10))
		_, _ = io.WriteString(w, jobLog[*body.Offset:])
	})
	require.Equal(t, outcome{stdout: jobLog, stderr: "✓ Job 7 (j): SUCCEEDED\n"}, run(t, "jobs", "logs"))
}

func TestAGroupIsFollowedSideBySide(t *testing.T) {
	f := newManagedFake(t)
	job := jobOf(7, domain.TaskSucceeded, "a", "b")
	job.Tasks[0].IsJobGroup = true
	serveJobs(f, job)
	var begun atomic.Int32
	both := make(chan struct{})
	route(f, "/jobs/logs", func(w http.ResponseWriter, _ *http.Request, body rest.JobsLogsBody) {
		_, _ = io.WriteString(w, string(*body.Task)+" begins")
		_ = http.NewResponseController(w).Flush()
		if begun.Add(1) == 2 {
			close(both)
		}
		<-both
		_, _ = io.WriteString(w, " and ends\nlast")
	})
	got := run(t, "jobs", "logs")
	require.Zero(t, got.code)
	require.ElementsMatch(t, []string{"a begins and ends\n", "b begins and ends\n", "last\n", "last\n"}, slices.Collect(strings.Lines(got.stdout)))
}

func TestLineWriterPassesOnlyWholeLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var out strings.Builder
		lines, all := &lineWriter{mu: &sync.Mutex{}, w: &out}, ""
		for _, piece := range rapid.SliceOf(rapid.StringOf(rapid.SampledFrom([]rune("a\r\n")))).Draw(t, "pieces") {
			_, err := io.WriteString(lines, piece)
			require.NoError(t, err)
			all += piece
			require.Equal(t, all[:strings.LastIndexByte(all, '\n')+1], out.String())
		}
	})
}

func TestJobsQueue(t *testing.T) {
	f := newManagedFake(t)
	rows := slices.Concat(jobOf(8, domain.TaskRunning, "prep", "train").Tasks, jobOf(7, domain.TaskFailed, "j").Tasks)
	rows[2].FailureReason, rows[2].StartAt, rows[2].JobDuration, rows[2].Infra = new("out\x1bof memory"), new(1.0), 75, "local"
	reply(f, "/jobs/queue/v2", managedPage{Jobs: rows, Total: 9, StatusCounts: map[domain.TaskStatus]int{domain.TaskFailed: 7, domain.TaskRunning: 2}})
	const table = `ID  NAME  TASK       REQUESTED  INFRA  SUBMITTED  DURATION  RECOVERIES  STATUS   DETAILS
8   j     0 (prep)   -          -      -          -         0           RUNNING  -
8   j     1 (train)  -          -      -          -         0           RUNNING  -
7   j     -          -          local  -          1m 15s    0           FAILED   out of memory

2 RUNNING, 7 FAILED; showing 3 of 9 tasks. See the rest with ` + "`aloft jobs queue -a`, or with --page.\n"
	require.Equal(t, outcome{stdout: table}, run(t, "jobs", "queue"))
	require.Equal(t, "No clusters.\n\nManaged jobs\n"+table, run(t, "status", "--show-managed-jobs").stdout)

	got := run(t, "jobs", "queue", "7", "8", "--status", "failed,running", "--user", "al", "-n", "j", "--sort", "job_id:asc", "-l", "3", "--page", "2", "-o", "json")
	var listed []rest.ManagedTask
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &listed))
	require.Equal(t, rows, listed)
	require.Equal(t, []rest.JobsQueueBody{{Limit: new(50), Fold: true}, {Limit: new(50), Fold: true, SkipFinished: true}, {
		Fold: true, JobIDs: []int{7, 8}, Statuses: []string{"FAILED", "RUNNING"}, UserMatch: "al", AllUsers: true, NameMatch: "j",
		SortBy: "job_id", SortOrder: "asc", Limit: new(3), Page: new(2),
	}}, sent[rest.JobsQueueBody](t, f, "/jobs/queue/v2"))

	require.True(t, strings.HasPrefix(run(t, "__complete", "jobs", "logs", "").stdout, "8\tRUNNING j\n7\tFAILED j\n:"))
}

func TestJobsQueueAllJoinsPages(t *testing.T) {
	f := newManagedFake(t)
	route(f, "/jobs/queue/v2", func(w http.ResponseWriter, _ *http.Request, body rest.JobsQueueBody) {
		page := rest.JobsPage[map[string]int]{Total: maxRows + 1}
		// The second page repeats a row, as after a new submission.
		for id := (*body.Page - 1) * (maxRows - 1); id <= maxRows && len(page.Jobs) < maxRows; id++ {
			page.Jobs = append(page.Jobs, map[string]int{"job_id": id})
		}
		_ = json.NewEncoder(w).Encode(page)
	})
	require.True(t, strings.HasSuffix(run(t, "jobs", "queue", "-a").stdout, "showing 10001 of 10001 tasks.\n"))
}

func TestJobsWaitAndCancel(t *testing.T) {
	f := newManagedFake(t)
	serveJobs(f, jobOf(1, domain.TaskSucceeded, "j"), jobOf(2, domain.TaskRunning, "j"), jobOf(3, domain.TaskFailed, "j"))
	require.Equal(t, outcome{code: 103, stdout: "✓ Job 1 (j): SUCCEEDED\n✗ Job 2 (j): CANCELLED\n✗ Job 3 (j): FAILED\n"}, run(t, "jobs", "wait", "1", "2", "3"))
	require.Equal(t, outcome{code: 101, stdout: "→ Job 2 (j): RUNNING\n"}, run(t, "jobs", "wait", "2", "--timeout", "5"))
	require.Equal(t, outcome{code: 102, stderr: "Error: no such job\n"}, run(t, "jobs", "wait", "2", "9"))
	got := run(t, "jobs", "wait", "-n", "j", "-o", "json")
	require.Zero(t, got.code)
	require.Contains(t, got.stdout, `"status": "SUCCEEDED"`)

	reply(f, "/jobs/cancel", []int{2})
	require.Equal(t, outcome{stderr: "Cancelling job 2.\nJob 1 had already ended: SUCCEEDED.\n✓ Job 2 (j): CANCELLED\n"}, run(t, "jobs", "cancel", "1", "2"))
	require.Equal(t, 102, run(t, "jobs", "cancel", "2", "9").code)
	f.calls()
	require.Zero(t, run(t, "jobs", "cancel", "-a", "-y", "--async").code)
	require.Equal(t, []string{"/jobs/cancel"}, f.calls())
}

func TestJobsEvents(t *testing.T) {
	f := newManagedFake(t)
	serveJobs(f, jobOf(7, domain.TaskRunning, "prep", "train"))
	reply(f, "/jobs/events", []rest.JobEvent{
		{TaskID: 1, NewStatus: domain.TaskRecovering, Attempt: 1, Reason: "PREEMPTED"}, {TaskID: 1, NewStatus: domain.TaskPending},
	})
	require.Regexp(t, `1 \(train\) +- +PENDING +-\n.*1 \(train\) +1 +RECOVERING +PREEMPTED\n$`, run(t, "jobs", "events", "--task", "train").stdout)
	require.Equal(t, []rest.JobsEventsBody{{ManagedRef: rest.ManagedRef{JobID: new(7)}, TaskID: new(1), Limit: new(maxRows)}},
		sent[rest.JobsEventsBody](t, f, "/jobs/events"))
}

func TestJobsSSHFindsTheCluster(t *testing.T) {
	f := newManagedFake(t)
	group := jobOf(2, domain.TaskRunning, "a", "b")
	group.Tasks[0].CurrentClusterName, group.Tasks[1].CurrentClusterName = new("a-2"), new("b-2")
	waiting := jobOf(3, domain.TaskPending, "j")
	waiting.Tasks[0].CurrentClusterName = new("j-3")
	serveJobs(f, jobOf(1, domain.TaskFailed, "j"), group, waiting)
	for id, want := range map[string]string{"1": "--hold-on-failure", "2": "--task", "3": "no nodes yet", "4": "no such job"} {
		got := run(t, "jobs", "ssh", id, "--", "ls")
		require.Equal(t, 255, got.code)
		require.Contains(t, got.stderr, want)
	}
	cluster, err := clusterOf(group, "b")
	require.NoError(t, err)
	require.Equal(t, "b-2", cluster)
}
