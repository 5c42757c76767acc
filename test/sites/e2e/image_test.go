//go:build sites

package e2e_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestATaskUnderApptainer(t *testing.T) {
	l := newLab(t, site.PortKey)
	program := l.site.Apptainer
	if _, err := l.site.Try("c2", "runuser", "-u", l.user.Name, "--", program, "--version"); err != nil { // in a folder that the site hides
		l.Spawn(l.Command("cp", "-a", filepath.Dir(filepath.Dir(program)), l.shared("apptainer"))).Exits(0)
		program = l.user.Home + "/apptainer/bin/apptainer"
	}
	l.Write(l.shared(".profile"), "PATH=$PATH:"+filepath.Dir(program)+"\n")
	image := l.site.BuildImage("login", l.user)
	require.Contains(t, l.Run("check", "slurm").Stdout, "container runtime apptainer")

	l.Write("data.txt", "synced")
	launch := l.Run("launch", "-c", "boxed", "--infra", "slurm/hpc/gpu", "--gpus", "GPU:2", "--num-nodes", "2", "--workdir", ".",
		"--image-id", image, `echo "$(hostname) in $(cat /image), GPUs $CUDA_VISIBLE_DEVICES, $(cat data.txt)"`)
	require.Contains(t, launch.Stdout, "c2 in tiny, GPUs 0,1, synced")
	require.Contains(t, launch.Stdout, "c3 in tiny, GPUs 0,1, synced")
	require.Equal(t, "tiny\n", l.Run("ssh", "boxed-worker1", "--", "cat /image").Stdout)
	terminal := l.StartOnTerminal("ssh", "boxed")
	terminal.Send("cat /image; exit 3\r")
	require.Contains(t, terminal.Exits(3).Stdout, "tiny")

	// The agent must get Slurm's signal through the runtime, or the task's exit would pass for its result.
	run := l.Start("exec", "boxed", "echo started; sleep 600")
	run.Expect("started")
	l.site.Exec("login", "scancel", l.squeue("%i"))
	run.Exits(domain.ExitFailed)
	require.Equal(t, domain.JobFailedDriver, l.Job("boxed", 2).Status)

	missing := l.Exits(1, "launch", "-c", "missing", "--infra", "slurm", "--image-id", l.user.Home+"/nosuch.sif", "echo never")
	require.Regexp(t, "nosuch.sif.*no such file", missing.Stderr)
}
