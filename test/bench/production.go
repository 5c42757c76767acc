package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/deployment"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

// production measures two APIs and two workers, on PostgreSQL and a Temporal in its own process.
var production = []benchmark{
	{"production-idle", deployed(productionIdle)},
	{"production-load", deployed(statusUnderLoad)},
	{"production-takeover", deployed(takeover)},
}

func deployed(run func(*session, *deployment.Deployment)) func(*session) {
	return func(s *session) {
		if !services.Installed() {
			s.needs = "PostgreSQL and Temporal, which test/services/install brings"
			return
		}
		run(s, deployment.Start(harness.New(s), deployment.Options{Durable: true}))
	}
}

// productionIdle takes RSS, since the four processes would split their program's pages between their PSS.
func productionIdle(s *session, d *deployment.Deployment) {
	d.Run("launch", "-c", "dev", "--infra", "local", "--down", "true")
	d.AwaitCluster("dev", "")
	idle := d.Spawn(d.Command(goProgram(d.World, `import "time"`, "println(1); time.Sleep(time.Hour)")))
	idle.ExpectStderr("1")
	leader, _ := d.Leader()
	for name, m := range map[string]*deployment.Member{"API": d.APIs[0], "active worker": leader} {
		s.measure(measure{
			name: "idle " + name + " after a launch, RSS", unit: megabytes, target: 150e6, runs: 5,
			figure: func() float64 { time.Sleep(time.Second); return resident(m.PID()) },
			floor:  func() float64 { return resident(idle.PID()) }, floorName: "a Go program that sleeps",
		})
	}
}

func resident(pid int) float64 { return float64(harness.Memory(pid, "status", "VmRSS")) }

func statusUnderLoad(s *session, d *deployment.Deployment) {
	const clusters, tails, shells, launches = 10, 200, 50, 50
	d.Patience = 10 * time.Minute
	for i := range clusters {
		d.Run("launch", "-d", "-c", fmt.Sprint("dev", i), "--infra", "local", "while echo tick; do sleep 1; done")
	}
	var open []*harness.Process
	for i := range tails {
		open = append(open, d.Start("logs", fmt.Sprint("dev", i%clusters), "1"))
		open[len(open)-1].Expect("tick")
	}
	for i := range shells {
		open = append(open, d.Spawn(d.Command("ssh", "-F", filepath.Join(d.AloftHome, "ssh_config"), fmt.Sprint("dev", i%clusters), "while echo tick; do sleep 1; done")))
		open[len(open)-1].Expect("tick")
	}

	// A launch that ends is replaced, so that as many are under way throughout.
	var under [launches]*harness.Process
	started := 0
	keepLaunching := func() {
		for i, p := range under {
			if p != nil && !p.Ended() {
				continue
			} else if p != nil {
				p.Exits(0)
			}
			started++
			under[i] = d.Start("launch", "-y", "-c", fmt.Sprint("burst", started), "--infra", "local", "--down", "true")
		}
	}
	const samples = 200
	p99 := func(one func() float64) func() float64 {
		return func() float64 {
			took := make([]float64, samples)
			for i := range took {
				keepLaunching()
				time.Sleep(20 * time.Millisecond)
				took[i] = one()
			}
			slices.Sort(took)
			s.Logf("median %s, p99 %s; %d launches so far", seconds(median(took)), seconds(took[samples*99/100-1]), started)
			return took[samples*99/100-1]
		}
	}
	const load = ", p99 with 200 tails, 50 shells and 50 launches"
	s.measure(measure{
		name: "POST /status" + load, unit: seconds, target: 0.1, runs: 1,
		figure: p99(func() float64 {
			start := time.Now()
			reply := d.Call(http.MethodPost, "/status", struct{}{}, rest.HeaderPrefer, rest.PreferWait)
			require.Equal(s, http.StatusOK, reply.Status, reply.Body)
			return time.Since(start).Seconds()
		}),
		floorName: "GET /livez, which reads nothing", floor: p99(func() float64 {
			start := time.Now()
			require.Equal(s, http.StatusOK, d.Call(http.MethodGet, "/livez", nil).Status)
			return time.Since(start).Seconds()
		}),
	})
	// Without -u it also keeps ssh_config in step with the clusters that come and go.
	for _, args := range [][]string{{"status"}, {"status", "-u"}} {
		s.measure(measure{
			name: "aloft " + strings.Join(args, " ") + load, unit: seconds, target: 0.1, runs: 1,
			figure: p99(func() float64 { return toExit(d.World, d.Command("aloft", args...)) }),
			floor:  p99(func() float64 { return toExit(d.World, d.Command("aloft", "version")) }), floorName: "aloft version",
		})
	}
	require.False(s, slices.ContainsFunc(open, (*harness.Process).Ended), "a tail or a shell has ended")
	for _, p := range under {
		p.Exits(0)
	}
}

func takeover(s *session, d *deployment.Deployment) {
	d.Run("launch", "-c", "dev", "--infra", "local", "true")
	exec := func() float64 { return toOutput(d.World, d.Command("aloft", "exec", "dev", "echo again"), "again") }
	after := func(end func(*deployment.Member)) func() float64 {
		return func() float64 {
			leader, _ := d.Leader()
			start := time.Now()
			end(leader)
			took := time.Since(start).Seconds() + exec()
			leader.Start()
			return took
		}
	}
	const calm = "exec with the worker left alone"
	s.measure(measure{name: "active worker killed to the next exec's output", unit: seconds, target: 15, runs: 5,
		figure: after((*deployment.Member).Kill), floor: exec, floorName: calm})
	s.measure(measure{name: "active worker stopped to the next exec's output", unit: seconds, runs: 5,
		figure: after((*deployment.Member).Stop), floor: exec, floorName: calm})
}

// splitScale finds what running jobs cost each part, from which docs/operations.md works out sizes.
func splitScale(s *session, d *deployment.Deployment) {
	const count = 500
	d.Patience = time.Hour
	leader, _ := d.Leader()
	parts := []struct {
		name        string
		pid         int
		memory, cpu float64
	}{{name: "active worker", pid: leader.PID()}, {name: "API", pid: d.APIs[0].PID()}}
	for i := range parts {
		parts[i].memory, parts[i].cpu = resident(parts[i].pid), cpuShare(parts[i].pid, 5*time.Second)
	}
	start := time.Now()
	submitAll(d.World, count, "echo started; exec sleep 86400")
	awaitCount(d.World, domain.TaskRunning, count)
	s.Logf("%d jobs were running after %s", count, time.Since(start).Round(time.Second))
	time.Sleep(20 * time.Second)
	const before = "the same process before the first job"
	for _, p := range parts {
		name := fmt.Sprintf("%d running jobs, %s", count, p.name)
		s.measure(measure{name: name + " CPU", unit: percent, runs: 1, floorName: before,
			figure: func() float64 { return cpuShare(p.pid, 30*time.Second) }, floor: func() float64 { return p.cpu }})
		s.measure(measure{name: name + " RSS", unit: megabytes, runs: 1, floorName: before,
			figure: func() float64 { return resident(p.pid) }, floor: func() float64 { return p.memory }})
	}
	d.Run("jobs", "cancel", "--all", "--yes")
	awaitCount(d.World, domain.TaskCancelled, count)
}
