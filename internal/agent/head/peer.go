package head

import (
	"context"
	"net"
	"time"

	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	dialTimeout = 10 * time.Second
	// At the cluster's end a peer gets shutdownWait to exit, and is dialled again only during the first shutdownRetry of it.
	shutdownWait  = proc.Grace + 7*time.Second
	shutdownRetry = 2 * time.Second
)

// peer is a [Runner] and a [Lobby] on another node. It dials when it has no living connection.
type peer struct {
	addr string
	seed []byte
	// slot holds the client, or nil. Whoever has taken it out may dial; unlike a mutex, waiting for it can be given up.
	slot chan *agentapi.Client
}

func newPeer(addr string, seed []byte) *peer {
	p := &peer{addr: addr, seed: seed, slot: make(chan *agentapi.Client, 1)}
	p.slot <- nil
	return p
}

func (p *peer) connect(ctx context.Context) (c *agentapi.Client, err error) {
	select {
	case c = <-p.slot:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { p.slot <- c }()
	if c != nil {
		select {
		case <-c.Done():
		default:
			return c, nil
		}
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", p.addr)
	if err != nil {
		return nil, err
	}
	return agentapi.Connect(ctx, conn, p.seed)
}

func (p *peer) StartRank(ctx context.Context, spec agentapi.RankSpec) (int, error) {
	c, err := p.connect(ctx)
	if err != nil {
		return 0, err
	}
	return c.StartRank(ctx, spec)
}

func (p *peer) PullRank(ctx context.Context, pull agentapi.RankPull, buf []byte) (agentapi.RankOutput, error) {
	c, err := p.connect(ctx)
	if err != nil {
		return agentapi.RankOutput{}, err
	}
	return c.PullRank(ctx, pull, buf)
}

func (p *peer) StopRank(ctx context.Context, id agentapi.RankID) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	return c.StopRank(ctx, id)
}

func (p *peer) WarnRank(ctx context.Context, warning agentapi.RankWarning) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	return c.WarnRank(ctx, warning)
}

func (p *peer) AwaitFate(ctx context.Context) (domain.EndCause, error) {
	c, err := p.connect(ctx)
	if err != nil {
		return "", err
	}
	return c.AwaitFate(ctx)
}

func (p *peer) WatchVisits(ctx context.Context, watch agentapi.VisitWatch) (agentapi.Visits, error) {
	c, err := p.connect(ctx)
	if err != nil {
		return agentapi.Visits{}, err
	}
	return c.WatchVisits(ctx, watch)
}

// shutdown ends the peer's agent, or gives up after a bounded time.
func (p *peer) shutdown(reason string) error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownWait)
	defer cancel()
	retrying, stop := context.WithTimeout(ctx, shutdownRetry)
	defer stop()
	return retry(retrying, func() error {
		c, err := p.connect(ctx)
		if err != nil {
			return err
		}
		defer c.Close()
		return c.Shutdown(ctx, "", reason)
	})
}

// retry calls f until it succeeds, fails for good, or ctx ends.
func retry(ctx context.Context, f func() error) error {
	const firstPause, longestPause = 10 * time.Millisecond, time.Second
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := f()
		if err == nil || domain.KindOf(err) != "" {
			return err
		}
		if !waits.Sleep(ctx, pause) {
			return err
		}
	}
}
