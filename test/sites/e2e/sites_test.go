//go:build sites

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/site"
)

// reconfigured returns a lab on a site whose configuration is changed; see [site.Site.Reconfigure].
func reconfigured(t *testing.T, pairs ...string) *lab {
	site.Get(t).Reconfigure(pairs...) // first, so that it is undone last
	return newLab(t, site.PortKey)
}

func TestGPUsInTheSitesOwnSpelling(t *testing.T) {
	s := site.Get(t)
	s.Exec("c1", "sh", "-c", "cp -a /dev/null /dev/nvidia0; cp -a /dev/null /dev/nvidia1")
	t.Cleanup(func() { s.Exec("c1", "rm", "/dev/nvidia0", "/dev/nvidia1") })
	l := reconfigured(t, "NodeName=c1\n", "NodeName=c1 Gres=gpu:2\n",
		"NodeName=c2 Name=gpu Type=h100", "NodeName=c1 Name=gpu File=/dev/nvidia[0-1]\nNodeName=c2 Name=gpu Type=nvidia_h100_80gb_hbm3",
		"h100", "nvidia_h100_80gb_hbm3", "a100", "H100")
	launch := func(name, gpus string, more ...string) string {
		return l.Run(append([]string{"launch", "-c", name, "--infra", "slurm", "--gpus", gpus,
			`echo "on $(hostname) with $CUDA_VISIBLE_DEVICES, and srun with $(srun -N1 -n1 printenv CUDA_VISIBLE_DEVICES)"`}, more...)...).Stdout
	}
	require.Contains(t, launch("long", "H100:3"), "on c2 with 0,1,2, and srun with 0,1,2\n")
	require.Contains(t, launch("upper", "h100:2"), "on c3 with 0,1, and srun with 0,1\n")
	require.Contains(t, launch("untyped", "GPU:1", "--config", "slurm.sbatch_options.nodelist=c1"), "on c1 with 0, and srun with 0\n")
	gpus := l.Run("show-gpus", "--infra", "slurm").Stdout
	require.Regexp(t, `GPU +1, 2 +1 of 2`, gpus)
	require.Regexp(t, `H100\S* +1, 2, 4 +1 of [46]`, gpus)
	require.Contains(t, l.Exits(1, "launch", "--infra", "slurm", "--gpus", "V100", "true").Stderr, "--gpus GPU:N")
	require.Contains(t, l.Run("check", "slurm").Stdout, "GPUs of no stated model")
}

func TestHalfAGigabyte(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.Run("launch", "-c", "small", "--infra", "slurm", "--memory", "0.5", "true")
	require.Equal(t, "512M", l.squeue("%m"))
}

func TestASiteThatTracksNoMemoryAndForgetsItsJobs(t *testing.T) {
	l := reconfigured(t, "CR_CPU_Memory", "CR_CPU", "DefMemPerCPU=1024\n", "", " RealMemory=65536", "", "MinJobAge=300", "MinJobAge=2")
	require.Contains(t, l.Run("check", "slurm").Stdout, "memory is not scheduled")
	launch := l.Start("launch", "-v", "-c", "brief", "--infra", "slurm", "--memory", "0.5", "--down", "echo started; "+awaitGo+"; echo unseen; exit 7")
	launch.Expect("started")
	require.NotContains(t, launch.Stderr(), "--mem")
	c := l.count(1, "infra: slurm")

	l.KillServer()
	l.touch("go")
	l.site.Exec("login", "scancel", c.first().job)
	l.Until("Slurm to forget both jobs", func() bool { return l.site.Exec("login", "squeue", "-h", "-t", "all", "-u", l.user.Name) == "" })
	l.StartServer()
	require.Contains(t, launch.Exits(domain.ExitFailed).Stdout, "unseen")
	require.Equal(t, new(7), l.Job("brief", 1).ExitCode)
	l.AwaitCluster("brief", "")
	c.resumes("Slurm job %s ended as CANCELLED")
}

// submitFilter takes memory only by the CPU.
const submitFilter = `
function slurm_job_submit(job)
  if job.min_mem_per_node then
    slurm.log_user("--mem is not allowed here; use --mem-per-cpu")
    return slurm.ERROR
  end
  return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
`

func TestASiteWithSubmitFilters(t *testing.T) {
	filter := filepath.Join(site.Get(t).Dir, "slurm", "job_submit.lua")
	require.NoError(t, os.WriteFile(filter, []byte(submitFilter), 0o644))
	t.Cleanup(func() { require.NoError(t, os.Remove(filter)) })
	l := reconfigured(t, "MailProg=", "JobSubmitPlugins=lua,require_timelimit\nMailProg=")
	const noTime = "Time limit specification required.*`time` in slurm.sbatch_options"
	require.Regexp(t, noTime, l.Run("check", "slurm").Stdout)
	require.Regexp(t, noTime, l.Exits(1, "launch", "--infra", "slurm/hpc/main", "echo never").Stderr)

	launch := l.Run("launch", "-c", "dev", "--infra", "slurm/hpc/"+l.partition("c1", "MaxTime=10"), "--cpus", "2", "--memory", "0.5",
		`echo "$SLURM_MEM_PER_CPU MB each"`)
	require.Equal(t, "10:00", l.squeue("%l"))
	require.Contains(t, launch.Stdout, " 256 MB each")
	require.Regexp(t, "--mem is not allowed here.*memory_flag to per-cpu", launch.Stderr)
}

func TestHomesThatTheNodesDoNotShare(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	scratch := l.user.Home + "-scratch"
	l.site.Exec("login", "install", "-d", "-o", l.user.Name, scratch)
	t.Cleanup(func() { l.site.Exec("login", "rm", "-rf", scratch) })
	for _, node := range []string{"c1", "c2", "c3"} {
		l.site.Exec(node, "mount", "-t", "tmpfs", "tmpfs", l.user.Home)
		t.Cleanup(func() { l.site.Exec(node, "umount", "-l", l.user.Home) })
	}
	require.Regexp(t, "does not see.*workdir", l.StartOnTerminal("check", "slurm").Wait().Stdout)

	l.Config("slurm: {workdir: /home/$USER-scratch}\n")
	l.Write("data.txt", "synced")
	launch := l.Run("jobs", "launch", "--infra", "slurm", "--num-nodes", "2", "--workdir", ".", `echo "$(cat data.txt) for $ALOFT_CHECKPOINT_DIR"`)
	require.Equal(t, 2, strings.Count(launch.Stdout, "synced for "+scratch+"/"), launch)
}

func TestMaintenanceAhead(t *testing.T) {
	l := newLab(t, site.PortKey)
	l.site.Exec("login", "scontrol", "create", "reservation", "ReservationName="+l.user.Name, "StartTime=now+2hours", "Duration=60",
		"Users=root", "Flags=maint,ignore_jobs", "Nodes=ALL")
	t.Cleanup(func() { l.site.Exec("login", "scontrol", "delete", "ReservationName="+l.user.Name) })
	endless := l.Start("launch", "-c", "endless", "--infra", "slurm", "echo never")
	endless.ExpectStderr("Reserved for maintenance; to start before it, set a shorter `time`")
	require.Contains(t, l.Run("launch", "-c", "short", "--infra", "slurm", "--config", "slurm.sbatch_options.time=30", "echo in time").Stdout, "in time")
	l.Run("down", "-y", "endless")
	endless.Exits(1)
}

func TestOtherLoginShells(t *testing.T) {
	t.Parallel()
	// Only at login: what a shell prints before every command would spoil rsync under any SSH server.
	const noise = `printf '4217 Submitted batch job 9'; sh -c 'printf 99 >&2'` + "\n"
	for shell, startup := range map[string]string{"zsh": ".zprofile", "tcsh": ".login", "fish": ".config/fish/config.fish"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			l := newLabWith(t, site.PortKey, "/usr/bin/"+shell)
			l.Write(l.shared(startup), map[string]string{"fish": "status is-login; or exit\n"}[shell]+noise)
			l.site.Exec("login", "chown", "-R", l.user.Name, l.user.Home)
			l.Write("data.txt", "synced")
			launch := l.Run("launch", "-c", "dev", "--infra", "slurm", "--workdir", ".", `words=(a b); echo "${words[1]} $(cat data.txt 2>&1)"`)
			require.Regexp(t, `^\(sky-cmd, pid=\d+\) b synced\n$`, launch.Stdout)
			require.Equal(t, l.squeue("%i")+"\n", l.Run("ssh", "dev", "--", "echo $SLURM_JOB_ID").Stdout)

			config := filepath.Join(l.AloftHome, "ssh_config")
			l.Spawn(l.Command("rsync", "-e", "ssh -F "+config, "data.txt", "dev:by-rsync")).Exits(0)
			l.Spawn(l.Command("scp", "-F", config, "dev:by-rsync", "by-scp")).Exits(0)
			require.FileExists(t, filepath.Join(l.Dir, "by-scp"))

			terminal := l.StartOnTerminal("ssh", "dev")
			terminal.Send("expr 6000 + 789\rexit 3\r")
			require.Contains(t, terminal.Exits(3).Stdout, "6789")
		})
	}
}

func TestACertificateIsRenewedDuringAJob(t *testing.T) {
	t.Parallel()
	for _, system := range []bool{false, true} {
		t.Run(fmt.Sprint("system_ssh ", system), func(t *testing.T) {
			l := sharingLab(t, site.PortKey)
			l.Config(fmt.Sprintf("slurm: {system_ssh: %t}\n", system))
			keygen := func(args ...string) string { return l.Spawn(l.Command("ssh-keygen", args...)).Exits(0).Stdout }
			issue := func(validity string) { keygen("-s", "ca", "-I", "test", "-n", l.user.Name, "-V", validity, "key.pub") }
			keygen("-t", "ed25519", "-N", "", "-f", "ca")
			keygen("-t", "ed25519", "-N", "", "-f", "key")
			l.Write(l.shared(".ssh/authorized_keys"), l.read(".ssh/authorized_keys")+"cert-authority "+keygen("-y", "-f", "ca"))
			l.Write(filepath.Join(l.Home, ".slurm", "config"),
				fmt.Sprintf("Host hpc\n  HostName %s\n  User %s\n  IdentityFile %s\n  IdentitiesOnly yes\n", l.site.Login, l.user.Name, filepath.Join(l.Dir, "key")))

			issue("-1m:+2m")
			launch := l.Start("launch", "-c", "dev", "--infra", "slurm", "echo before; "+awaitGo+"; echo after")
			launch.Expect("before")
			require.Equal(t, !system, strings.Contains(launch.Stderr(), "key-cert.pub expires at"), launch.Stderr())

			issue("-2m:-1m")
			l.dropLink()
			l.Until("the login to be refused", func() bool { return strings.Contains(l.Try("ssh", "dev", "--", "true").Stderr, "refused") })
			require.Equal(t, domain.JobRunning, l.Job("dev", 1).Status)
			l.touch("go")
			issue("-1m:+1d")
			require.Regexp(t, `^.* before\n.* after\n$`, launch.Exits(0).Stdout)
			require.Equal(t, 2, l.site.Logins(l.user))
		})
	}
}

func TestACodeThroughTheSystemsSSH(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	l.Config("slurm: {system_ssh: true}\n")
	launch, code := l.withCode("launch", "-y", "-c", "dev", "--infra", "slurm", "hostname")
	require.NotContains(t, launch.Exits(0).Stdout, code)
	require.Equal(t, l.squeue("%N")+"\n", l.Run("ssh", "dev", "--", "hostname").Stdout)
	l.Run("down", "-y", "dev")
	require.Equal(t, 1, l.site.Logins(l.user))
}

func TestCheckAsksForOneCodeAfterAnother(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	other := l.site.AddUser("/bin/bash", "c1", "c2", "c3")
	l.Write(filepath.Join(l.Home, ".slurm", "config"), fmt.Sprintf(
		"Host hpc\n  User %s\nHost other\n  User %s\nHost *\n  HostName %s\n  Port %d\n  IdentityFile %s\n",
		l.user.Name, other.Name, l.site.Login, site.PortTOTP, l.site.SSHKey))
	require.Contains(t, l.Try("check", "slurm").Stdout, "aloft login other") // in a pipe
	check, _ := l.withCode("check", "slurm")
	check.Expect(codePrompt)
	check.Send(l.site.Code(other) + "\r")
	require.Equal(t, 2, strings.Count(check.Exits(0).Stdout, "which the nodes share"))
}

func TestTheCallBudgetHoldsBackLaunches(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.Config("slurm: {call_budget: {per_minute: 40, burst: 1, status_interval: 120}}\n")
	result := l.Run("launch", "-c", "dev", "--infra", "slurm", "echo rationed")
	require.Contains(t, result.Stderr, "for the call budget of hpc")
	require.Contains(t, result.Stdout, "rationed")
	l.Run("down", "-y", "dev") // an orderly end waits for no squeue
}
