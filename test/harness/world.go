// Package harness drives the built binaries as a user would, for end-to-end
// tests and benchmarks. A [World] is one user's machine: a home, a server and
// its clusters, which share nothing with another world and leave nothing behind.
package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/rest"
)

// Patience is how long any one wait may last, unless [World.Patience] says otherwise. It only keeps a broken
// test from hanging: beside the other tests on two cores, a recovery of two pods has taken over a minute.
const Patience = 4 * time.Minute

// T is the part of testing.T that the harness needs, so that a program can use it too.
type T interface {
	require.TestingT
	Helper()
	Logf(format string, args ...any)
	Cleanup(func())
	Failed() bool
}

// World is an isolated installation. Its methods fail the test rather than
// return errors, so call them from the test's own goroutine.
type World struct {
	T         T
	Root      string // holds all of the rest, and is a good place for scratch files
	Home      string // $HOME
	AloftHome string // $ALOFT_HOME
	Dir       string // where commands start
	// Patience bounds each command and each wait.
	Patience time.Duration

	host   *World // whose server it uses; nil if its own
	token  string // of a [World.Person], or for remote
	remote string // the endpoint of a server that the test runs itself
	shared bool   // others use its server

	mu      sync.Mutex // guards env and started
	env     []string
	started []*Process
}

// New makes a world with no server yet. When the test ends it takes every cluster
// down, stops the server, and fails the test if a process of the world is left.
// Whatever that needs, such as a test site, must be set up before New is called.
func New(t T) *World {
	t.Helper()
	w := newWorld(t)
	t.Cleanup(w.close)
	return w
}

func newWorld(t T) *World {
	t.Helper()
	BinDir(t)
	root, err := os.MkdirTemp("", "aloft-") // short, unlike a test's own folder: it may hold sockets
	require.NoError(t, err)
	root, err = filepath.EvalSymlinks(root)
	require.NoError(t, err)
	w := &World{T: t, Root: root, Patience: Patience}
	w.Home, w.AloftHome, w.Dir = w.Path("home"), w.Path("aloft"), w.Path("work")
	for _, dir := range []string{w.Home, w.AloftHome, w.Dir, w.Path("bin"), w.Path("tmp")} {
		require.NoError(t, os.Mkdir(dir, 0o700))
	}
	w.env = []string{
		"HOME=" + w.Home, "ALOFT_HOME=" + w.AloftHome, "ALOFT_PORT=0", "TMPDIR=" + w.Path("tmp"),
		"PATH=" + w.Path("bin") + ":" + os.Getenv("PATH"), "USER=" + os.Getenv("USER"), "LANG=C.UTF-8", "TERM=xterm",
	}
	return w
}

// Path joins elem to the world's root.
func (w *World) Path(elem ...string) string {
	return filepath.Join(append([]string{w.Root}, elem...)...)
}

// Setenv sets a variable for the commands that follow, and so for a server that they start.
func (w *World) Setenv(name, value string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.env = append(w.env, name+"="+value) // the last one wins
}

// Env is the whole environment of the world's commands.
func (w *World) Env() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	env := append([]string(nil), w.env...)
	if w.token != "" { // looked up each time, as a restart changes the port
		server, _ := w.serverHome().ReadServer()
		env = append([]string{"ALOFT_ENDPOINT=" + cmp.Or(cmp.Or(w.host, w).remote, server.Endpoint), "ALOFT_TOKEN=" + w.token}, env...)
	}
	return env
}

// PrependPath puts a folder first on the world's PATH.
func (w *World) PrependPath(dir string) {
	var path string
	for _, entry := range w.Env() {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	w.Setenv("PATH", dir+":"+path)
}

// Config writes config.yaml, which a server reads when it starts.
func (w *World) Config(yaml string) {
	w.T.Helper()
	w.Write(filepath.Join(w.AloftHome, "config.yaml"), yaml)
}

// Write makes a file and its folders, and returns its full path. A relative path starts at Dir.
func (w *World) Write(path, content string) string {
	w.T.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.Dir, path)
	}
	require.NoError(w.T, os.MkdirAll(filepath.Dir(path), 0o755))
	// A child forked meanwhile would hold the file open, and running it would then fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(w.T, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// Script puts a shell script of the given name on the world's PATH.
func (w *World) Script(name, body string) {
	w.T.Helper()
	path := w.Write(w.Path("bin", name), "#!/bin/sh\n"+body+"\n")
	require.NoError(w.T, os.Chmod(path, 0o755))
}

// Until waits for a condition. The description completes "waiting for".
func (w *World) Until(what string, done func() bool) {
	w.T.Helper()
	require.Truef(w.T, w.poll(done), "gave up after %v of waiting for %s", w.Patience, what)
}

// poll looks often at first, and seldom once the wait has proved long.
func (w *World) poll(done func() bool) bool {
	for start := time.Now(); !done(); {
		waited := time.Since(start)
		if waited > w.Patience {
			return false
		}
		time.Sleep(min(time.Millisecond+waited/10, 200*time.Millisecond))
	}
	return true
}

func (w *World) close() {
	// Each step runs even if the one before it fails the test.
	defer func() { require.NoError(w.T, filesync.RemoveAll(w.Root)) }()
	defer w.showLogOnFailure()
	defer w.endLeftovers()
	defer w.StopServer()
	for _, p := range w.started {
		p.Kill()
	}
	_, err := os.Stat(filepath.Join(w.AloftHome, "aloft.db"))
	if err == nil && (w.ServerRunning() || len(w.Processes()) > 0) {
		whose := "--all"
		if w.shared {
			whose = "--all-users"
		}
		w.Run("jobs", "cancel", whose, "--yes")
		if strings.Contains(w.Run("down", whose, "--yes").Stderr, "a worker of pool") {
			for _, pool := range JSON[[]rest.WorkerPool](w, "jobs", "pool", "status", "--all-users") {
				w.Run("jobs", "pool", "down", "--yes", "--purge", pool.Name)
			}
		}
	}
}

func (w *World) endLeftovers() {
	if !w.ServerRunning() && w.poll(func() bool { return len(w.Processes()) == 0 }) {
		return
	}
	for _, p := range w.Processes() {
		w.T.Errorf("process %d is left: %s", p.PID, strings.Join(p.Args, " "))
		_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may have just ended
	}
}

func (w *World) showLogOnFailure() {
	if log, err := os.ReadFile(filepath.Join(w.AloftHome, "server.log")); err == nil && w.T.Failed() {
		w.T.Logf("the server's log:\n%s", ending(string(log)))
	}
}

// ending cuts text down to what a failure's message can bear.
func ending(text string) string {
	const most = 6000
	if len(text) > most {
		return "…" + text[len(text)-most:]
	}
	return text
}
