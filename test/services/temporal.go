package services

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/temporalclient"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
	"github.com/aloft-run/aloft/test/harness"
)

// temporalRelease is as in the script install.
const temporalRelease = "temporalio-cli-1.7.0"

// Temporal is Temporal's development server, on a database file. It has neither TLS nor authentication.
type Temporal struct {
	Address string // HOST:PORT

	t            harness.T
	program, dir string
	server       *exec.Cmd // nil while it is down
	exited       chan struct{}
}

func temporalProgram() string {
	cache, _ := os.UserCacheDir() // without one, nothing is installed
	return filepath.Join(cache, "aloft-ci", temporalRelease, "bin", "temporal")
}

// Installed reports whether the script install has run. Temporal comes last there.
func Installed() bool {
	_, err := os.Stat(temporalProgram())
	return err == nil
}

// StartTemporal starts a server that lasts until the test ends. It has Aloft's
// dynamic config, but not its namespace: see [Temporal.SetUp], or run `aloftd setup`.
func StartTemporal(t harness.T) *Temporal {
	t.Helper()
	require.True(t, Installed(), "Temporal's CLI is missing; run test/services/install")
	dir, err := os.MkdirTemp("", "aloft-temporal-")
	require.NoError(t, err)
	s := &Temporal{t: t, program: temporalProgram(), dir: dir}
	t.Cleanup(s.close)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s.Address = free.Addr().String()
	require.NoError(t, free.Close())
	s.Start()
	return s
}

// SetUp gives the server Aloft's namespace, as `aloftd setup` does.
func (s *Temporal) SetUp() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	require.NoError(s.t, temporalclient.Apply(ctx, config.Temporal{Address: s.Address}, io.Discard))
}

// Start starts the server again after [Temporal.Kill], with the same port and data, and waits until it answers.
func (s *Temporal) Start() {
	s.t.Helper()
	require.Nil(s.t, s.server, "Temporal is running")
	host, port, _ := net.SplitHostPort(s.Address)
	server := s.command(append(s.dynamicConfig(), "--headless", "--ip", host, "--port", port, "--db-filename", "temporal.db",
		"--sqlite-pragma", "journal_mode=wal", "--log-level", "error")...)
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(s.t, err)
	defer log.Close()
	server.Stdout, server.Stderr = log, log
	require.NoError(s.t, server.Start())

	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	exited := make(chan struct{})
	s.server, s.exited = server, exited
	go func() { _ = server.Wait(); close(exited); cancel() }()
	if err := temporalclient.Await(ctx, config.Temporal{Address: s.Address}); !errors.Is(err, temporalclient.ErrNotSetUp) {
		require.NoError(s.t, err, s.Log())
	}
}

// dynamicConfig returns the command that starts the server, with the values of temporal-config/. Its flags
// take no constraints, so each holds for all namespaces. One of them turns off the check for new versions.
func (s *Temporal) dynamicConfig() []string {
	var settings map[string][]struct {
		Value json.RawMessage `json:"value"`
	}
	text, err := yaml.YAMLToJSON(temporalconfig.DynamicConfig())
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal(text, &settings))
	args := []string{"server", "start-dev"}
	for key, values := range settings {
		args = append(args, "--dynamic-config-value", key+"="+string(values[0].Value))
	}
	return args
}

// Kill ends the server as a crash would.
func (s *Temporal) Kill() {
	if s.server != nil {
		_ = s.server.Process.Kill()
		<-s.exited
		s.server = nil
	}
}

// CLI runs Temporal's command line on the server, and returns its output.
func (s *Temporal) CLI(args ...string) string {
	s.t.Helper()
	out, err := s.command(append(args, "--address", s.Address, "--command-timeout", time.Minute.String())...).CombinedOutput()
	require.NoError(s.t, err, "%s", out)
	return string(out)
}

// PID returns the id of the server's process, which must be running.
func (s *Temporal) PID() int { return s.server.Process.Pid }

// Log returns what the server has logged.
func (s *Temporal) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

func (s *Temporal) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir}
	return cmd
}

func (s *Temporal) close() {
	s.Kill()
	if log := s.Log(); s.t.Failed() {
		s.t.Logf("The end of Temporal's log:\n%s", log[max(0, len(log)-4000):])
	}
	_ = os.RemoveAll(s.dir)
}
