package sshpool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	// longestPause is how soon a host that was down is found to be back.
	longestPause = 5 * time.Second
	// callTimeout bounds a call to a host that answers others. A start has none, since it may pull an image.
	callTimeout = 10 * time.Minute
)

// host is the link to one machine, and what has been heard through it.
type host struct {
	*Provider
	id, pool, name string
	life           context.Context
	end            context.CancelFunc
	kick           chan struct{} // asks for a look at once
	tending        chan struct{} // closed once it has files of ours, and so is looked at
	startTending   func()
	changing       *semaphore.Weighted // held while it is enrolled or retired

	mu     sync.Mutex
	keeper *link.Keeper // nil until the first login
	dir    hostapi.Dir
	// wiped says that its files are being deleted. A login would bring the agent back.
	wiped bool
	contact
}

func newHost(p *Provider, row domain.Host) *host {
	h := &host{
		Provider: p, id: row.ID, pool: row.Pool, name: row.Name, dir: hostapi.Dir(row.Dir),
		kick: make(chan struct{}, 1), tending: make(chan struct{}), changing: semaphore.NewWeighted(1), contact: newContact(),
	}
	h.life, h.end = context.WithCancel(p.life)
	h.startTending = sync.OnceFunc(func() { close(h.tending) })
	return h
}

// live lasts until the host is forgotten, or the provider is closed.
func (h *host) live() {
	select {
	case <-h.tending:
		h.tend()
	case <-h.life.Done():
	}
	h.hangUp()
}

func (h *host) hangUp() {
	h.mu.Lock()
	keeper := h.keeper
	h.mu.Unlock()
	if keeper != nil {
		_ = keeper.Close() // it cannot fail
	}
}

// folder is where a host's files go, before its login has said what "~" is. Each host has its own, since they may share a home.
func (h *host) folder(workdir string) string {
	name := h.pool + "-" + h.Store.Installation()[:8]
	if workdir == "" {
		return path.Join("~/.aloft/pools", name, h.id[:8])
	}
	return path.Join(workdir, "aloft-"+name, h.id[:8])
}

func expand(dir string, client *relay.Client) string {
	if dir == "~" || strings.HasPrefix(dir, "~/") {
		return path.Join(client.Info().Home, dir[1:])
	}
	return dir
}

func (h *host) link(ctx context.Context) (*link.Keeper, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil || h.wiped {
		return nil, fmt.Errorf("%s is being removed from its pool", h.name)
	}
	if h.keeper != nil {
		return h.keeper, nil
	}
	access, err := h.Store.HostAccess(ctx, h.id)
	if err != nil {
		return nil, err
	}
	h.keeper = link.NewKeeper(link.Options{
		Site: path.Join(task.SSH, h.pool, h.name), Config: filepath.Join(h.UserHome, ".ssh", "config"), Target: h.target,
		HostKeys: h.Store, AgentDir: cmp.Or(string(h.dir), h.folder(access.Workdir)), Agent: h.Agent, LongestPause: longestPause,
	})
	return h.keeper, nil
}

func (h *host) target() (link.Target, error) {
	access, err := h.Store.HostAccess(h.life, h.id)
	if err != nil {
		return link.Target{}, err
	}
	key, err := h.catalog.Key(h.life, access.IdentityFile)
	return link.Target{
		Host: access.Address, Port: access.Port, User: access.User,
		IdentityFile: access.IdentityFile, Key: key, Password: access.Password, System: access.SystemSSH,
	}, err
}

// connect returns the host's relay, and logs in if that takes no answer.
func (h *host) connect(ctx context.Context) (*relay.Client, error) {
	keeper, err := h.link(ctx)
	if err != nil {
		return nil, err
	}
	client, err := keeper.Get(link.WithTerminal(ctx, nil))
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.unaided = !keeper.Asked()
	}
	return client, err
}

// login is like connect, but puts the host's questions to the context's user. Hosts
// take turns at that before they dial, since sshd would not wait for the others.
func (h *host) login(ctx context.Context) (*relay.Client, error) {
	client, err := h.connect(ctx)
	if domain.KindOf(err) != domain.ErrNeedsLogin || !link.HasTerminal(ctx) {
		return client, err
	}
	asking, _ := h.asking.LoadOrStore(h.pool, semaphore.NewWeighted(1))
	if err := asking.(*semaphore.Weighted).Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer asking.(*semaphore.Weighted).Release(1)
	keeper, err := h.link(ctx)
	if err != nil {
		return nil, err
	}
	return keeper.Get(ctx)
}

// call has a host do something. It fails as soon as the host is out of contact.
func (h *host) call(ctx context.Context, call hostapi.Call) error {
	return h.whileAnswering(ctx, func(ctx context.Context, client *relay.Client) error {
		_, err := h.run(ctx, client, call)
		return err
	})
}

// hostFault is a call that a host took and could not carry out, as on a full disk.
type hostFault struct{ error }

// errAgentGone says that someone has deleted the agent's file. The next login brings it back.
var errAgentGone = errors.New("the agent's file was deleted there")

func (h *host) run(ctx context.Context, client *relay.Client, call hostapi.Call) (reply hostapi.Reply, err error) {
	defer func(start time.Time) { metrics.Called("ssh", call.Name(), start, metrics.OutcomeOf(err)) }(time.Now())
	if call.Start == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	call.Dir = h.directory()
	input, err := json.Marshal(call)
	if err != nil {
		return reply, err
	}
	result, err := client.Run(ctx, relay.Command{Argv: []string{client.Info().Agent, hostapi.CallArg}, Stdin: input})
	switch {
	case domain.KindOf(err) == domain.ErrNotFound:
		return reply, errAgentGone
	case domain.KindOf(err) != "":
		return reply, hostFault{errors.New(err.Error())}
	case err != nil:
		return reply, err
	case result.ExitCode != 0:
		return reply, hostFault{fmt.Errorf("the agent exited with %d: %.2000s", result.ExitCode, bytes.TrimSpace(result.Stderr))}
	}
	if err := json.Unmarshal(result.Stdout, &reply); err != nil {
		return reply, hostFault{fmt.Errorf("the agent's reply cannot be read: %w", err)}
	}
	if reply.Error != nil {
		return reply, reply.Error
	}
	return reply, nil
}

func (h *host) directory() hostapi.Dir {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.dir
}

// lasting is the folder of the host's checkpoints.
func (h *host) lasting(options domain.PoolOptions, client *relay.Client) string {
	return cmp.Or(expand(options.CheckpointDir, client), h.directory().Checkpoints())
}

func clusterOf(s domain.Seat) hostapi.Cluster {
	return hostapi.Cluster{Name: s.ClusterName, ID: s.ClusterID}
}

func nodeOf(s domain.Seat) hostapi.Node {
	return hostapi.Node{Cluster: clusterOf(s), Allocation: s.AllocationID}
}
