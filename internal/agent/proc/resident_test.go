package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == ShimArg {
		if Shim() != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func TestAResidentShimKeepsNothingOfACommand(t *testing.T) {
	l, err := NewLauncher(t.TempDir())
	require.NoError(t, err)
	l.patience = time.Hour
	run := func(script string, keep *os.File, meanwhile func(*Process)) (printed []string, code int) {
		var output bytes.Buffer
		p, err := l.Start(Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}, Frequent: true}, &output, keep)
		require.NoError(t, err)
		if meanwhile != nil {
			meanwhile(p)
		}
		code = p.Wait().Code
		<-p.Gone()
		return strings.Fields(output.String()), code
	}
	pid := func(text string) int {
		n, err := strconv.Atoi(text)
		require.NoError(t, err)
		return n
	}
	locked := func() (*os.File, error) {
		f, err := os.OpenFile(filepath.Join(filepath.Dir(t.TempDir()), "lock"), os.O_CREATE|os.O_RDWR, 0o600)
		require.NoError(t, err)
		t.Cleanup(func() { f.Close() })
		return f, syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}

	lock, err := locked()
	require.NoError(t, err)
	first, code := run("sleep 600 & echo $PPID $!; exit 3", lock, func(*Process) { lock.Close() })
	require.Equal(t, 3, code)
	require.ErrorIs(t, syscall.Kill(pid(first[1]), 0), syscall.ESRCH, "what it left behind is gone")
	_, err = locked()
	require.NoError(t, err, "the shim has let go of the lock")

	_, code = run("sleep 600", nil, (*Process).Stop)
	require.Equal(t, killed.Code, code)
	shim := l.idle[0].cmd.Process.Pid
	next, code := run("echo $PPID $GOMAXPROCS", nil, nil)
	require.Zero(t, code)
	require.Equal(t, []string{strconv.Itoa(shim)}, next)

	r := l.idle[0]
	require.NoError(t, r.cmd.Process.Kill())
	_, err = r.door.Read(make([]byte, 1))
	require.Error(t, err)
	last, code := run("echo $PPID", nil, nil)
	require.Zero(t, code)
	require.NotEqual(t, shim, pid(last[0]))
}
