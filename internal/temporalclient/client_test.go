package temporalclient

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/aloft-run/aloft/internal/config"
)

// mute returns the address of a server that hangs up on every caller, as a proxy does while nothing is behind it.
func mute(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}

func TestABadFileIsNamedEvenWhileTemporalIsDown(t *testing.T) {
	missing, junk := filepath.Join(t.TempDir(), "missing"), filepath.Join(t.TempDir(), "junk")
	require.NoError(t, os.WriteFile(junk, []byte("hunter2\nand more"), 0o600))
	for _, file := range []string{missing, junk} {
		for setting, settings := range map[string]config.Temporal{
			"temporal.ca_file": {CAFile: file}, "temporal.cert_file": {CertFile: file, KeyFile: file}, "temporal.api_key_file": {APIKeyFile: file},
		} {
			settings.Address = mute(t)
			_, err := Dial(t.Context(), settings, Options{})
			require.ErrorContains(t, err, setting)
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestCallsWaitOutAnOutageAndPollsComeBackEmpty(t *testing.T) {
	for _, secure := range []bool{false, true} {
		settings := config.Temporal{Address: mute(t), TLS: secure}
		require.ErrorIs(t, Check(t.Context(), settings), ErrDown)
		c, err := Dial(t.Context(), settings, Options{})
		require.NoError(t, err)
		t.Cleanup(c.Close)
		brief := func() context.Context {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			t.Cleanup(cancel)
			return ctx
		}
		_, err = c.WorkflowService().DescribeNamespace(brief(), &workflowservice.DescribeNamespaceRequest{})
		require.ErrorContains(t, err, "no answer from Temporal at "+settings.Address)
		task, err := c.WorkflowService().PollActivityTaskQueue(brief(), &workflowservice.PollActivityTaskQueueRequest{})
		require.NoError(t, err)
		require.Empty(t, task.GetTaskToken())
	}
}

func TestAnotherGRPCServerIsNoOutage(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	other := grpc.NewServer()
	go func() { _ = other.Serve(l) }()
	defer other.Stop()
	require.ErrorContains(t, Await(t.Context(), config.Temporal{Address: l.Addr().String()}), "check temporal.address")
}
