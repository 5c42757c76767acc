package localserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/config"
)

// TestMain makes this binary a small server when it is run under the server's name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == binaryName {
		fmt.Printf("aloftd: %v\n", standIn())
		os.Exit(1)
	}
	m.Run()
}

func standIn() error {
	fmt.Println("booting")
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	lock := flock.New(home.LockFile())
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	port, err := config.Port()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	data, _ := json.Marshal(config.Server{Endpoint: "http://" + listener.Addr().String(), PID: os.Getpid()})
	if err := os.WriteFile(home.ServerFile(), data, 0o600); err != nil {
		return err
	}
	return http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

func newHome(t *testing.T) config.Home {
	self, err := os.Executable()
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, binaryName)))
	t.Setenv("PATH", bin)
	t.Setenv("ALOFT_PORT", "0")
	home := config.Home(filepath.Join(t.TempDir(), "home"))
	t.Cleanup(func() { _, _ = Stop(context.Background(), home) })
	return home
}

func TestConcurrentStartsShareOneServer(t *testing.T) {
	home := newHome(t)
	_, err := Find(home)
	require.ErrorIs(t, err, ErrNotRunning)

	var (
		group    errgroup.Group
		servers  [8]config.Server
		starters atomic.Int32
	)
	for i := range servers {
		group.Go(func() (err error) {
			var started bool
			if servers[i], started, err = Start(t.Context(), home); started {
				starters.Add(1)
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 1, starters.Load())
	for _, server := range servers {
		require.Equal(t, servers[0], server)
	}
	log, err := os.ReadFile(home.LogFile())
	require.NoError(t, err)
	require.Equal(t, "booting\n", string(log))
	group0, err := syscall.Getpgid(servers[0].PID)
	require.NoError(t, err)
	require.Equal(t, servers[0].PID, group0, "Ctrl-C must not reach the server")

	stopped, err := Stop(t.Context(), home)
	require.NoError(t, err)
	require.Equal(t, servers[0], stopped)
	_, err = Stop(t.Context(), home)
	require.ErrorIs(t, err, ErrNotRunning)
}

func TestADeadServersAddressIsNotBelieved(t *testing.T) {
	home := newHome(t)
	dead, _, err := Start(t.Context(), home)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(dead.PID, syscall.SIGKILL))
	require.NoError(t, poll(t.Context(), func() (bool, error) { return !alive(dead.PID), nil }))

	successor := flock.New(home.LockFile())
	require.NoError(t, successor.Lock())
	_, err = Find(home)
	require.ErrorIs(t, err, ErrStarting)
	require.NoError(t, successor.Unlock())
	_, err = Find(home)
	require.ErrorIs(t, err, ErrNotRunning)

	next, started, err := Start(t.Context(), home)
	require.NoError(t, err)
	require.True(t, started)
	require.NotEqual(t, dead.PID, next.PID)
}

func TestAFailedStartGivesTheServersLastLine(t *testing.T) {
	home := newHome(t)
	t.Setenv("ALOFT_PORT", "many")
	_, _, err := Start(t.Context(), home)
	require.Error(t, err)
	require.Regexp(t, `^aloftd: ALOFT_PORT is "many"; [^\n]*$`, err.Error())

	t.Setenv("PATH", t.TempDir())
	_, _, err = Start(t.Context(), home)
	require.ErrorContains(t, err, "neither beside aloft nor on the PATH")
}

func TestCopyLogTail(t *testing.T) {
	home := config.Home(t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		var lines []string
		for _, n := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 9, 65535, 70000}), 0, 5).Draw(t, "lengths") {
			lines = append(lines, strings.Repeat("x", n)+"\n")
		}
		if rapid.Bool().Draw(t, "unfinished") {
			lines = append(lines, "half")
		}
		tail := rapid.IntRange(1, 7).Draw(t, "tail")
		require.NoError(t, os.WriteFile(home.LogFile(), []byte(strings.Join(lines, "")), 0o600))
		var got strings.Builder
		require.NoError(t, CopyLog(t.Context(), home, tail, false, &got))
		require.Equal(t, strings.Join(lines[max(0, len(lines)-tail):], ""), got.String())
	})
}
