//go:build sites

package pool_test

import (
	"bytes"
	"fmt"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/histories"
	"github.com/aloft-run/aloft/test/sites/site"
)

// newKey makes a key, and has a host accept only that from a user.
func (l *lab) newKey(host string, u site.User) (path string) {
	path = l.Path("key")
	l.Spawn(l.Command("ssh-keygen", "-t", "ed25519", "-N", "", "-f", path)).Exits(0)
	public := l.Spawn(l.Command("ssh-keygen", "-y", "-f", path)).Exits(0).Stdout
	l.site.Sh(host, `echo "$2" >"$1/.ssh/authorized_keys"`, u.Home, public)
	return path
}

func TestEveryWayToNameAHost(t *testing.T) {
	l := newLab(t, "h1", "h2", "h3", "h4")
	other := l.addUser("h5", "h6")
	key := l.newKey("h6", other)
	_, err := l.site.Try("h1", "runuser", "-u", l.user.Name, "--", "sudo", "-n", "true")
	require.ErrorContains(t, err, "a password is required", "the user has no sudo")
	mine, theirs := l.untouched(l.user, "h1", "h2", "h3", "h4"), l.untouched(other, "h5", "h6")

	l.alias("hidden", "HostName "+l.site.Addr("h3"), fmt.Sprint("Port ", site.PortJump), "ProxyJump h1")
	inside := l.site.NewPoolCable("h6").Addr
	l.poolFile(fmt.Sprintf(`
lab:
  user: %s
  identity_file: %s
  hosts:
    - %s
    - h2
    - hidden
    - %s:22
    - %s@%s
    - {ip: %s, user: %[5]s, identity_file: %[8]s, internal_ip: %[9]s}
`, l.user.Name, l.site.SSHKey, l.site.Addr("h1"), l.site.Addr("h4"), other.Name, l.site.Addr("h5"), l.site.Addr("h6"), key, inside))
	up := l.Run("ssh", "up")
	hosts := l.hosts()
	require.Len(t, hosts, 6)
	for _, h := range hosts {
		require.Equal(t, domain.HostReady, h.State, up.String())
		require.Contains(t, said(up), h.Name, "each host has its progress")
	}

	shown := l.Run(small("launch", "-c", "all", "--num-nodes", "6", `echo "$(id -un) on $(hostname)"`)...).Stdout
	for i, u := range []site.User{l.user, l.user, l.user, l.user, other, other} {
		require.Contains(t, shown, fmt.Sprintf("%s on h%d\n", u.Name, i+1))
	}
	require.Contains(t, l.Cluster("all").NodeIPs, inside)

	l.Run("down", "-y", "all")
	l.Run("ssh", "down", "-y")
	mine()
	theirs()
}

func TestAnUploadedKeyAndAPasswordAreNeverInTheClear(t *testing.T) {
	l := newLab(t, "h3", "h5")
	l.Config("api_server:\n  log_level: debug\n")
	key, err := os.ReadFile(l.newKey("h5", l.user))
	require.NoError(t, err)
	l.StartServer()

	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	require.NoError(t, form.WriteField("key_name", "team"))
	file, err := form.CreateFormFile("key_file", "id_ed25519")
	require.NoError(t, err)
	_, err = file.Write(key)
	require.NoError(t, err)
	require.NoError(t, form.Close())
	uploaded := harness.Decode[rest.PoolReply](t, l.Call(http.MethodPost, "/ssh_node_pools/keys", body.Bytes(), "Content-Type", form.FormDataContentType()))

	byKey, byPassword := l.site.Addr("h5"), fmt.Sprint(l.site.Addr("h3"), ":", site.PortPassword)
	define := func(password string) harness.Result {
		reply := l.Call(http.MethodPost, "/ssh_node_pools", fmt.Appendf(nil,
			`{"lab": {"user": %q, "hosts": [{"ip": %q, "identity_file": %q}, {"ip": %q, "port": %d, "password": %q}]}}`,
			l.user.Name, byKey, uploaded.KeyPath, l.site.Addr("h3"), site.PortPassword, password), "Content-Type", "application/json")
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		return l.Run("ssh", "up")
	}
	require.Regexp(t, byPassword+".*password", said(define("not-"+l.user.Password)))
	require.Equal(t, domain.HostFailed, l.host(byPassword).State)
	require.Equal(t, domain.HostReady, l.host(byKey).State)
	up := define(l.user.Password)
	require.Equal(t, domain.HostReady, l.host(byPassword).State, up.String())

	l.KillServer() // both must serve for another login, with nobody to ask
	launch := l.Run(small("launch", "-v", "-c", "dev", "--num-nodes", "2", "hostname")...)
	require.Contains(t, launch.Stdout, " h3\n")
	require.Contains(t, launch.Stdout, " h5\n")

	shown := said(up) + said(launch) + l.Run("ssh", "status", "-o", "json").Stdout + l.Run("api", "status", "-av").Stdout
	for _, path := range []string{"/ssh_node_pools", "/ssh_node_pools/keys", "/ssh_node_pools/lab/status"} {
		reply := l.Call(http.MethodGet, path, nil)
		require.Equal(t, http.StatusOK, reply.Status, path)
		shown += reply.Body
	}
	l.Run("down", "-y", "dev")
	l.KillServer() // which leaves the write-ahead logs as they are
	privateLine := strings.Split(string(key), "\n")[4]
	for _, secret := range []string{l.user.Password, privateLine} {
		require.NotContains(t, shown, secret)
		l.RequireInNoFile(secret)
	}
}

func TestAHostThatAsksForACode(t *testing.T) {
	const codePrompt = "One-time password"
	l := newLab(t, "h4")
	l.alias("h4", fmt.Sprint("Port ", site.PortTOTP))
	l.list("h4")
	answer := func(args ...string) {
		p := l.StartOnTerminal(args...)
		p.Expect(codePrompt)
		code := l.site.Code(l.user)
		p.Send(code + "\r")
		require.NotContains(t, p.Exits(0).Stdout, code)
	}
	answer("ssh", "up")
	launch := l.Start(small("launch", "-c", "dev", "echo before; "+awaitGo+`; echo unseen; echo >"$ALOFT_LOGIN_HOME/done"`)...) // in a pipe, so it cannot ask
	launch.Expect("before")

	l.dropLink("h4")
	l.awaitHost("h4", domain.HostNeedsLogin)
	l.touch("h4", "go")
	l.Until("the job to end unseen", func() bool { return l.read("h4", "done") != "" })
	require.Equal(t, domain.JobRunning, l.Job("dev", 1).Status, "nothing is guessed")

	answer("login", "ssh/lab")
	require.Contains(t, launch.Exits(0).Stdout, "unseen")
	l.awaitHost("h4", domain.HostReady)
}

// holdLogins makes the user's logins to a host run a command, and then wait for the file "welcome". Each adds a line to "logins".
func (l *lab) holdLogins(host, command string) {
	l.Write(l.home(host, ".bashrc"), "echo >>~/logins; "+command+"; until [ -e ~/welcome ]; do sleep 0.1; done\n")
}

func TestADeployFinishesAfterTheServerWasKilledHalfway(t *testing.T) {
	l := newLab(t, "h1", "h2")
	l.holdLogins("h2", "true")
	l.list("h1", "h2")
	up := l.Start("ssh", "up")
	l.Until("a login to h2", func() bool { return l.read("h2", "logins") != "" })
	l.awaitHost("h1", domain.HostReady)
	require.Equal(t, domain.HostJoining, l.host("h2").State)

	l.KillServer()
	l.touch("h2", "welcome")
	l.StartServer()
	up.Exits(0)
	require.Equal(t, domain.HostReady, l.host("h2").State)
	l.Run(small("launch", "-c", "dev", "--num-nodes", "2", "true")...)
	histories.Replay(l.World, "NodePoolDeploy")
}

// frozenSSHD returns the port of one more sshd on a host. It is stopped, so connections are accepted and never answered.
func (l *lab) frozenSSHD(host string) (port int, thaw func()) {
	port = 2299
	pid := l.site.Sh(host, `rm -f /run/frozen.pid; /usr/sbin/sshd -p "$1" -o PidFile=/run/frozen.pid
		timeout 60 sh -c 'until [ -s /run/frozen.pid ]; do sleep 0.05; done'
		kill -STOP "$(cat /run/frozen.pid)"; cat /run/frozen.pid`, fmt.Sprint(port))
	l.t.Cleanup(func() { l.site.Exec(host, "kill", "-KILL", pid) })
	return port, func() { l.site.Exec(host, "kill", "-CONT", pid) }
}

func TestASlowHostAndAFrozenOneHoldUpNoThird(t *testing.T) {
	l := newLab(t, "h4", "h5", "h6")
	l.holdLogins("h4", "sleep 10")
	port, thaw := l.frozenSSHD("h5")
	l.alias("h5", fmt.Sprint("Port ", port), "ConnectTimeout 120")
	l.list("h4", "h5", "h6")
	up := l.Start("ssh", "up")
	l.Until("a login to h4", func() bool { return l.read("h4", "logins") != "" })
	l.awaitHost("h6", domain.HostReady)
	require.Contains(t, l.Run(small("launch", "-c", "early", "hostname")...).Stdout, " h6\n")
	require.Equal(t, domain.HostJoining, l.host("h4").State)
	require.Equal(t, domain.HostJoining, l.host("h5").State)
	l.touch("h4", "welcome")
	thaw()
	up.Exits(0)

	// The same under a running job, which must come to no harm.
	job := l.Start(small("jobs", "launch", "--num-nodes", "3", `echo "$(hostname) began"; `+awaitGo)...)
	l.Until("every rank to begin", func() bool { return job.Ended() || strings.Count(job.Stdout(), "began") == 3 })
	require.NoError(t, os.Remove(l.home("h4", "welcome")))
	logins := l.read("h4", "logins")
	l.dropLink("h4")
	l.signal("STOP", "h5", l.user, "")
	t.Cleanup(func() { l.signal("CONT", "h5", l.user, ""); l.touch("h4", "welcome") })
	l.Until("another login to h4", func() bool { return l.read("h4", "logins") != logins })
	l.awaitHost("h5", domain.HostUnreachable)
	require.Contains(t, l.Run(small("launch", "-c", "late", "hostname")...).Stdout, " h6\n")
	require.Contains(t, l.Run("exec", "early", "hostname").Stdout, " h6\n")

	l.signal("CONT", "h5", l.user, "")
	l.touch("h4", "welcome")
	for _, host := range []string{"h4", "h5", "h6"} {
		l.awaitHost(host, domain.HostReady)
		l.touch(host, "go")
	}
	require.Equal(t, 3, strings.Count(job.Exits(0).Stdout, "began"))
	require.Zero(t, l.Tasks(1)[0].RecoveryCount)
}

func TestHostsComeAndGoAroundARunningJob(t *testing.T) {
	l := newLab(t, "h1", "h2", "h3")
	h1Clean, h2Clean := l.untouched(l.user, "h1"), l.untouched(l.user, "h2")
	l.deploy("h1", "h2")
	l.Run("ssh", "drain", "lab", "h2")
	require.Equal(t, domain.HostDrained, l.host("h2").State)
	l.Exits(1, small("launch", "-c", "both", "--num-nodes", "2", "true")...)
	launch := l.Start(small("launch", "-c", "dev", `echo "began on $(hostname)"; `+awaitGo+"; echo ended")...)
	launch.Expect("began on h1")
	l.Run("ssh", "drain", "lab", "h2", "--undo")
	require.Equal(t, domain.HostReady, l.host("h2").State)

	// h1 and h2 go, h3 comes, and one host refuses the connection.
	l.alias("dead", "HostName "+l.site.Addr("h3"), "Port 1")
	l.list("dead", "h3")
	require.Regexp(t, "dead.*refused", said(l.Run("ssh", "up")))
	require.Equal(t, domain.HostFailed, l.host("dead").State)
	require.Equal(t, domain.HostLeaving, l.host("h1").State)
	l.awaitHost("h2", "")
	h2Clean()
	require.Contains(t, l.Run(small("launch", "-c", "new", "--down", "hostname")...).Stdout, " h3\n")

	l.touch("h1", "go")
	require.Regexp(t, `^.* began on h1\n.* ended\n$`, launch.Exits(0).Stdout)
	l.Run("down", "-y", "dev")
	l.awaitHost("h1", "")
	h1Clean()
	histories.Replay(l.World, "NodePoolDeploy")
}
