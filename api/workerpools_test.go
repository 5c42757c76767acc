package api

import (
	"archive/zip"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

// giveWorkerPool makes bob's pool "crew", of one worker with 2 CPUs, which is never launched.
func (l *lab) giveWorkerPool() domain.WorkerPool {
	ctx, r := l.t.Context(), l.newRequest("bob", domain.RequestWorkerPoolApply)
	r.Params.Names = []string{"crew"}
	r = must(l.Store.Admit(ctx, store.Admission{Request: r, Spec: &store.Spec{}}))
	pool := must(l.Store.ApplyWorkerPool(ctx, r, store.PoolChange{
		Scaling: domain.Scaling{Min: 1, Max: 1}, Shapes: []domain.Placement{{Kind: "batch", Site: "hpc", Nodes: 1, CPUs: 2, MemoryGB: 4}},
	}))
	require.NoError(l.t, l.Store.Finish(ctx, r.ID, nil, nil))
	return pool
}

func workerPoolProbes(l *lab) map[string]probe {
	l.giveWorkerPool()
	return map[string]probe{
		"POST /jobs/pool_apply":          {body: `{"pool_name": "crew", "workers": 2}`},
		"POST /jobs/pool_down":           {body: `{"pool_names": "crew"}`},
		"POST /jobs/pool_sync-down-logs": {body: `{"pool_name": "crew"}`},
		"POST /jobs/pool_logs":           {body: `{"pool_name": "crew", "target": "controller", "follow": false}`},
	}
}

func TestOnlyItsOwnerRunsAnythingInAWorkerPool(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	must(l.Store.SteerWorkerPool(t.Context(), l.giveWorkerPool().ID))
	const job = `{"pool": "crew", "task": "run: ls"}`
	for _, other := range []string{"eve", "ada"} {
		l.gets(403, other, "POST /jobs/launch", job)
		l.gets(403, other, "POST /jobs/pool_apply", `{"pool_name": "crew", "task": "pool: {workers: 1}"}`)
	}
	l.gets(403, "eve", "POST /jobs/cancel", `{"pool": "crew"}`)
	require.Contains(t, l.ask(200, "bob", "POST /jobs/launch", job), `"job_id":1`)
	require.Contains(t, l.ask(200, "bob", "POST /jobs/queue", `{"pool_match": "rew"}`), `"pool":"crew"`)
	require.JSONEq(t, "[]", l.ask(200, "bob", "POST /jobs/queue", `{"pool_match": "other"}`))
	require.JSONEq(t, "[]", l.ask(200, "eve", "POST /jobs/pool_status", `{}`))
	require.Contains(t, l.ask(400, "bob", "POST /exec", `{"cluster_name": "crew-worker-1", "task": "run: ls"}`), "is a worker of pool crew")
	require.Contains(t, l.ask(400, "ada", "POST /jobs/pool_down", `{"pool_names": ["crew"]}`), "has unfinished jobs")
	require.JSONEq(t, "[1]", l.ask(200, "ada", "POST /jobs/cancel", `{"pool": "crew"}`))
}

func TestSkyPilotsClientSavesAPoolsLogs(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	must(l.Store.SteerWorkerPool(t.Context(), l.giveWorkerPool().ID))
	for body, want := range map[string][]string{
		`"targets": ["controller", "replica"]`:       {"controller.log", "replica_1.log"},
		`"targets": "controller", "tail": 1`:         {"controller.log"},
		`"targets": "replica", "worker_ids": [1, 1]`: {"replica_1.log"},
	} {
		download := `{"folder_paths": [` + l.ask(200, "bob", "POST /jobs/pool_sync-down-logs", `{"pool_name": "crew", `+body+`}`) + `]}`
		l.gets(403, "eve", "POST /download", download)
		reply := l.gets(200, "bob", "POST /download", download)
		var names []string
		for _, file := range must(zip.NewReader(strings.NewReader(reply), int64(len(reply)))).File {
			if names = append(names, path.Base(file.Name)); path.Base(file.Name) == "controller.log" {
				require.NotZero(t, file.UncompressedSize64, body)
			}
		}
		require.Equal(t, want, names, body)
	}
	require.Contains(t, l.ask(404, "bob", "POST /jobs/pool_sync-down-logs", `{"pool_name": "crew", "worker_ids": [9]}`), "no such worker")
}

func TestBadInputToWorkerPoolsRecordsNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.giveWorkerPool()
	for _, c := range []struct{ route, body, want string }{
		{"pool_apply", `{"pool_name": "a", "task": "pool: {workers: 1}\nrun: ls"}`, "only sets its workers up"},
		{"pool_apply", `{"pool_name": "a", "task": "setup: ls"}`, "pool: is missing"},
		{"pool_apply", `{"pool_name": "a", "task": "pool: {}"}`, "does not say how many"},
		{"pool_apply", `{"pool_name": "a", "task": "pool: {min_workers: 1}"}`, "add max_workers"},
		{"pool_apply", `{"pool_name": "a", "task": "service: {pool: {min_workers: 3, max_workers: 2}}"}`, "is below min_workers"},
		{"pool_apply", `{"pool_name": "a", "task": "pool: {workers: 1001}"}`, "from 0 to 1000"},
		{"pool_apply", `{"pool_name": "../a", "workers": 1}`, "not a valid pool name"},
		{"pool_apply", `{"pool_name": "a", "workers": 1}`, "no worker pool"},
		{"pool_apply", `{"pool_name": "crew", "workers": 1, "mode": "fast"}`, "write rolling or blue_green"},
		{"pool_down", `{}`, "exactly one of"},
		{"pool_logs", `{"pool_name": "crew", "worker_id": 9}`, "no such worker"},
		{"launch", `{"task": "pool: {workers: 1}"}`, "describes a worker pool"},
		{"launch", `{"pool": "a", "task": "run: ls"}`, "no worker pool"},
		{"launch", `{"pool": "crew", "task": "run: ls\nresources: {cpus: 3}"}`, "can never fit pool crew"},
		{"launch", `{"pool": "crew", "task": "run: ls\nresources: {memory: 8}"}`, "can never fit pool crew"},
		{"launch", `{"pool": "crew", "task": "run: ls\nnum_nodes: 2"}`, "can never fit pool crew"},
		{"launch", `{"pool": "crew", "task": "run: ls", "hold_on_failure": 5}`, "nodes of its own"},
	} {
		status, reply := l.call("bob", "POST /jobs/"+c.route, c.body, "Prefer", "wait")
		require.Contains(t, reply, c.want, c.body)
		require.GreaterOrEqual(t, status, 400, c.body)
	}
	require.Len(t, must(l.Store.WorkerPools(t.Context(), store.WorkerPoolFilter{})), 1)
	require.Empty(t, must(l.Store.ManagedJobIDs(t.Context(), store.ManagedFilter{})))
}
