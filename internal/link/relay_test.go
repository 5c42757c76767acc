//go:build linux

package link_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/relay"
)

func script(text string) relay.Command { return relay.Command{Argv: []string{"sh", "-c", text}} }

func requireGone(t *testing.T, pid string) {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(pid))
	require.NoError(t, err)
	require.Eventually(t, func() bool { return syscall.Kill(n, 0) != nil }, patience, look)
}

func TestRun(t *testing.T) {
	h := newHost(t)
	require.NoError(t, os.WriteFile(filepath.Join(h.home, ".profile"), []byte("echo 7; export SITE='two\nlines' KEPT=theirs"), 0o600))
	c := h.connect()
	require.Equal(t, "ann", c.Info().User)

	result, err := c.Run(h.ctx, relay.Command{
		Argv: []string{"sh", "-c", `cat; echo "$1|$SITE|$KEPT|$PWD" >&2; exit 7`, "sh", "$(id) *"},
		Env:  []string{"KEPT=ours"}, Stdin: []byte("\x00\xff"), Dir: "~/.aloft",
	})
	require.NoError(t, err)
	require.Equal(t, relay.Result{Stdout: []byte("\x00\xff"), Stderr: []byte("$(id) *|two\nlines|ours|" + h.home + "/.aloft\n"), ExitCode: 7}, result)
	result, err = c.Run(h.ctx, script("kill -9 $$"))
	require.NoError(t, err)
	require.Equal(t, 137, result.ExitCode)

	for _, bad := range []struct {
		relay.Command
		kind domain.ErrorKind
		text string
	}{
		{relay.Command{Argv: []string{"no-such-program"}}, domain.ErrNotFound, "no-such-program: no such program"},
		{relay.Command{Argv: []string{"true"}, Dir: "~/missing"}, domain.ErrInvalid, "no such folder"},
		{relay.Command{Argv: []string{"./.profile"}}, domain.ErrInvalid, "permission denied"},
		{relay.Command{Argv: []string{"echo", "\x00"}}, domain.ErrInvalid, "NUL"},
		{relay.Command{}, domain.ErrInvalid, "no program"},
		{relay.Command{Argv: []string{"cat", "/dev/zero"}}, domain.ErrTooLarge, "printed over"},
	} {
		_, err := c.Run(h.ctx, bad.Command)
		requireKind(t, err, bad.kind, bad.text)
	}

	ctx, cancel := context.WithCancel(h.ctx)
	go func() { _, _ = c.AwaitAny(ctx, "~/pid"); cancel() }()
	_, err = c.Run(ctx, script("echo $$ >p; mv p pid; exec sleep 1000"))
	require.ErrorIs(t, err, context.Canceled)
	files, err := c.ReadFiles(h.ctx, "~/pid")
	require.NoError(t, err)
	requireGone(t, string(files["~/pid"]))
}

func TestBrokenProfile(t *testing.T) {
	h := newHost(t)
	require.NoError(t, os.WriteFile(filepath.Join(h.home, ".profile"), []byte("exit 3"), 0o600))
	c := h.connect()
	_, err := c.Run(h.ctx, script("true"))
	require.NoError(t, err)
	_, err = c.Run(h.ctx, relay.Command{Argv: []string{"no-such-program"}})
	requireKind(t, err, domain.ErrNotFound, "exit status 3")
}

func TestStreams(t *testing.T) {
	h := newHost(t)
	c := h.connect()
	open := func(text string) (net.Conn, string) {
		conn, err := c.Stream(h.ctx, script(text))
		require.NoError(t, err)
		first, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		return conn, first
	}
	stalled, stalledPID := open("echo $$; exec yes")

	data := make([]byte, 12<<20)
	_, _ = rand.Read(data)
	conn, err := c.Stream(h.ctx, relay.Command{Argv: []string{"cat"}, Stdin: data[:10]})
	require.NoError(t, err)
	go func() { _, _ = conn.Write(data[10:]); _ = conn.(interface{ CloseWrite() error }).CloseWrite() }()
	echoed, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, echoed))
	require.NoError(t, stalled.Close())
	requireGone(t, stalledPID)

	failing, err := c.Stream(h.ctx, script("printf out; echo no such job >&2; exit 2"))
	require.NoError(t, err)
	out, err := io.ReadAll(failing)
	require.Equal(t, "out", string(out))
	requireKind(t, err, "", "exited with 2 on "+c.Info().Hostname+": no such job")

	stubborn, stubbornPID := open(`trap 'touch warned' TERM; echo $$; while :; do sleep 1 & wait; done`)
	require.NoError(t, stubborn.SetReadDeadline(time.Now()))
	_, err = stubborn.Read(data)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, stubborn.Close())
	_, err = stubborn.Read(data)
	require.ErrorIs(t, err, net.ErrClosed)
	requireGone(t, stubbornPID)
	require.FileExists(t, filepath.Join(h.home, "warned"))

	orphan, orphanPID := open("echo $$; exec sleep 1000")
	h.cut()
	_, err = orphan.Read(data)
	requireKind(t, err, "", "dropped")
	requireGone(t, orphanPID)
}

func TestDial(t *testing.T) {
	h := newHost(t)
	c := h.connect()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	type halfCloser interface {
		net.Conn
		CloseWrite() error
	}
	for _, nearFirst := range []bool{true, false} {
		first, err := c.Dial(h.ctx, listener.Addr().String())
		require.NoError(t, err)
		second, err := listener.Accept()
		require.NoError(t, err)
		if !nearFirst {
			first, second = second, first
		}
		_, err = io.WriteString(first, "question")
		require.NoError(t, err)
		require.NoError(t, first.(halfCloser).CloseWrite())
		heard, err := io.ReadAll(second)
		require.NoError(t, err)
		_, err = second.Write(heard)
		require.NoError(t, err)
		require.NoError(t, second.Close())
		heard, err = io.ReadAll(first)
		require.NoError(t, err)
		require.Equal(t, "question", string(heard))
		first.Close()
	}
	_, err = c.Dial(h.ctx, "127.0.0.1")
	requireKind(t, err, "", "missing port")
}

func TestFiles(t *testing.T) {
	h := newHost(t)
	c := h.connect()
	found := make(chan []string)
	go func() { paths, _ := c.AwaitAny(h.ctx, "~/never", "~/a/b/c"); found <- paths }()
	require.NoError(t, c.WriteFile(h.ctx, "~/a/b/c", []byte("text"), 0o750))
	require.Equal(t, []string{"~/a/b/c"}, <-found)
	info, err := os.Stat(h.home + "/a/b/c")
	require.NoError(t, err)
	require.EqualValues(t, 0o750, info.Mode())

	require.NoError(t, c.WriteFile(h.ctx, "~/empty", nil, 0o600))
	files, err := c.ReadFiles(h.ctx, h.home+"/a/b/c", "~/empty", "~/no/such", "~/empty/below")
	require.NoError(t, err)
	require.Equal(t, map[string][]byte{h.home + "/a/b/c": []byte("text"), "~/empty": {}}, files)
	requireKind(t, c.WriteFile(h.ctx, "~/empty/below", nil, 0o600), domain.ErrInvalid, "cannot write")

	requireKind(t, c.RemoveAll(h.ctx, ""), domain.ErrInvalid, "is not a path")
	requireKind(t, c.RemoveAll(h.ctx, "~/a/.."), domain.ErrInvalid, "holds the home")
	require.NoError(t, c.RemoveAll(h.ctx, "~/a"))
	require.NoDirExists(t, h.home+"/a")

	path, err := c.InstallAgent(h.ctx, "~/shared")
	require.NoError(t, err)
	require.NoError(t, os.Truncate(path, 100))
	_, err = c.InstallAgent(h.ctx, "~/shared")
	require.NoError(t, err)
	result, err := c.Run(h.ctx, relay.Command{Argv: []string{path, "version"}})
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(agentapi.Version)+"\n", string(result.Stdout))
}

func TestRecords(t *testing.T) {
	h := newHost(t)
	c := h.connect()
	event, err := statedir.EncodeEvent(agentapi.Event{Kind: agentapi.EventJob, Job: 3})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(statedir.JournalPath(h.home), event, 0o600))
	require.NoError(t, os.WriteFile(statedir.LogPath(h.home, 3), []byte("a log"), 0o600))
	records := c.Records(h.home)
	changes, err := records.Poll(h.ctx, agentapi.Cursor{Logs: map[int]int64{3: 0}}, 0)
	require.NoError(t, err)
	require.Equal(t, 3, changes.Events[0].Job)
	require.EqualValues(t, 5, changes.LogSizes[3])
	log, err := records.ReadLog(h.ctx, 3, 2, 100)
	require.NoError(t, err)
	defer log.Close()
	text, err := io.ReadAll(log)
	require.NoError(t, err)
	require.Equal(t, "log", string(text))
}

func TestDisk(t *testing.T) {
	h := newHost(t)
	disk := h.connect().Disk(h.home+"/cluster", h.home)
	source := t.TempDir()
	require.NoError(t, os.WriteFile(source+"/big", make([]byte, 6<<20), 0o600))
	scanned, err := filesync.Scan(h.ctx, source, filesync.ScanOptions{})
	require.NoError(t, err)
	tree, write := scanned.Tree, func(w io.Writer, want filesync.Want) error { return scanned.WriteContents(w, want, nil) }
	for _, want := range []agentapi.Sent{{Files: 1, Bytes: 6 << 20}, {}} {
		sent, err := disk.Sync(h.ctx, "data", tree, write)
		require.NoError(t, err)
		require.Equal(t, want, sent)
	}
	require.FileExists(t, h.home+"/cluster/sky_workdir/data/big")
	_, err = disk.Sync(h.ctx, "~/../out", tree, write)
	requireKind(t, err, domain.ErrInvalid, "leads out of the cluster's home")

	expired := domain.Errorf(domain.ErrNotFound, "the upload has expired")
	_, err = disk.Sync(h.ctx, "other", tree, func(io.Writer, filesync.Want) error { return expired })
	require.ErrorIs(t, err, expired)
	// Refused while more than a window of it is still being sent.
	_, err = disk.Sync(h.ctx, "late", tree, func(w io.Writer, want filesync.Want) error {
		if _, err := io.CopyN(w, rand.Reader, 32<<20); err != nil {
			return err
		}
		return write(w, want)
	})
	require.Error(t, err)
	require.NoError(t, h.ctx.Err())
}
