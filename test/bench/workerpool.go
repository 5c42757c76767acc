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
	{"workers-warm", warmWorker},
	{"workers-many", atTwoSizes(localWorkerPool)},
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
func throughPool(w *harness.World, jobs int) float64 {
	start := time.Now()
	sweep := w.Run("jobs", "launch", "-y", "-d", "-o", "json", "--pool", "crew", "--cpus", "1", "--num-jobs", strconv.Itoa(jobs), "echo done")
	w.Run("jobs", "wait", strconv.Itoa(harness.Decode[rest.SweepLaunched](w.T, harness.Reply{Status: http.StatusOK, Body: sweep.Stdout}).SweepID))
	return time.Since(start).Seconds()
}

func localPool(s *session) *harness.World {
	w := s.world()
	w.Config("local: {cpus: 16, memory_gb: 16}")
	w.Patience = 10 * time.Minute
	warmPool(w, 2, "infra: local, cpus: 8, memory: 1")
	return w
}

func warmWorker(s *session) {
	w := localPool(s)
	s.measure(measure{
		name: "job on a warm pool, submit to first output", unit: seconds, target: 0.3, runs: 21,
		figure:    func() float64 { return firstLineInPool(w) },
		floorName: "bash -c echo", floor: func() float64 { return toOutput(w, w.Command("bash", "-c", "echo first"), "first") },
	})
}

func localWorkerPool(s *session) {
	w, jobs := localPool(s), s.size(poolJobs)
	s.measure(measure{
		name: fmt.Sprintf("%d one-line jobs through a pool", jobs), unit: seconds, runs: 3,
		figure:    func() float64 { return throughPool(w, jobs) },
		floorName: bareJobsName, floor: func() float64 { return bareJobs(w, jobs) },
	})
}

// wholeNode is a third of all that the bare jobs may use.
const wholeNode = "infra: slurm, cpus: 32, memory: 32"

func slurmWarmWorker(s *session, l lab) {
	l.Run("down", "-y", "dev")
	warmPool(l.World, 1, wholeNode)
	defer l.Run("jobs", "pool", "down", "-y", "crew")
	s.measure(measure{
		name: "Slurm: job on a warm pool, submit to first output", unit: seconds, target: 0.3, runs: 9,
		figure: func() float64 { return firstLineInPool(l.World) }, floorName: bareSbatchName, floor: l.bareSbatch,
	})
}

func slurmWorkerPool(s *session, l lab) {
	l.Run("down", "-y", "dev")
	jobs := s.size(poolJobs)
	s.measure(measure{
		name: fmt.Sprintf("Slurm: %d one-line jobs through a warm pool", jobs), unit: seconds, runs: 3, beside: func(floor float64) float64 { return floor / 3 },
		figure: func() float64 {
			warmPool(l.World, 3, wholeNode)
			defer l.Run("jobs", "pool", "down", "-y", "crew")
			return throughPool(l.World, jobs)
		},
		floorName: "as many bare sbatch calls on the login node, until the queue is empty", floor: func() float64 { return l.manySbatch(jobs) },
	})
}

func (l lab) manySbatch(jobs int) float64 {
	start := time.Now()
	printed := l.site.Exec("login", "runuser", "-u", l.site.Alice.Name, "--", "sh", "-ec", `cd; rm -rf bare; mkdir bare; cd bare
		for i in $(seq $0); do sbatch -Q -J bare -c 1 --mem 1G --wrap 'echo done'; done
		while [ -n "$(squeue -h -n bare -o %i)" ]; do sleep 0.25; done; cat ./* | wc -l`, strconv.Itoa(jobs))
	took := time.Since(start).Seconds()
	require.Equal(l.T, strconv.Itoa(jobs), printed)
	l.site.Sh("login", `rm -r "$1/bare"`, l.site.Alice.Home)
	return took
}
