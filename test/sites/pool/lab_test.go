//go:build sites

// Package pool_test drives the built binaries against the test site's plain SSH machines, h1 to h8.
// Each test has accounts and a server of its own, and so shares h1 to h6. Only those that cut the power use h7 and h8.
package pool_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestMain(m *testing.M) {
	defer harness.RemoveBuilt()
	_ = flag.Set("test.parallel", "8") // they mostly wait; the command line still wins
	m.Run()
}

// lab is an admin with a machine of their own, and an ordinary account on some hosts. Their pool is called lab.
type lab struct {
	*harness.World
	t    *testing.T
	site *site.Site
	user site.User
}

// newLab makes the test parallel. The server's ~/.ssh/config has an alias for each host, by its name.
func newLab(t *testing.T, hosts ...string) *lab {
	t.Parallel()
	l := &lab{t: t, site: site.Get(t)}
	l.user = l.addUser(hosts...)
	l.World = harness.New(t)
	for _, host := range hosts {
		l.alias(host, "HostName "+l.site.Addr(host))
	}
	return l
}

// addUser makes an account, whose processes end with the test.
func (l *lab) addUser(hosts ...string) site.User {
	u := l.site.AddPoolUser(hosts...)
	l.t.Cleanup(func() {
		for _, host := range hosts {
			l.signal("KILL", host, u, "")
		}
	})
	return u
}

// alias adds an entry to the server's ~/.ssh/config, before the others, so that it wins.
func (l *lab) alias(name string, lines ...string) {
	path := filepath.Join(l.Home, ".ssh", "config")
	older, _ := os.ReadFile(path) // missing at first
	l.Write(path, fmt.Sprintf("Host %s\n  %s\n  User %s\n  IdentityFile %s\n%s", name, strings.Join(lines, "\n  "), l.user.Name, l.site.SSHKey, older))
}

// cable makes a host's alias lead over a cable that the test may cut.
func (l *lab) cable(host string) site.Cable {
	c := l.site.NewPoolCable(host)
	l.alias(host, "HostName "+c.Addr)
	l.t.Cleanup(func() { // while the cable is still there
		c.Mend()
		l.Run("jobs", "cancel", "--all", "--yes")
		l.Run("down", "--all", "--yes")
	})
	return c
}

func (l *lab) poolFile(yaml string) {
	l.Write(filepath.Join(l.Home, ".sky", "ssh_node_pools.yaml"), yaml)
}

// list makes these the pool's hosts.
func (l *lab) list(hosts ...string) {
	l.poolFile(fmt.Sprintf("lab:\n  hosts: [%s]\n", strings.Join(hosts, ", ")))
}

// deploy lists the hosts and enrols them, and returns what that said.
func (l *lab) deploy(hosts ...string) string {
	l.t.Helper()
	l.list(hosts...)
	up := l.Run("ssh", "up")
	for _, host := range hosts {
		require.Equal(l.t, domain.HostReady, l.host(host).State, up.String())
	}
	return said(up)
}

func said(r harness.Result) string { return r.Stdout + r.Stderr }

// hosts is the rows of `aloft ssh status`, without those that are only defined.
func (l *lab) hosts() (hosts []rest.PoolHost) {
	l.t.Helper()
	for _, pool := range harness.JSON[[]rest.Pool](l.World, "ssh", "status") {
		hosts = append(hosts, pool.Hosts...)
	}
	return slices.DeleteFunc(hosts, func(h rest.PoolHost) bool { return h.State == rest.HostNotDeployed })
}

// host is one of those, or the zero value.
func (l *lab) host(name string) rest.PoolHost {
	l.t.Helper()
	for _, h := range l.hosts() {
		if h.Name == name {
			return h
		}
	}
	return rest.PoolHost{}
}

// awaitHost waits for a host to have a state. The empty one means that it is gone.
func (l *lab) awaitHost(name string, state domain.HostState) {
	l.t.Helper()
	l.Until(fmt.Sprintf("host %s to be %q", name, state), func() bool { return l.host(name).State == state })
}

// small adds to a launch's arguments the pool, and a size of which any host has room for several.
func small(args ...string) []string {
	return slices.Concat(args, []string{"--infra", "ssh/lab", "--cpus", "0.1", "--memory", "0.1"})
}

// home is where this machine sees a file in the user's home on a host.
func (l *lab) home(host, name string) string {
	return filepath.Join(l.site.Dir, "hosts", host, l.user.Home, name)
}

func (l *lab) read(host, name string) string {
	data, _ := os.ReadFile(l.home(host, name)) // a missing file is empty
	return string(data)
}

func (l *lab) touch(host, name string) { l.Write(l.home(host, name), "") }

// awaitGo is a command that waits until the test has touched the file "go" on its host.
const awaitGo = `until [ -e "$ALOFT_LOGIN_HOME/go" ]; do sleep 0.1; done`

// signal sends a signal to those of a user's processes on a host whose names match.
func (l *lab) signal(signal, host string, u site.User, pattern string) {
	pids, _ := l.site.Try(host, "pgrep", "--euid", u.Name, pattern)                             // there may be none
	_, _ = l.site.Try(host, append([]string{"kill", "-" + signal}, strings.Fields(pids)...)...) // or none by now
}

// dropLink ends the user's sessions on a host, as a restart of its sshd might.
func (l *lab) dropLink(host string) { l.signal("KILL", host, l.user, "^sshd") }

// footprint lists a user's processes on a host, and their files wherever they can write.
func (l *lab) footprint(host string, u site.User) string {
	out, err := l.site.Try(host, "sh", "-c", `pgrep --list-full --euid "$0"
		find /home /tmp /var/tmp /dev/shm /run -ignore_readdir_race -user "$0" -print -type f -exec cksum {} + | sort`, u.Name)
	return fmt.Sprint(out, err)
}

// untouched notes how the hosts are, and returns a check that they are so again.
func (l *lab) untouched(u site.User, hosts ...string) (check func()) {
	before := map[string]string{}
	for _, host := range hosts {
		before[host] = l.footprint(host, u)
		require.Contains(l.t, before[host], u.Home+"/.ssh")
	}
	return func() {
		l.t.Helper()
		for _, host := range hosts {
			// sshd takes a moment to end a session.
			require.EventuallyWithT(l.t, func(t *assert.CollectT) {
				assert.Equal(t, before[host], l.footprint(host, u), "left on %s", host)
			}, harness.Patience, 100*time.Millisecond)
		}
	}
}
