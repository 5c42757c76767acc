package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/plugin"
)

const sweptTask = `"name": "grid", "task": "envs: {lr: , seed: 0}\nsecrets: {KEY: hunter22}\nrun: train"`

// giveSweep submits a sweep of four whose check has failed, and returns its id.
func (l *lab) giveSweep(owner string) int {
	status, body := l.call(owner, "POST /jobs/launch", `{`+sweptTask+`, "sweep": ["lr=0.10,1e-3", "seed=1..2"]}`)
	require.Equal(l.t, http.StatusOK, status, body)
	r := must(l.Store.Requests(l.t.Context(), store.RequestFilter{Limit: 1}))[0]
	require.NoError(l.t, l.Store.Finish(l.t.Context(), r.ID, nil, &domain.Error{Kind: domain.ErrUnavailable, Message: "it fits nowhere"}))
	return r.Params.Sweep
}

func sweepProbes(l *lab) map[string]probe {
	p := probe{body: fmt.Sprintf(`{"job_id": %d}`, l.giveSweep("bob"))}
	return map[string]probe{"POST /jobs/sweep": p, "POST /jobs/retry": p}
}

func askOfSweeps[T any](l *lab, token, path, body string, args ...any) (reply T) {
	status, text := l.call(token, "POST "+path, fmt.Sprintf(body, args...), rest.HeaderPrefer, rest.PreferWait)
	require.Equal(l.t, http.StatusOK, status, text)
	require.NoError(l.t, json.Unmarshal([]byte(text), &reply))
	return reply
}

func TestBadSweepsLeaveNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for fields, want := range map[string]string{
		`"sweep": []`:                              "would be empty",
		`"sweep": ["lr="]`:                         "would be empty",
		`"num_jobs": 0`:                            "from 1 to 20000",
		`"sweep": ["lr=1..200", "seed=1..101"]`:    "20200 members, over the limit of 20000",
		`"sweep": ["lr=0.1..0.5"]`:                 "is not a range",
		`"sweep": ["lr=1", "lr=2"]`:                "twice",
		`"sweep": ["lr=1", "sed=2"]`:               "did you mean seed?",
		`"sweep": ["lr=1", "KEY=a,b"]`:             "is a secret",
		`"sweep": ["lr=1,x-hunter22"]`:             "holds a secret",
		`"sweep": ["seed=1,2"]`:                    "envs.lr: has no value",
		`"max_parallel": 2`:                        "is for a sweep",
		`"sweep": ["lr=1"], "max_parallel": -1`:    "1 or more",
		`"sweep": ["lr=1", "SKYPILOT_JOB_RANK=1"]`: "Aloft sets",
		`"sweep": ["d=a,b"], "task": "envs: {d: a}\nfile_mounts: {/data: /sets/$d}\nrun: x"`: "task:2: file_mounts./data: uses $d, which --sweep varies",
	} {
		status, body := l.call("bob", "POST /jobs/launch", `{`+sweptTask+`, `+fields+`}`)
		require.Equal(t, http.StatusBadRequest, status, fields)
		require.Contains(t, body, want)
		require.NotContains(t, body, "hunter22")
	}
	require.Empty(t, must(l.Store.ManagedJobIDs(t.Context(), store.ManagedFilter{})))
}

func TestASweepIsOneObjectAndItsMembersAreJobs(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	id := l.giveSweep("bob")
	type page = rest.JobsPage[rest.ManagedTask]

	plain := askOfSweeps[page](l, "bob", "/jobs/queue/v2", `{}`).Jobs
	require.Len(t, plain, 4)
	require.Nil(t, plain[0].Sweep)
	require.Equal(t, &rest.Member{SweepID: id, Rank: 3, Values: map[string]string{"lr": "1e-3", "seed": "2"}}, plain[0].Member)
	require.Nil(t, askOfSweeps[page](l, "eve", "/jobs/queue/v2", `{"all_users": true}`).Jobs[0].Member.Values)
	folded := askOfSweeps[page](l, "bob", "/jobs/queue/v2", `{"fold": true}`).Jobs
	require.Len(t, folded, 1)
	require.Equal(t, id, folded[0].JobID)
	require.Equal(t, &rest.Sweep{Size: 4, Counts: map[domain.TaskStatus]int{domain.TaskFailedPrechecks: 4}, Names: []string{"lr", "seed"}}, folded[0].Sweep)
	require.Equal(t, domain.ExitFailed, askOfSweeps[rest.JobOutcome](l, "bob", "/jobs/wait", `{"name": "grid"}`).ExitCode)

	ref := fmt.Sprintf(`{"job_id": %d, "job_ids": [%[1]d], "timeout": 0}`, id)
	for call, want := range map[[2]string]string{
		{"bob", "/jobs/logs"}: "is a sweep", {"ada", "/jobs/retry"}: "only they",
		{"eve", "/jobs/logs"}: "belongs to bob", {"eve", "/jobs/wait"}: "belongs to bob", {"eve", "/jobs/cancel"}: "belongs to bob",
	} {
		_, body := l.call(call[0], "POST "+call[1], ref)
		require.Contains(t, body, want, call)
	}

	status, body := l.call("bob", "POST /jobs/retry", ref)
	require.Equal(t, http.StatusOK, status, body)
	second := askOfSweeps[rest.SweepPage](l, "bob", "/jobs/sweep", `{"job_id": %d, "limit": 3, "page": 2}`, id)
	require.Equal(t, domain.TaskPending, second.Sweep.Status)
	require.Len(t, second.Members, 1)
	require.Equal(t, &rest.Member{SweepID: id, Rank: 3, Values: plain[0].Member.Values, RetryOf: &plain[0].JobID}, second.Members[0].Member)
	require.Equal(t, domain.ScheduleWaiting, second.Members[0].ScheduleState, "SkyPilot's client knows no other word for it")

	require.Equal(t, []int{id}, askOfSweeps[[]int](l, "bob", "/jobs/cancel", `{"all": true}`))
	require.Equal(t, domain.ExitCancelled, askOfSweeps[rest.JobOutcome](l, "bob", "/jobs/wait", `{"job_id": %d}`, id).ExitCode)
	var actions []string
	for _, entry := range must(l.Store.AuditLog(t.Context(), store.AuditFilter{Object: fmt.Sprint("sweep ", id), Limit: 20})) {
		actions = append(actions, entry.Action)
	}
	require.Subset(t, actions, []string{"job.launch", "job.retry", "job.cancel"})
}

func TestPoliciesJudgeASweepAndItsRetry(t *testing.T) {
	t.Parallel()
	policies := make(chan func(*plugin.Launch), 1)
	l := newLab(t, func(o *Options) {
		o.Plugins.Plugins = []plugin.Plugin{{Name: "guard", Policy: func(_ context.Context, launch *plugin.Launch) error {
			select {
			case policy := <-policies:
				policy(launch)
				return nil
			default:
				return errors.New("frozen")
			}
		}}}
	})
	seen := make(chan plugin.Launch, 1)
	policies <- func(launch *plugin.Launch) { seen <- *launch }
	id := l.giveSweep("bob")
	launch := <-seen
	require.Equal(t, &plugin.Sweep{Size: 4, Values: map[string][]string{"lr": {"0.10", "1e-3"}, "seed": {"1", "2"}}}, launch.Sweep)
	require.Equal(t, "0.10", launch.Tasks[0].Envs["lr"])

	policies <- func(launch *plugin.Launch) { launch.Tasks[0].Envs["lr"] = "0" }
	_, body := l.call("bob", "POST /jobs/launch", `{`+sweptTask+`, "sweep": ["lr=1,2"]}`)
	require.Contains(t, body, "sets lr, so it cannot be swept")
	_, body = l.call("bob", "POST /jobs/retry", fmt.Sprintf(`{"job_id": %d}`, id))
	require.Contains(t, body, "frozen")
	require.Len(t, must(l.Store.ManagedJobIDs(t.Context(), store.ManagedFilter{})), 4)
}
