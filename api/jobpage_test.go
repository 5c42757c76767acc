package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

func jobPageProbes(launch domain.Request, job int) map[string]probe {
	managed := probe{body: fmt.Sprintf(`{"job_id": %d}`, job)}
	return map[string]probe{
		"POST /jobs/detail":              managed,
		"POST /jobs/task_file":           managed,
		"GET /log/job/:job":              {path: fmt.Sprint("/log/job/", job)},
		"GET /log/cluster/:cluster/:job": {path: "/log/cluster/" + launch.ClusterID + "/1"},
		"GET /log/provision/:cluster":    {path: "/log/provision/" + launch.ClusterID},
		"GET /log/request/:request":      {path: "/log/request/" + launch.ID},
	}
}

// ask makes a call that must succeed.
func ask[R any](l *lab, token, call, body string) (result R) {
	status, reply := l.call(token, call, body, rest.HeaderPrefer, rest.PreferWait)
	require.Equal(l.t, http.StatusOK, status, reply)
	require.NoError(l.t, json.Unmarshal([]byte(reply), &result))
	return result
}

// runAttempt has a job's next attempt run in a place. It returns what adds to that attempt's output, and what has it preempted.
func (l *lab) runAttempt(id int, place domain.Placement) (output func(string), preempt func()) {
	ctx := l.t.Context()
	number := must(l.Store.ManagedJob(ctx, id)).Tasks[0].Attempt + 1
	r := must(l.Store.Request(ctx, must(l.Store.OpenAttempt(ctx, id, 0, number-1, domain.Params{}))))
	a := must(l.Store.Allocate(ctx, r, place))
	require.NoError(l.t, l.Store.Observe(ctx, a.ID, domain.Observation{State: domain.AllocationRunning, Handle: "77", Nodes: []domain.Node{{Name: "n1"}}}))
	job := must(l.Store.AddJob(ctx, r, a.ID, "train", ""))
	collect := func(h store.Harvest) {
		require.NoError(l.t, l.Store.Collect(ctx, must(l.Store.Allocation(ctx, a.ID)), h))
	}
	collect(store.Harvest{Changes: []domain.JobChange{{Job: job.ID, Status: domain.JobRunning, Time: time.Now()}}})
	require.NoError(l.t, l.Store.Finish(ctx, r.ID, nil, nil))
	output = func(text string) {
		seg := domain.Segment{Start: must(l.Store.LogSize(ctx, job.Log())), Size: int64(len(text)), Data: []byte(text)}
		collect(store.Harvest{Segments: map[int]domain.Segment{job.ID: seg}})
	}
	return output, func() {
		collect(store.Harvest{Changes: []domain.JobChange{{Job: job.ID, Status: domain.JobFailedDriver, Cause: domain.CauseTerminated, Time: time.Now()}}})
		require.NoError(l.t, l.Store.Released(ctx, a.ID, domain.JobCancelled, "released"))
		require.NoError(l.t, l.Store.Vacate(ctx, a.ClusterID, domain.ClusterTerminated, "vacated"))
		require.NoError(l.t, l.Store.Judge(ctx, id, 0, number, store.Verdict{Status: domain.TaskRecovering, Reason: "It was preempted."}))
	}
}

var onHPC = domain.Placement{Kind: "batch", Site: "hpc", Zone: "gpu", Nodes: 1}

func TestAJobsDetailTellsOfEachAttempt(t *testing.T) {
	t.Parallel()
	l := newLab(t, func(o *Options) { o.TemporalNamespace = "ours" })
	id := l.giveJob("bob")
	detail := func(person string) rest.JobDetail {
		return ask[rest.JobDetail](l, person, "POST /jobs/detail", `{"job_id": 1}`)
	}
	story := func() (told []string) {
		for _, a := range detail("bob").Tasks[0].Attempts {
			line := fmt.Sprint(a.Number, a.Nodes)
			for _, p := range a.Phases {
				if line += " " + string(p.Kind); p.End == nil {
					line += "…"
				}
			}
			told = append(told, line+"|"+a.Infra+"|"+string(a.Cause)+"|"+a.Ending)
		}
		return told
	}
	require.Equal(t, []string{"0 [] queued…|||"}, story())
	require.Nil(t, detail("ada").WorkflowPath)

	_, preempt := l.runAttempt(id, onHPC)
	preempt()
	require.Equal(t, []string{"1 [n1] queued starting running recovering…|batch/hpc/gpu|terminated|It was preempted."}, story())
	l.runAttempt(id, domain.Placement{Kind: "batch", Site: "other", Nodes: 1})
	require.Equal(t, []string{
		"1 [n1] queued starting running|batch/hpc/gpu|terminated|It was preempted.",
		"2 [n1] recovering starting running…|batch/other||",
	}, story())
	require.Nil(t, detail("bob").WorkflowPath)
	require.Contains(t, *detail("ada").WorkflowPath, "/temporal/namespaces/ours/workflows/job%2F1-train%2F")
}

func TestJobsAreFilteredByInfraAndSortedByTheirPresentDuration(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for _, place := range []domain.Placement{onHPC, {Kind: "batch", Site: "hpc2"}, {Kind: "batch", Site: "arn/prod"}, {Kind: "local"}} {
		l.runAttempt(l.giveJob("bob"), place)
	}
	l.giveJob("bob")
	ids := func(body string) (found []int) {
		page := ask[rest.JobsPage[rest.ManagedTask]](l, "bob", "POST /jobs/queue/v2", body)
		for _, row := range page.Jobs {
			found = append(found, row.JobID)
		}
		require.Len(t, found, page.Total)
		return found
	}
	for infra, want := range map[string][]int{
		"batch": {3, 2, 1}, "Local": {4}, "batch/hpc": {1}, "batch/hpc/gpu": {1}, "batch/arn/prod": {3}, "batch/hpc/cpu": nil, "bat": nil, "%": nil,
	} {
		require.Equal(t, want, ids(`{"infra": "`+infra+`"}`), infra)
	}
	require.Equal(t, []int{1, 2, 3, 4, 5}, ids(`{"sort_by": "duration"}`))
}

func TestATaskFileIsServedWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	body := rest.JobsLaunchBody{Task: "secrets:\n  PIN: 12\n\n# was from-a-flag\nrun: echo 12\n"}
	body.Overrides.Secrets = map[string]string{"KEY": "from-a-flag"}
	status, reply := l.call("bob", "POST /jobs/launch", string(must(json.Marshal(body))))
	require.Equal(t, http.StatusOK, status, reply)
	require.Equal(t, "secrets:\n  PIN: <redacted>\n\n# was <redacted>\nrun: echo 12\n", ask[rest.JobTaskFile](l, "bob", "POST /jobs/task_file", "").Text)
}

func TestLogWindows(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	id := l.giveJob("bob")
	output, preempt := l.runAttempt(id, onHPC)
	const first = "(head, rank=0, pid=1) one\n(worker1, rank=1, pid=2, ip=x) Two\n"
	output(first)
	preempt()
	output, _ = l.runAttempt(id, onHPC)
	output("bar 1\rbar 2")
	window := func(query string) rest.LogWindow {
		return ask[rest.LogWindow](l, "bob", "GET /log/job/1?"+query, "")
	}
	texts := func(query string) (lines []string) {
		for _, line := range window(query).Lines {
			lines = append(lines, line.Text)
		}
		return lines
	}
	require.Equal(t, []string{"── Attempt 2 of train. It was preempted.", "bar 2"}, texts("limit=2"))
	require.Equal(t, []string{"(head, rank=0, pid=1) one"}, texts("attempt=1&rank=0"))
	require.Equal(t, []string{"(worker1, rank=1, pid=2, ip=x) Two"}, texts("search=tWO&from=0"))
	require.True(t, window("attempt=1").Complete)
	require.Contains(t, texts("controller=true"), "  RECOVERING: It was preempted.")
	_, whole := l.call("bob", "GET /log/job/1?attempt=1&download=true", "")
	require.Equal(t, first, whole)

	end := window("")
	require.True(t, end.AtEnd && !end.Complete)
	output("\rbar 3\n")
	require.Equal(t, []string{"bar 3"}, texts(fmt.Sprintf("from=%d&known_size=%d", end.End, end.Size)))

	for _, query := range []string{"from=1&before=2", "limit=0", "limit=2001", "rank=-1", "attempt=3", "task=nope", "from=x", "download=maybe"} {
		status, reply := l.call("bob", "GET /log/job/1?"+query, "")
		require.Equal(t, http.StatusBadRequest, status, "%s: %s", query, reply)
	}
}
