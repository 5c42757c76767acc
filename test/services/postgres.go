package services

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/test/harness"
)

// Postgres is a PostgreSQL server. Its databases sort text as English does, like most that are in use.
type Postgres struct {
	// URL names an empty database, and holds Password.
	URL, Password string
	Address       string // HOST:PORT

	t        harness.T
	bin, dir string
	settings []string
	account  *syscall.Credential // nil is the caller's
	server   *exec.Cmd           // nil while it is down
	exited   chan struct{}
}

// StartPostgres starts a server that lasts until the test ends. settings are such as "fsync=off".
func StartPostgres(t harness.T, settings ...string) *Postgres {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	require.NotEmpty(t, found, "PostgreSQL is missing; run test/services/install")
	dir, err := os.MkdirTemp("", "aloft-postgres-")
	require.NoError(t, err)
	p := &Postgres{Password: rand.Text(), t: t, bin: filepath.Dir(found[len(found)-1]), dir: dir, settings: settings}
	t.Cleanup(p.close)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte(p.Password), 0o644))
	if os.Geteuid() == 0 { // as whom it refuses to run
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		p.account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		require.NoError(t, os.Chown(dir, uid, gid))
	}
	out, err := p.command("initdb", "--pgdata=data", "--username=aloft", "--pwfile=password", "--auth=scram-sha-256", "--no-sync",
		"--encoding=UTF8", "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-US").CombinedOutput()
	require.NoError(t, err, "%s", out)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p.Address = free.Addr().String()
	require.NoError(t, free.Close())
	p.URL = fmt.Sprintf("postgres://aloft:%s@%s/postgres?sslmode=disable", p.Password, p.Address)
	p.Start()
	return p
}

// NewDatabase returns the URL of another empty database.
func (p *Postgres) NewDatabase() string {
	p.t.Helper()
	url, _ := pgtest.NewDatabase(p.t, p.URL)
	return url
}

// Start starts the server again after [Postgres.Kill], with the same port and data, and waits until it answers.
func (p *Postgres) Start() {
	p.t.Helper()
	require.Nil(p.t, p.server, "PostgreSQL is running")
	host, port, _ := net.SplitHostPort(p.Address)
	args := []string{"-D", "data", "-h", host, "-p", port, "-k", ""}
	for _, setting := range append([]string{"max_connections=300", "dynamic_shared_memory_type=mmap"}, p.settings...) {
		args = append(args, "-c", setting)
	}
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(p.t, err)
	defer log.Close()
	for deadline := time.Now().Add(harness.Patience); pgtest.Exec(p.URL+"&connect_timeout=5", "") != nil; time.Sleep(20 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "PostgreSQL does not answer:\n%s", p.Log())
		select {
		case <-p.exited: // it refuses to start while a killed process still has its memory
			p.server = nil
		default:
		}
		if p.server == nil {
			server, exited := p.command("postgres", args...), make(chan struct{})
			server.Stderr = log
			require.NoError(p.t, server.Start())
			p.server, p.exited = server, exited
			go func() { _ = server.Wait(); close(exited) }()
		}
	}
}

// Kill ends the server and its sessions as a crash would.
func (p *Postgres) Kill() {
	if p.server != nil {
		p.signal(syscall.SIGKILL)
		<-p.exited
		p.server = nil
	}
}

// Pause makes the server hang: connections stay open, and nothing answers.
func (p *Postgres) Pause() { p.signal(syscall.SIGSTOP) }

// Resume undoes [Postgres.Pause].
func (p *Postgres) Resume() { p.signal(syscall.SIGCONT) }

// Log returns what the server has logged.
func (p *Postgres) Log() string {
	text, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(text)
}

// signal reaches the server's children one by one, since each leads a process group. The server is stopped meanwhile, and makes no more.
func (p *Postgres) signal(sig syscall.Signal) {
	_ = p.server.Process.Signal(syscall.SIGSTOP)
	parent := fmt.Sprintf("\nPPid:\t%d\n", p.server.Process.Pid)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if status, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "status")); strings.Contains(string(status), parent) {
				_ = syscall.Kill(pid, sig)
			}
		}
	}
	_ = p.server.Process.Signal(sig)
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, []string{"LC_ALL=C.UTF-8"}, &syscall.SysProcAttr{Credential: p.account}
	return cmd
}

func (p *Postgres) close() {
	if p.server != nil {
		p.Resume()
		_ = p.server.Process.Signal(syscall.SIGQUIT) // unlike a kill, this frees its shared memory
		<-p.exited
	}
	if log := p.Log(); p.t.Failed() {
		p.t.Logf("The end of PostgreSQL's log:\n%s", log[max(0, len(log)-4000):])
	}
	_ = os.RemoveAll(p.dir)
}
