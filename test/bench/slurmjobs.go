package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

func slurmJobs(s *session, l lab) {
	s.measure(measure{
		name: "Slurm: jobs launch to first output", unit: seconds, runs: 9, beside: func(floor float64) float64 { return floor + 1.5 },
		figure: func() float64 {
			offbeat()
			return toOutput(l.World, l.Command("aloft", "jobs", "launch", "--infra", "slurm", "echo first"), "first")
		},
		floorName: bareSbatchName, floor: l.bareSbatch,
	})
	// The agent reports Slurm's SIGTERM at once, so here the fault itself counts as our first evidence.
	s.measure(measure{
		name: "Slurm: scancel to the next attempt's first output", unit: seconds, runs: 5, target: 3,
		figure: func() float64 {
			fault, output := l.lose(func(job, _ string) { l.site.Exec("login", "scancel", job) })
			return output.Sub(fault).Seconds()
		},
		floorName: bareSbatchName, floor: l.bareSbatch,
	})
}

// lose starts a managed job, has its allocation lost, and returns when that began and when the next attempt first printed.
func (l lab) lose(fault func(job, node string)) (began, output time.Time) {
	launch := l.Command("aloft", "jobs", "launch", "--infra", "slurm/site/gpu", "--gpus", "GPU:1",
		`cd "$ALOFT_CHECKPOINT_DIR"; if [ -e ran ]; then echo resumed; else touch ran; echo "$SLURM_JOB_ID $SLURMD_NODENAME" >"$ALOFT_LOGIN_HOME/first"; exec sleep 600; fi`)
	watch := &sighting{text: []byte("resumed")}
	launch.Stdout = watch
	p := l.Spawn(launch)
	var job, node string
	l.Until("the first attempt", func() bool { n, _ := fmt.Sscan(l.read("first"), &job, &node); return n == 2 })
	require.NoError(l.T, os.Remove(l.shared("first")))
	time.Sleep(2 * time.Second) // for the launch to be over
	offbeat()
	began = time.Now()
	fault(job, node)
	p.Exits(0)
	require.False(l.T, watch.at.IsZero(), "the job did not resume")
	return began, watch.at
}

// witness stands in front of the server's squeue, and notes when each job is first shown as NODE_FAIL.
const witness = `#!/bin/sh
shown=$(/usr/bin/squeue "$@") || exit
for job in $(echo "$shown" | sed -n 's/^[^0-9]*\([0-9]*\)|NODE_FAIL|.*/\1/p'); do date +%s%N >>~/"evidence-$job"; done
echo "$shown"
`

func slurmNodeLoss(s *session, l lab) {
	require.NoError(s, os.Chmod(l.Write(l.shared("bin/squeue"), witness), 0o755))
	s.Cleanup(func() { l.site.Sh("login", `cd "$1"; rm -f bin/squeue evidence-*; rmdir bin`, l.site.Alice.Home) })
	l.StopServer() // ~/bin is on the PATH of the next login

	const runs = 3
	var detected, bySlurm, resumed []float64
	for range runs {
		s.do(func() {
			var lost string
			var failed time.Time
			fault, output := l.lose(func(job, node string) {
				lost = job
				l.site.KillNode(node)
				l.Until("Slurm to notice", func() bool {
					return l.site.Exec("login", "squeue", "-h", "-t", "all", "-j", job, "-o", "%T") != "RUNNING"
				})
				failed = time.Now()
			})
			first, _, _ := strings.Cut(l.read("evidence-"+lost), "\n")
			nanos, err := strconv.ParseInt(first, 10, 64)
			require.NoError(s, err, "the server's squeue did not show the failure")
			evidence := time.Unix(0, nanos)
			detected, bySlurm = append(detected, evidence.Sub(fault).Seconds()), append(bySlurm, failed.Sub(fault).Seconds())
			resumed = append(resumed, output.Sub(evidence).Seconds())
		})
	}
	s.measure(measure{
		name: "Slurm: a node's death to our first evidence", unit: seconds, runs: runs,
		figure: inTurn(detected), floorName: "until Slurm itself ends the job", floor: inTurn(bySlurm),
	})
	s.measure(measure{
		name: "Slurm: that evidence to the next attempt's first output", unit: seconds, runs: runs, target: 3,
		figure: inTurn(resumed), floorName: bareSbatchName, floor: l.bareSbatch,
	})
}

// shared is where this machine sees a file in the user's home on the site.
func (l lab) shared(name string) string {
	return filepath.Join(l.site.Dir, "hosts", "login", l.site.Alice.Home, name)
}

func (l lab) read(name string) string {
	data, _ := os.ReadFile(l.shared(name)) // a missing file is empty
	return string(data)
}
