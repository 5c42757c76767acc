//go:build sites

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/manual"
	"github.com/aloft-run/aloft/test/sites/site"
)

// followREADME names the site as the README does, with the port that asks for a code.
func (l *lab) followREADME() {
	l.Write(filepath.Join(l.Home, ".slurm", "config"), manual.SlurmConfig.Text(l.t,
		"login.example.edu", fmt.Sprintf("%s\n  Port %d", l.site.Login, site.PortTOTP), "ada", l.user.Name, "~/.ssh/id_ed25519", l.site.SSHKey))
}

// typed runs a line of the manual on a terminal, and answers its questions, which are given in pairs with their answers.
func (l *lab) typed(line string, dialogue ...string) *harness.Process {
	p := l.SpawnOnTerminal(l.Shell(line))
	for i := 0; i < len(dialogue); i += 2 {
		p.Expect(dialogue[i])
		p.Send(dialogue[i+1] + "\r")
	}
	return p
}

// It uses GPUs, and so runs alone.
func TestTheREADMEOnSlurm(t *testing.T) {
	l := newLab(t, site.PortTOTP)
	l.followREADME()
	l.Write("task.yaml", `run: echo "I have $CUDA_VISIBLE_DEVICES"`)
	lines := manual.Slurm.Commands(t)
	require.Len(t, lines, 3)
	l.typed(lines[0], codePrompt, l.site.Code(l.user)).Exits(0)
	require.Contains(t, l.typed(lines[1], "Proceed?", "").Exits(0).Stdout, "I have 0,1")
	shell := l.typed(lines[2], "$ ", "echo in job $SLURM_JOB_ID; exit")
	require.Contains(t, shell.Exits(0).Stdout, "in job "+l.squeue("%i"))
	require.Equal(t, 1, l.site.Logins(l.user))
}

func TestTheWalkthrough(t *testing.T) {
	l := sharingLab(t, site.PortTOTP)
	l.followREADME()
	for _, name := range []string{"examples", "README.md"} {
		require.NoError(t, os.Symlink(filepath.Join(manual.Root(), name), filepath.Join(l.Dir, name)))
	}
	l.answer(l.site.Code(l.user))

	job := l.Spawn(l.Shell(manual.WalkLaunch.Text(t, "STEPS=600", "STEPS=100000")))
	job.Expect("Saved step")
	first := l.squeue("%i")
	listed := l.site.Exec("login", "runuser", "-u", l.user.Name, "--", "sh", "-ec", manual.WalkScancel.Text(t, "JOBID", first))
	require.Regexp(t, first+` +main +distribu`, listed)
	job.Expect("Attempt 2: node")
	job.Expect("Saved step") // so both nodes have started
	require.Contains(t, l.RunLines(manual.WalkLook.Commands(t)...), "Slurm job "+first+" ended as CANCELLED")
	shown := job.Exits(domain.ExitCancelled).Stdout
	require.Regexp(t, `Attempt 2: node 0 starts after step [1-9]`, shown)
	require.Regexp(t, `Attempt 2: node 1 starts after step [1-9]`, shown)
	l.awaitFreeNodes()

	// OpenSSH finds its configuration by the account's home, whatever $HOME is.
	config := l.Write(filepath.Join(l.Home, ".ssh", "config"), manual.WalkInclude.Text(t, "~/.aloft", l.AloftHome))
	for _, name := range []string{"ssh", "scp"} {
		program, err := exec.LookPath(name)
		require.NoError(t, err)
		l.Script(name, fmt.Sprintf(`exec %s -F %s "$@"`, program, config))
	}
	lines := manual.WalkEditor.Commands(t)
	require.Len(t, lines, 4)
	shown = l.RunLines(lines[:3]...)
	require.Equal(t, l.squeue("%i")+"\n", shown)
	require.Contains(t, l.Run("ssh", "dev", "--", "cat README.md").Stdout, "# Aloft")
	l.RunLines(lines[3])
	l.awaitFreeNodes()
	require.Equal(t, 1, l.site.Logins(l.user))
}

func TestTheREADMEsTeamServer(t *testing.T) {
	t.Parallel()
	s := site.Get(t)
	grace := &lab{t: t, site: s, user: s.AddUser("/bin/bash", "c1", "c2", "c3")}
	admin := newLab(t, site.PortPassword)
	admin.RunLines(manual.WalkCertificate.Commands(t, "DNS:aloft.example.edu", "IP:127.0.0.1")...)
	lines := manual.TeamServer.Commands(t, "0.0.0.0", "127.0.0.1")
	require.Len(t, lines, 4)
	for _, line := range lines[:2] {
		admin.typed(line, "New password", harness.Password, "again", harness.Password).Exits(0)
	}
	admin.RunLines(lines[2])
	server := admin.Spawn(admin.Shell("exec " + lines[3]))
	server.ExpectStderr(`"serving"`)

	grace.World = admin.Visitor()
	lines = manual.TeamMember.Commands(t, "https://aloft.example.edu:46600", admin.Server().Shared, "--user grace", "--user "+grace.user.Name)
	require.Len(t, lines, 2)
	grace.typed(lines[0]+" --ca-file "+filepath.Join(admin.Dir, "cert.pem"), "assword", harness.Password).Exits(0)
	grace.typed(lines[1], "assword", grace.user.Password).Exits(0)
	shown := grace.Run("jobs", "launch", "--infra", "slurm", "id -un").Stdout
	require.True(t, strings.HasSuffix(shown, grace.user.Name+"\n"), shown)
	grace.awaitFreeNodes()
}
