//go:build sites

// Package link tests logins against the real OpenSSH of the test site.
package link

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/hostkeys/hostkeystest"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/link/linktest"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/test/sites/site"
)

const (
	patience = 3 * time.Minute // only keeps a broken test from hanging
	look     = 20 * time.Millisecond
)

var agent string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "link")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if agent, err = linktest.Agent(dir); err != nil {
		panic(err)
	}
	os.Setenv("HOME", dir)
	os.Unsetenv("SSH_AUTH_SOCK")
	_ = flag.Set("test.parallel", "4") // the command line still wins
	m.Run()
}

// fixture is a new user of the site.
type fixture struct {
	ours hostkeystest.Record
	*site.Site
	t    *testing.T
	ctx  context.Context
	dir  string
	user site.User
}

func setUp(t *testing.T, shell string, hosts ...string) *fixture {
	t.Parallel()
	return setUpAlone(t, shell, hosts...)
}

// setUpAlone is for a test that cannot run beside others.
func setUpAlone(t *testing.T, shell string, hosts ...string) *fixture {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	s := site.Get(t)
	return &fixture{Site: s, t: t, ctx: ctx, dir: t.TempDir(), user: s.AddUser(shell, hosts...)}
}

// bothClients runs a test with the built-in client and with the system's ssh.
func bothClients(t *testing.T, test func(t *testing.T, system bool)) {
	t.Parallel()
	t.Run("built-in", func(t *testing.T) { test(t, false) })
	t.Run("system", func(t *testing.T) { test(t, true) })
}

func (f *fixture) keeper(o link.Options) *link.Keeper {
	o.HostKeys = &f.ours
	o.Agent = func(string) (string, error) { return agent, nil }
	if o.Config == "" {
		o.Config = f.Config(f.user, "")
	}
	k := link.NewKeeper(o)
	f.t.Cleanup(func() { k.Close() })
	return k
}

// bare writes a configuration for the host "site" that names no key and no known hosts.
func (f *fixture) bare(port int, text string) string {
	path := filepath.Join(f.dir, "config")
	require.NoError(f.t, os.WriteFile(path, fmt.Appendf(nil, "Host site\nHostName %s\nPort %d\nUser %s\n%s\n", f.Login, port, f.user.Name, text), 0o600))
	return path
}

// works logs in, with the user at the terminal if there is one, and runs a command.
func (f *fixture) works(k *link.Keeper, u *linktest.User) *relay.Client {
	f.t.Helper()
	ctx := f.ctx
	if u != nil {
		ctx = u.Attend(ctx)
	}
	c, err := k.Get(ctx)
	require.NoError(f.t, err)
	require.Equal(f.t, f.user.Name, f.output(c, "id", "-un"))
	return c
}

func (f *fixture) output(c *relay.Client, argv ...string) string {
	f.t.Helper()
	result, err := c.Run(f.ctx, relay.Command{Argv: argv})
	require.NoError(f.t, err)
	require.Zero(f.t, result.ExitCode, "%s", result.Stderr)
	return strings.TrimSpace(string(result.Stdout))
}

func (f *fixture) local(argv ...string) string {
	f.t.Helper()
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	require.NoError(f.t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

// newKey makes a key on this machine, and returns its path.
func (f *fixture) newKey(name, kind, passphrase string) string {
	path := filepath.Join(f.dir, name)
	f.local("ssh-keygen", "-q", "-t", kind, "-a", "1", "-N", passphrase, "-f", path)
	return path
}

func (f *fixture) authorize(options, key string) {
	f.Sh("login", `echo "$2" >>"$1/.ssh/authorized_keys"`, f.user.Home, strings.TrimSpace(options+" "+f.local("cat", key+".pub")))
}

// sshd starts one more sshd on the login node, in a mount namespace where prelude has run, and returns its port.
func (f *fixture) sshd(prelude string, options ...string) int {
	port := 20_000 + rand.IntN(10_000)
	pidFile := fmt.Sprintf("/run/sshd-%d.pid", port)
	args := []string{"-f", "/dev/null", "-p", strconv.Itoa(port), "-o", "PidFile " + pidFile, "-o", "UsePAM yes", "-h", "/etc/ssh/site_host_key"}
	for _, option := range options {
		args = append(args, "-o", option)
	}
	f.Exec("login", append([]string{"unshare", "--mount", "sh", "-ec", prelude + "\n" + `exec /usr/sbin/sshd "$@"`, "sh"}, args...)...)
	require.Eventually(f.t, func() bool { _, err := f.Try("login", "test", "-s", pidFile); return err == nil }, patience, look)
	f.t.Cleanup(func() { f.Sh("login", `kill "$(cat "$1")"`, pidFile) })
	return port
}

// cut ends the relay's sshd, as a site's reboot of its login node would.
func (f *fixture) cut(c *relay.Client) {
	f.Exec("login", "kill", "-KILL", f.output(c, "sh", "-c", `ps -o ppid= -p $PPID`))
	<-c.Done()
}

func requireKind(t *testing.T, err error, kind domain.ErrorKind, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.Equal(t, kind, domain.KindOf(err), "%v", err)
}
