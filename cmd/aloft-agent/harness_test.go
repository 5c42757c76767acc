package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// patience only keeps a broken test from hanging.
const patience = 2 * time.Minute

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "aloft-agent")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "aloft-agent")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

type node struct {
	*agentapi.Client
	config agentapi.Config
	cmd    *exec.Cmd
	addr   string
	exited chan struct{}
}

// cluster is real agents on loopback. The head reaches each worker through a cable that can be cut.
type cluster struct {
	t      *testing.T
	ctx    context.Context
	login  string
	shared string // a folder that tasks know as $SHARED
	nodes  []*node
	head   *node
	cables []*cable // by rank
	lastID int
}

func agentCommand(t *testing.T, config agentapi.Config) *exec.Cmd {
	data, err := json.Marshal(config)
	require.NoError(t, err)
	cmd := exec.Command(binary, "serve")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + config.LoginHome, "INHERITED=yes"}
	cmd.Stdin = bytes.NewReader(data)
	return cmd
}

// newCluster starts agents with 2 CPUs and 2 GPUs each. Options may change how they are started.
func newCluster(t *testing.T, size int, options ...func(*exec.Cmd)) *cluster {
	t.Parallel()
	return site{t: t, shared: t.TempDir()}.cluster(size, options...)
}

// site is what clusters have in common.
type site struct {
	t               *testing.T
	shared, lasting string
	oneMachine      bool
}

func newSite(t *testing.T) site {
	t.Parallel()
	return site{t: t, shared: t.TempDir(), lasting: t.TempDir()}
}

func (s site) cluster(size int, options ...func(*exec.Cmd)) *cluster {
	t := s.t
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	t.Cleanup(cancel)
	c := &cluster{t: t, ctx: ctx, login: t.TempDir(), shared: s.shared, cables: make([]*cable, size)}
	seed := make([]byte, agentapi.SeedSize)
	_, _ = rand.Read(seed)
	members := make([]agentapi.Node, size)
	for rank := range size {
		dir := t.TempDir()
		n := c.start(agentapi.Config{
			Seed: seed, Rank: rank, Listen: "127.0.0.1:0", ClusterName: "demo", Cloud: "Local", Region: "here",
			StateDir: filepath.Join(dir, "state"), Home: filepath.Join(dir, "it's home"), LoginHome: c.login,
			Lasting: s.lasting, OneMachine: s.oneMachine,
		}, options)
		c.nodes, c.cables[rank] = append(c.nodes, n), newCable(t, n.addr)
		members[rank] = agentapi.Node{
			Addr: c.cables[rank].Addr().String(), IP: fmt.Sprintf("127.0.0.%d", rank+1), CPUs: 2, GPUs: []string{"4", "6"},
		}
	}
	c.head = c.nodes[0]
	require.NoError(t, c.head.Join(ctx, members))
	require.NoError(t, c.head.Join(ctx, members))
	return c
}

func (c *cluster) start(config agentapi.Config, options []func(*exec.Cmd)) *node {
	t := c.t
	n := &node{config: config, cmd: agentCommand(t, config), exited: make(chan struct{})}
	n.cmd.Stderr = t.Output()
	for _, option := range options {
		option(n.cmd)
	}
	require.NoError(t, n.cmd.Start())
	go func() {
		_ = n.cmd.Wait() // the shims share its stderr, so this waits for them too
		close(n.exited)
	}()
	t.Cleanup(func() {
		_ = n.cmd.Process.Kill()
		c.awaitExit(n)
	})
	c.eventually(func() bool {
		contact, err := statedir.ReadContact(config.StateDir)
		n.addr = contact.Addr
		return err == nil
	})
	conn, err := net.Dial("tcp", n.addr)
	require.NoError(t, err)
	n.Client, err = agentapi.Connect(c.ctx, conn, config.Seed)
	require.NoError(t, err)
	t.Cleanup(func() { n.Close() })
	return n
}

func (c *cluster) eventually(condition func() bool) {
	c.t.Helper()
	require.Eventually(c.t, condition, patience, 5*time.Millisecond)
}

func (c *cluster) awaitExit(n *node) {
	c.t.Helper()
	select {
	case <-n.exited:
	case <-time.After(patience):
		c.t.Error("the agent or one of its shims did not exit")
	}
}

// submit queues j, on every node unless it says otherwise.
func (c *cluster) submit(j agentapi.Job) int {
	c.t.Helper()
	return c.submitWith(agentapi.Submission{}, j)
}

func (c *cluster) submitWith(s agentapi.Submission, j agentapi.Job) int {
	c.t.Helper()
	c.lastID++
	j.ID = c.lastID
	if j.NumNodes == 0 {
		j.NumNodes = len(c.nodes)
	}
	if j.Envs == nil {
		j.Envs = map[string]string{}
	}
	j.Envs["SHARED"] = c.shared
	s.Job = &j
	require.NoError(c.t, c.head.Submit(c.ctx, s))
	return j.ID
}

func (c *cluster) awaitEvent(match func(agentapi.Event) bool) agentapi.Event {
	c.t.Helper()
	for cursor := (agentapi.Cursor{}); ; {
		changes, err := c.head.Poll(c.ctx, cursor, time.Minute)
		require.NoError(c.t, err)
		for _, e := range changes.Events {
			if match(e) {
				return e
			}
		}
		cursor.Journal = changes.Journal
	}
}

func (c *cluster) result(id int) agentapi.Event {
	c.t.Helper()
	return c.awaitEvent(func(e agentapi.Event) bool { return e.Job == id && e.Status.Finished() })
}

// succeed waits for a job's success and returns its log.
func (c *cluster) succeed(id int) string {
	c.t.Helper()
	e := c.result(id)
	log := c.log(id)
	require.Equal(c.t, domain.JobSucceeded, e.Status, "%s\n%.2000s", e.Reason, log)
	require.EqualValues(c.t, len(log), e.LogSize)
	return log
}

var pids = regexp.MustCompile(`pid=[1-9]\d*`)

func masked(log string) string { return pids.ReplaceAllString(log, "pid=N") }

func (c *cluster) log(id int) string {
	c.t.Helper()
	r, err := c.head.ReadLog(c.ctx, id, 0, 1<<30)
	require.NoError(c.t, err)
	defer r.Close()
	data, err := io.ReadAll(r)
	require.NoError(c.t, err)
	return string(data)
}

// awaitLog follows a log until it holds text n times.
func (c *cluster) awaitLog(id int, text string, n int) {
	c.t.Helper()
	for log := c.log(id); strings.Count(log, text) < n; log = c.log(id) {
		_, err := c.head.Poll(c.ctx, agentapi.Cursor{Journal: 1 << 40, Logs: map[int]int64{id: int64(len(log))}}, time.Minute)
		require.NoError(c.t, err, log)
	}
}

// events reads the head's journal from disk.
func (c *cluster) events() []agentapi.Event {
	changes, err := statedir.Records(c.head.config.StateDir).Poll(c.ctx, agentapi.Cursor{}, 0)
	require.NoError(c.t, err)
	return changes.Events
}

func (c *cluster) story() []string {
	var story []string
	for _, e := range c.events() {
		if e.Kind == agentapi.EventJob {
			story = append(story, fmt.Sprint(e.Job, " ", e.Status))
		} else {
			story = append(story, string(e.Kind))
		}
	}
	return story
}

// gate is a command that waits for [cluster.open].
const gate = `until [ -e "$SHARED/gate" ]; do sleep 0.02; done`

func (c *cluster) open() { write(c.t, filepath.Join(c.shared, "gate"), "") }

// living counts the processes listed in $SHARED/pids that still exist.
func (c *cluster) living() (n int) {
	for field := range strings.FieldsSeq(read(c.t, filepath.Join(c.shared, "pids"))) {
		pid, err := strconv.Atoi(field)
		require.NoError(c.t, err)
		if syscall.Kill(pid, 0) == nil {
			n++
		}
	}
	return n
}

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// cable is a TCP proxy that can fail.
type cable struct {
	net.Listener
	mu     sync.Mutex
	down   bool
	budget int64 // bytes from the worker after which a connection breaks
	conns  []net.Conn
	dials  int
}

func newCable(t *testing.T, target string) *cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c := &cable{Listener: listener, budget: 1 << 50}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			c.connect(near, target)
		}
	}()
	return c
}

func (c *cable) connect(near net.Conn, target string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dials++
	if c.down {
		near.Close()
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		near.Close()
		return
	}
	c.conns = append(c.conns, near)
	pump := func(dst, src net.Conn, limit int64) {
		_, _ = io.CopyN(dst, src, limit)
		dst.Close()
		src.Close()
	}
	go pump(far, near, 1<<50)
	go pump(near, far, c.budget)
}

func (c *cable) setDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = down
	for _, conn := range c.conns {
		conn.Close()
	}
}

// breakAfter also cuts the connections that are open, which have no budget.
func (c *cable) breakAfter(bytes int64) {
	c.mu.Lock()
	c.budget = bytes
	c.mu.Unlock()
	c.setDown(false)
}

func (c *cable) dialCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dials
}
