package main

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// poolJobs is how many one-line jobs pass through a pool.
const poolJobs = 1000

var workerPools = []benchmark{
	{"warm-workers", localWorkerPool},
	{"slurm-workers", onSite(slurmWorkerPool)},
}

// warmPool applies the pool "crew", and waits until all its workers are ready.
func warmPool(w *harness.World, workers int, resources string) {
	w.Run("jobs", "pool", "apply", "-y", "-p", "crew", w.Write("pool.yaml", fmt.Sprintf("pool: {workers: %d}\nresources: {%s}\nsetup: 'true'", workers, resources)))
	w.Until("the workers to be ready", func() bool {
		ready := 0
		for _, worker := range w.WorkerPool("crew").Workers {
			if worker.Status == rest.WorkerReady {
				ready++
			}
		}
		return ready == workers
	})
}

func firstLineInPool(w *harness.World) float64 {
	return toOutput(w, w.Command("aloft", "jobs", "launch", "-y", "--pool", "crew", "echo first"), "first")
}

// throughPool is the seconds from the submission of many jobs, of one CPU each, until all have succeeded.
func throughPool(w *harness.World) float64 {
	start := time.Now()
	sweep := w.Run("jobs", "launch", "-y", "-d", "-o", "json", "--pool", "crew", "--cpus", "1", "--num-jobs", strconv.Itoa(poolJobs), "echo done")
	w.Run("jobs", "wait", strconv.Itoa(harness.Decode[rest.SweepLaunched](w.T, harness.Reply{Status: http.StatusOK, Body: sweep.Stdout}).SweepID))
	return time.Since(start).Seconds()
}

func localWorkerPool(s *session) {
	w := harness.New(s)
	w.Config("local: {cpus: 16, memory_gb: 16}")
	w.Patience = 10 * time.Minute
	warmPool(w, 2, "infra: local, cpus: 8, memory: 1")
	s.measure(measure{
		name: "job on a warm pool, submit to first output", unit: seconds, target: 0.3, runs: 21,
		figure:    func() float64 { return firstLineInPool(w) },
		floorName: "bash -c echo", floor: func() float64 { return toOutput(w, w.Command("bash", "-c", "echo first"), "first") },
	})
	s.measure(measure{
		name: fmt.Sprintf("%d one-line jobs through a pool", poolJobs), unit: seconds, runs: 3,
		figure:    func() float64 { return throughPool(w) },
		floorName: "as many bash -c echo to a file, each with a sync",
		floor: func() float64 {
			return toExit(w, w.Command("bash", "-c", fmt.Sprintf("for i in $(seq %d); do bash -c 'echo done' > log; sync log; done", poolJobs)))
		},
	})
}

func slurmWorkerPool(s *session, l lab) {
	l.Run("down", "-y", "dev")
	const resources = "infra: slurm, cpus: 32, memory: 32" // with three, all that the bare jobs may use
	warmPool(l.World, 1, resources)
	s.measure(measure{
		name: "Slurm: job on a warm pool, submit to first output", unit: seconds, target: 0.3, runs: 9,
		figure: func() float64 { return firstLineInPool(l.World) }, floorName: bareSbatchName, floor: l.bareSbatch,
	})
	s.measure(measure{
		name: fmt.Sprintf("Slurm: %d one-line jobs through a warm pool", poolJobs), unit: seconds, runs: 3, beside: func(floor float64) float64 { return floor / 3 },
		figure: func() float64 {
			warmPool(l.World, 3, resources)
			defer l.Run("jobs", "pool", "down", "-y", "crew")
			return throughPool(l.World)
		},
		floorName: "as many bare sbatch calls on the login node, until the queue is empty", floor: l.manySbatch,
	})
}

func (l lab) manySbatch() float64 {
	start := time.Now()
	printed := l.site.Exec("login", "runuser", "-u", l.site.Alice.Name, "--", "sh", "-ec", `cd; rm -rf bare; mkdir bare; cd bare
		for i in $(seq $0); do sbatch -Q -J bare -c 1 --mem 1G --wrap 'echo done'; done
		while [ -n "$(squeue -h -n bare -o %i)" ]; do sleep 0.25; done; cat ./* | wc -l`, strconv.Itoa(poolJobs))
	took := time.Since(start).Seconds()
	require.Equal(l.T, strconv.Itoa(poolJobs), printed)
	l.site.Sh("login", `rm -r "$1/bare"`, l.site.Alice.Home)
	return took
}
