// Package sessions is what the agent offers a cluster's user over SSH: shells,
// commands, SFTP and forwarding, as OpenSSH's server would, inside the allocation.
package sessions

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
)

// closeWait bounds the wait for processes that not even SIGKILL ends.
const closeWait = proc.Grace + 5*time.Second

var errEnding = domain.Errorf(domain.ErrNotUp, "the cluster is giving its nodes back")

// Host serves one node's users. It is safe for concurrent use.
type Host struct {
	home     home.Home
	launcher *proc.Launcher

	life context.Context // ends, under mu, when Close begins
	end  context.CancelFunc

	// placed is closed once the head has said where the node stands, which sets place.
	placed    chan struct{}
	placeOnce sync.Once
	place     map[string]string

	mu        sync.Mutex
	visits    agentapi.Visits
	changed   chan struct{}          // closed and replaced whenever visits changes
	processes map[*proc.Process]bool // those of which something is left
}

// New returns a Host whose sessions live in h.
func New(h home.Home, launcher *proc.Launcher) *Host {
	host := &Host{home: h, launcher: launcher, placed: make(chan struct{}), changed: make(chan struct{}), processes: map[*proc.Process]bool{}}
	host.life, host.end = context.WithCancel(context.Background())
	return host
}

// visit is one connection of the user's.
type visit struct {
	*Host
	conn ssh.Conn
	// ctx ends with the connection or the host, and so does everything that listens for the visit.
	ctx context.Context
	// agentSocket opens the socket for the user's SSH agent, at the first call.
	agentSocket func() (string, error)
}

// Serve serves a connection until it ends.
func (h *Host) Serve(conn ssh.Conn, channels <-chan ssh.NewChannel, requests <-chan *ssh.Request) {
	h.count(1, 0)
	defer h.count(-1, 1)
	ctx, cancel := context.WithCancel(h.life)
	defer cancel()
	v := &visit{Host: h, conn: conn, ctx: ctx}
	v.agentSocket = sync.OnceValues(v.forwardAgent)
	go v.serveListenRequests(requests)
	for offer := range channels {
		switch offer.ChannelType() {
		case "session":
			go v.serveSession(offer)
		case "direct-tcpip":
			go v.dialTCP(offer)
		case "direct-streamlocal@openssh.com":
			go v.dialUnix(offer)
		case wire.ChannelType:
			_ = offer.Reject(ssh.Prohibited, "the API needs the cluster's control key")
		default:
			_ = offer.Reject(ssh.UnknownChannelType, "this agent serves no such channel")
		}
	}
}

func (h *Host) count(opened, ended int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.visits.Open += opened
	h.visits.Ended += ended
	close(h.changed)
	h.changed = make(chan struct{})
}

// WatchVisits is [agentapi.Client.WatchVisits], seen from the other side.
func (h *Host) WatchVisits(ctx context.Context, watch agentapi.VisitWatch) (agentapi.Visits, error) {
	h.placeOnce.Do(func() {
		h.place = watch.Env
		close(h.placed)
	})
	for h.life.Err() == nil {
		h.mu.Lock()
		visits, changed := h.visits, h.changed
		h.mu.Unlock()
		if watch.Known == nil || visits != *watch.Known {
			return visits, nil
		}
		select {
		case <-changed:
		case <-h.life.Done():
		case <-ctx.Done():
			return visits, ctx.Err()
		}
	}
	return agentapi.Visits{}, errEnding
}

// adopt makes p and whatever it leaves behind end with the host.
func (h *Host) adopt(p *proc.Process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		p.Stop()
	}
	h.processes[p] = true
	go func() {
		<-p.Gone()
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.processes, p)
	}()
}

// Close ends every process that a session started, and starts no more.
func (h *Host) Close() {
	h.mu.Lock()
	h.end()
	all := slices.Collect(maps.Keys(h.processes))
	h.mu.Unlock()
	for _, p := range all {
		p.Stop()
	}
	timeout := time.After(closeWait)
	for _, p := range all {
		select {
		case <-p.Gone():
		case <-timeout:
			slog.Warn("a session's processes outlast SIGKILL; its shim will keep trying", "pid", p.PID)
			return
		}
	}
}
