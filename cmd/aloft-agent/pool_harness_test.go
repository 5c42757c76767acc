//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// poolHost is a host of a pool, as the link leaves it. Its PATH has no program that Aloft would ask, but for stand-ins.
type poolHost struct {
	t                 *testing.T
	home, bin, shared string
	dir               hostapi.Dir
	uid               int
	env               []string
	before            []string // a command that runs each call
}

func newPoolHost(t *testing.T) *poolHost {
	t.Parallel()
	return poolHostAs(t, os.Getuid())
}

func poolHostAs(t *testing.T, uid int) *poolHost {
	root := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(root), 0o755))
	h := &poolHost{t: t, uid: uid, home: filepath.Join(root, "it's home"), bin: filepath.Join(root, "bin"), shared: filepath.Join(root, "shared")}
	for _, dir := range []string{h.home, h.bin, h.shared} {
		require.NoError(t, os.Mkdir(dir, 0o755))
	}
	for _, tool := range strings.Fields("bash sh sleep cat env flock setsid rm rmdir tail id") {
		path, err := exec.LookPath(tool)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(h.bin, tool)))
	}
	h.env = []string{"PATH=" + h.bin, "HOME=" + h.home, "USER=ann", "SHARED=" + h.shared, "SSH_CONNECTION=10.1.1.1 50000 10.2.2.2 22", "SSH_AUTH_SOCK=/none"}
	return h.sibling("h1")
}

// sibling is another host with the same home.
func (h poolHost) sibling(name string) *poolHost {
	h.dir = hostapi.Dir(filepath.Join(h.home, ".aloft", "pools", "lab", name))
	h.deliver()
	h.t.Cleanup(func() {
		h.deliver()
		h.call(hostapi.Call{Leave: &hostapi.Leave{}})
	})
	return &h
}

func (h *poolHost) agent() string {
	return filepath.Join(string(h.dir), "aloft-"+strconv.Itoa(h.uid), "aloft-agent-0123456789abcdef")
}

func (h *poolHost) deliver() {
	require.NoError(h.t, os.MkdirAll(filepath.Dir(h.agent()), 0o700))
	if err := os.Link(binary, h.agent()); !os.IsExist(err) {
		require.NoError(h.t, err)
	}
	for dir := filepath.Dir(h.agent()); dir != filepath.Dir(h.home); dir = filepath.Dir(dir) {
		require.NoError(h.t, os.Chown(dir, h.uid, -1))
	}
	require.NoError(h.t, os.Chown(h.shared, h.uid, -1))
}

// program installs a stand-in, which adds its arguments to $SHARED/NAME, a line for each run.
func (h *poolHost) program(name, script string) {
	// Written by another process: a file that this one had open when a test forked could not be run.
	cmd := exec.Command("sh", "-c", `cat >"$0" && chmod 755 "$0"`, filepath.Join(h.bin, name))
	cmd.Stdin = strings.NewReader("#!/bin/sh\necho \"$*\" >>\"$SHARED/" + name + "\"\n" + script + "\n")
	require.NoError(h.t, cmd.Run())
}

func (h *poolHost) runsOf(name string) string { return read(h.t, filepath.Join(h.shared, name)) }

func (h *poolHost) command(c hostapi.Call) *exec.Cmd {
	c.Dir = h.dir
	input, _ := json.Marshal(c)
	argv := append(slices.Clone(h.before), h.agent(), hostapi.CallArg)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Dir, cmd.SysProcAttr = h.env, bytes.NewReader(input), "/", &syscall.SysProcAttr{Setsid: true}
	if h.uid != os.Getuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(h.uid), Gid: uint32(h.uid)}
	}
	return cmd
}

// try may be called from any goroutine. A failure of the call itself is an error without a kind.
func (h *poolHost) try(c hostapi.Call) (reply hostapi.Reply) {
	var stderr bytes.Buffer
	cmd := h.command(c)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &reply)
	}
	if err != nil {
		reply.Error = domain.Errorf("", "%v: %s", err, &stderr)
	}
	return reply
}

func (h *poolHost) call(c hostapi.Call) hostapi.Reply {
	h.t.Helper()
	reply := h.try(c)
	require.Nil(h.t, reply.Error)
	return reply
}

func (h *poolHost) stock() *domain.Stock {
	h.t.Helper()
	return h.call(hostapi.Call{Stock: &hostapi.Stock{}}).Stock
}

func (h *poolHost) look(heard hostapi.Clock, s hostapi.Start) *hostapi.Sight {
	h.t.Helper()
	return h.call(hostapi.Call{Look: &hostapi.Look{Nodes: []hostapi.Node{s.Node}, Heard: heard}}).Sight
}

// why is empty while the node runs.
func (h *poolHost) why(s hostapi.Start) string {
	h.t.Helper()
	return h.look(hostapi.Clock{}, s).Ended[s.Node.Allocation]
}

func (h *poolHost) awaitEnd(s hostapi.Start) (why string) {
	h.t.Helper()
	(&cluster{t: h.t}).eventually(func() bool {
		why = h.why(s)
		return why != ""
	})
	return why
}

func (h *poolHost) stop(s hostapi.Start) {
	h.t.Helper()
	h.call(hostapi.Call{Stop: &hostapi.Stop{Node: s.Node}})
}

func (h *poolHost) refusal(s hostapi.Start, kind domain.ErrorKind, words string) {
	h.t.Helper()
	refusal := h.try(hostapi.Call{Start: &s}).Error
	require.NotNil(h.t, refusal)
	require.Contains(h.t, refusal.Message, words)
	require.Equal(h.t, kind, refusal.Kind)
}

func (h *poolHost) order(gpus ...domain.Device) hostapi.Start {
	seed := make([]byte, agentapi.SeedSize)
	_, _ = rand.Read(seed)
	return hostapi.Start{
		Node:  hostapi.Node{Cluster: hostapi.Cluster{Name: "demo", ID: rand.Text()}, Allocation: rand.Text()},
		Agent: agentapi.Config{Seed: seed, Listen: "127.0.0.1:0", ClusterName: "demo", Cloud: "SSH", Lasting: h.dir.Checkpoints()},
		GPUs:  gpus,
	}
}

// start makes a cluster of one node.
func (h *poolHost) start(s hostapi.Start) *cluster {
	t := h.t
	t.Helper()
	reply := h.call(hostapi.Call{Start: &s})
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	t.Cleanup(cancel)
	n := &node{config: agentapi.Config{StateDir: h.dir.State(s.Node)}, addr: fmt.Sprint("127.0.0.1:", reply.Port)}
	conn, err := net.Dial("tcp", n.addr)
	require.NoError(t, err)
	n.Client, err = agentapi.Connect(ctx, conn, s.Agent.Seed)
	require.NoError(t, err)
	t.Cleanup(func() { n.Close() })
	require.NoError(t, n.Join(ctx, []agentapi.Node{{Addr: n.addr, IP: "127.0.0.1", CPUs: 2, GPUs: reply.GPUs}}))
	return &cluster{t: t, ctx: ctx, shared: h.shared, nodes: []*node{n}, head: n}
}

// yielding is like [stubborn], but ends at SIGTERM.
const yielding = `exec 9> "$SHARED/lock"; flock -s 9; setsid sleep 600 & echo ready; wait`

// startJob starts a node, and waits until a job on it is ready.
func (h *poolHost) startJob(s hostapi.Start, run string) *cluster {
	c := h.start(s)
	c.awaitLog(c.submit(agentapi.Job{Run: run}), "ready", 1)
	return c
}

// processes returns those whose program is the host's copy of the agent, by their argument.
func (h *poolHost) processes() map[string][]int {
	found := map[string][]int{}
	links, _ := filepath.Glob("/proc/[0-9]*/exe")
	for _, link := range links {
		if program, _ := os.Readlink(link); strings.HasPrefix(program, h.agent()) {
			args, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "cmdline"))
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
			if _, arg, ok := strings.Cut(strings.TrimSuffix(string(args), "\x00"), "\x00"); ok {
				found[arg] = append(found[arg], pid)
			}
		}
	}
	return found
}

func (h *poolHost) awaitNoProcess() {
	h.t.Helper()
	(&cluster{t: h.t}).eventually(func() bool { return len(h.processes()) == 0 })
}
