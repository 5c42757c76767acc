//go:build sites

// Package e2e_test drives the built binaries against the real Slurm and OpenSSH of the test site.
package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestMain(m *testing.M) {
	defer harness.RemoveBuilt()
	_ = flag.Set("test.parallel", "6") // they mostly wait for Slurm; the command line still wins
	m.Run()
}

const codePrompt = "One-time password"

// lab is a researcher with an ordinary login, a machine of their own, and one site, called hpc.
type lab struct {
	*harness.World
	t    *testing.T
	site *site.Site
	user site.User
	// rerouted says that the test has changed the way in, which may not outlast it.
	rerouted bool
	// deployed says that it has separate APIs and workers, which clear up themselves.
	deployed bool
}

// newLab makes a new account. The port is the way in; see package site.
func newLab(t *testing.T, port int) *lab { return newLabWith(t, port, "/bin/bash") }

func newLabWith(t *testing.T, port int, shell string) *lab {
	l := &lab{t: t, site: site.Get(t)}
	l.user = l.site.AddUser(shell, "bastion", "c1", "c2", "c3")
	t.Cleanup(func() { // after the world has taken its clusters down
		defer l.site.Exec("login", "scancel", "--user", l.user.Name)
		require.Eventually(t, func() bool { return l.squeue("%i") == "" }, harness.Patience, 200*time.Millisecond, "an allocation was left behind")
	})
	l.World = harness.New(t)
	l.usePort(port)
	l.rerouted = false
	// Whatever a test did to the login, its clusters must be within reach at the end.
	t.Cleanup(func() {
		if !l.deployed && (l.rerouted || t.Failed() || !l.ServerRunning()) {
			l.usePort(site.PortKey)
			l.StopServer()
			l.StartServer()
		}
	})
	return l
}

// sharingLab is newLab for a test that runs beside others, and so leaves the site as it is.
// Such tests start when the rest are over, and only one of them may use GPUs.
func sharingLab(t *testing.T, port int) *lab {
	t.Parallel()
	return newLab(t, port)
}

func (l *lab) usePort(port int) {
	jump := ""
	if port == site.PortJump {
		jump = fmt.Sprintf("  ProxyJump %s@%s\n", l.user.Name, l.site.Addr("bastion"))
	}
	l.hosts(fmt.Sprintf("Host hpc\n  Port %d\n%s", port, jump))
}

// hosts writes ~/.slurm/config: the given entries, and what they leave unsaid.
func (l *lab) hosts(entries string) {
	l.rerouted = true
	l.Write(filepath.Join(l.Home, ".slurm", "config"), l.hostsText(entries))
}

func (l *lab) hostsText(entries string) string {
	return fmt.Sprintf("%sHost hpc\n  HostName %s\nHost *\n  User %s\n  IdentityFile %s\n  IdentitiesOnly yes\n",
		entries, l.site.Login, l.user.Name, l.site.SSHKey)
}

// partition makes one that other tests do not see.
func (l *lab) partition(nodes string, settings ...string) string {
	name := "p" + l.user.Name
	l.site.Exec("login", append([]string{"scontrol", "create", "PartitionName=" + name, "Nodes=" + nodes, "PriorityTier=10", "Hidden=YES"}, settings...)...)
	l.t.Cleanup(func() {
		l.site.Exec("login", "scancel", "--partition="+name)
		l.Until("the partition to be deleted", func() bool {
			_, err := l.site.Try("login", "scontrol", "delete", "PartitionName="+name)
			return err == nil
		})
	})
	return name
}

// soak is how long the long waits last: $ALOFT_SOAK if that is a duration, 10 minutes if it is anything else, and 0 without it.
func soak() time.Duration {
	text := os.Getenv("ALOFT_SOAK")
	if d, err := time.ParseDuration(text); err == nil || text == "" {
		return d
	}
	return 10 * time.Minute
}

// squeue shows the user's jobs that wait or run, in the given format.
func (l *lab) squeue(format string) string {
	return l.site.Exec("login", "squeue", "--noheader", "--user", l.user.Name, "--format", format)
}

func (l *lab) awaitFreeNodes() {
	l.t.Helper()
	l.Until("the user's jobs to be gone", func() bool { return l.squeue("%i") == "" })
}

// shared is where this machine sees a file in the user's home on the site.
func (l *lab) shared(name string) string {
	return filepath.Join(l.site.Dir, "hosts", "login", l.user.Home, name)
}

func (l *lab) read(name string) string {
	data, _ := os.ReadFile(l.shared(name)) // a missing file is empty
	return string(data)
}

func (l *lab) touch(name string) { l.Write(l.shared(name), "") }

// awaitGo is a command that waits until the test has touched the file "go".
const awaitGo = `until [ -e "$ALOFT_LOGIN_HOME/go" ]; do sleep 0.1; done`

// withCode runs aloft on a terminal, answers its prompt, and returns it still running.
func (l *lab) withCode(args ...string) (p *harness.Process, code string) {
	p = l.StartOnTerminal(args...)
	p.Expect(codePrompt)
	code = l.site.Code(l.user)
	p.Send(code + "\r")
	return p, code
}

func (l *lab) needsLogin() bool {
	for _, s := range harness.JSON[[]rest.Site](l.World, "login") {
		if s.Name == "hpc" {
			return s.NeedsLogin
		}
	}
	return false
}

// dropLink ends the user's session on the login node, as a site's restart of sshd would.
func (l *lab) dropLink() {
	pids := strings.Fields(l.site.Exec("login", "pgrep", "--euid", l.user.Name, "^sshd"))
	l.site.Exec("login", append([]string{"kill", "-KILL"}, pids...)...)
}

// wrapSbatch puts a script in front of the user's sbatch.
func (l *lab) wrapSbatch(script string) {
	require.NoError(l.t, os.Chmod(l.Write(l.shared("bin/sbatch"), "#!/bin/sh\n"+script), 0o755))
	l.Write(l.shared(".profile"), "PATH=$HOME/bin:$PATH\n")
}

// fill takes every CPU of the site for another user, until the returned function is called.
func (l *lab) fill() (free func()) {
	id := l.site.Exec("login", "runuser", "-u", l.site.Alice.Name, "--", "sbatch", "--parsable", "--exclusive", "--nodes=3",
		"--chdir=/", "--output=/dev/null", "--wrap=sleep infinity")
	free = func() { l.site.Exec("login", "scancel", id) }
	l.t.Cleanup(free)
	l.Until("the site to be full", func() bool { return l.site.Exec("login", "squeue", "-h", "-j", id, "-o", "%T") == "RUNNING" })
	return free
}
