//go:build sites

package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/sites/site"
)

func (l *lab) openProxy(query string) *websocket.Conn {
	token, err := localserver.Token(config.Home(l.AloftHome))
	require.NoError(l.t, err)
	url := "ws" + strings.TrimPrefix(l.Server().Endpoint, "http") + rest.PathSlurmProxy + "?cluster_name=dev" + query
	ws, reply, err := new(websocket.Dialer).Dial(url, http.Header{"Authorization": {"Bearer " + token}})
	require.NoError(l.t, err)
	defer reply.Body.Close()
	l.t.Cleanup(func() { ws.Close() })
	require.NoError(l.t, ws.SetReadDeadline(time.Now().Add(l.Patience)))
	return ws
}

func closeReason(ws *websocket.Conn) (err error) {
	for err == nil {
		_, _, err = ws.ReadMessage()
	}
	return err
}

func TestTheSSHProxyOnSlurm(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	l.Run("launch", "-c", "dev", "--infra", "slurm", "--num-nodes", "2", "true")
	_, banner, err := l.openProxy("&worker=1").ReadMessage()
	require.NoError(t, err)
	require.Equal(t, "SSH-2.0-aloft-agent\r\n", string(banner))
	require.ErrorContains(t, closeReason(l.openProxy("&worker=2")), "out of range")
	framed := l.openProxy("&client_version=22")
	require.NoError(t, framed.WriteMessage(websocket.BinaryMessage, []byte{3}))
	require.ErrorContains(t, closeReason(framed), "unknown type 3")

	// The port is on the worker's loopback, which the login node cannot reach.
	server := l.Start("ssh", "dev-worker1", "--", "hostname | nc -vlN 127.0.0.1 8077")
	server.ExpectStderr("Listening")
	forward := l.Start("port-forward", "dev-worker1", "0:8077")
	forward.Expect(" -> dev-worker1:8077")
	conn, err := net.Dial("tcp", strings.Fields(forward.Stdout())[0])
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(l.Patience)))
	said, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, l.Run("ssh", "dev-worker1", "--", "hostname").Stdout, string(said))

	l.Run("stop", "-y", "dev")
	require.ErrorContains(t, closeReason(l.openProxy("")), "cluster dev is not up")
}

func TestASessionIsInsideTheJob(t *testing.T) {
	l := sharingLab(t, site.PortKey)
	const place = `grep freezer /proc/self/cgroup; env | grep -E '^(SLURM|CUDA|PATH=|HOME=)' | sort`
	l.Run("launch", "-c", "dev", "--infra", "slurm", "--num-nodes", "2", "("+place+") >~/place$SKYPILOT_NODE_RANK")
	client := func(program string, args ...string) *exec.Cmd {
		return l.Command(program, append([]string{"-F", filepath.Join(l.AloftHome, "ssh_config")}, args...)...)
	}
	for rank, host := range []string{"dev", "dev-worker1"} {
		fetch := client("sftp", "-b", "-", host)
		fetch.Stdin = strings.NewReader(fmt.Sprintf("get place%d fetched\n", rank))
		l.Spawn(fetch).Exits(0)
		ofTask, err := os.ReadFile(filepath.Join(l.Dir, "fetched"))
		require.NoError(t, err)
		require.Contains(t, string(ofTask), "/job_"+l.squeue("%i")+"/")
		require.Equal(t, string(ofTask), l.Spawn(client("ssh", host, place)).Exits(0).Stdout)
	}

	// One session reaches a port of the worker's loopback by -L, and lets the worker reach that again by -R.
	l.Start("ssh", "dev-worker1", "--", "echo around | nc -vlN 127.0.0.1 8078").ExpectStderr("Listening")
	socket := l.Path("forward")
	loop := client("ssh", "-o", "ExitOnForwardFailure=yes", "-L", socket+":127.0.0.1:8078", "-R", "8079:"+socket, "dev-worker1", "nc -d 127.0.0.1 8079")
	require.Equal(t, "around\n", l.Spawn(loop).Exits(0).Stdout)
}

func TestAnIdleShellStaysOpen(t *testing.T) {
	if soak() == 0 {
		t.Skip("it needs ALOFT_SOAK; `make soak` sets it")
	}
	l := sharingLab(t, site.PortKey)
	l.Run("launch", "-c", "dev", "--infra", "slurm", "true")
	shell := l.StartOnTerminal("ssh", "dev")
	shell.Send("kept=6000; expr $kept + 1\r")
	shell.Expect("6001")
	time.Sleep(soak())
	shell.Send("expr $kept + 789; exit 3\r")
	require.Contains(t, shell.Exits(3).Stdout, "6789")
}
