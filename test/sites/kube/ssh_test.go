//go:build sites

package kube_test

import (
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

// firstMessage opens SkyPilot's route, and returns what comes or why nothing does.
func (l *lab) firstMessage(query string) string {
	token, err := localserver.Token(config.Home(l.AloftHome))
	require.NoError(l.t, err)
	url := "ws" + strings.TrimPrefix(l.Server().Endpoint, "http") + "/kubernetes-pod-ssh-proxy?cluster_name=dev" + query
	ws, reply, err := new(websocket.Dialer).Dial(url, http.Header{"Authorization": {"Bearer " + token}})
	require.NoError(l.t, err)
	defer reply.Body.Close()
	defer ws.Close()
	require.NoError(l.t, ws.SetReadDeadline(time.Now().Add(l.Patience)))
	_, message, err := ws.ReadMessage()
	if err != nil {
		return err.Error()
	}
	return string(message)
}

func TestSSH(t *testing.T) {
	l := newLab(t)
	l.asTenant(leastRole)
	l.Run(small("launch", "-c", "dev", "--num-nodes", "2", "--image-id", "docker:"+kubesite.Debian, "true")...)
	pods := l.pods()
	require.Equal(t, "SSH-2.0-aloft-agent\r\n", l.firstMessage(""))
	require.Equal(t, "SSH-2.0-aloft-agent\r\n", l.firstMessage("&worker=1"))
	require.Contains(t, l.firstMessage("&worker=2"), "out of range")

	// From here on the user has no kubeconfig; the server keeps its environment.
	l.Setenv("KUBECONFIG", l.Path("none"))
	hosts := filepath.Join(l.AloftHome, "ssh_config")
	run := func(program string, args ...string) harness.Result {
		return l.Spawn(l.Command(program, append([]string{"-F", hosts}, args...)...)).Wait()
	}
	for rank, host := range []string{"dev", "dev-worker1"} {
		r := run("ssh", host, `echo "$HOSTNAME $IMAGE_NAME $SKYPILOT_NUM_NODES"; exit 3`)
		require.Equal(t, pods[rank]+" debian 2\n", r.Stdout, r.String())
		require.Equal(t, 3, r.Code)
	}

	data := make([]byte, 8<<20)
	_, _ = rand.Read(data) // never fails
	l.Write("sent", string(data))
	require.Zero(t, run("scp", "sent", "dev-worker1:copy").Code)
	require.Zero(t, run("scp", "dev-worker1:copy", "back").Code)
	back, err := os.ReadFile(filepath.Join(l.Dir, "back"))
	require.NoError(t, err)
	require.True(t, string(data) == string(back), "the file has changed on its way")

	shell := l.StartOnTerminal("ssh", "dev")
	shell.Send("stty size; exit 4\r")
	require.Contains(t, shell.Exits(4).Stdout, "40 160")

	server := l.Start("ssh", "dev-worker1", "--", `perl -MSocket -e '$| = 1; socket S, PF_INET, SOCK_STREAM, 0; bind S, sockaddr_in 8077, INADDR_LOOPBACK;
		listen S, 1; print "listening"; accept C, S; print C $ENV{HOSTNAME}'`)
	server.Expect("listening")
	forward := l.Start("port-forward", "dev-worker1", "0:8077")
	forward.Expect(" -> dev-worker1:8077")
	conn, err := net.Dial("tcp", strings.Fields(forward.Stdout())[0])
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(l.Patience)))
	said, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, pods[1], string(said))

	// Each connection is a process in the pod. Only the server's own may stay.
	forward.Kill()
	l.Until("the closed connections' processes to end", func() bool {
		return l.kubectl("exec", pods[1], "--", "sh", "-c", "pgrep -cf 'pod-pip[e]' || true") == "0"
	})
}
