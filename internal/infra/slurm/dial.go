package slurm

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

const (
	// tcpPatience bounds a dial while we do not know whether the site drops such packets. It allows for one lost SYN.
	tcpPatience = 1500 * time.Millisecond
	dialTimeout = 20 * time.Second
	// After a step that failed, the pause before the next doubles from the first to the longest.
	firstStepPause, longestStepPause = time.Second, 2 * time.Minute
	// maxPipeNoise is how much a wrapper or a prolog may print before the pipe is ready.
	maxPipeNoise = 1 << 20
)

// Dial implements [infra.Site].
func (s *site) Dial(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error) {
	if rank < 0 || rank >= len(a.Nodes) {
		return nil, domain.Errorf(domain.ErrInvalid, "cluster %q has %s, and no node %d", a.ClusterName, count(len(a.Nodes), "node"), rank)
	}
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	w, err := c.watch(ctx, a)
	if err != nil {
		return nil, err
	}
	conn, err := c.dial(ctx, a, w, a.Nodes[rank])
	s.update(w, func(st *state) {
		if err == nil {
			st.unreachable, st.srunAfter = time.Time{}, time.Time{}
		} else if st.unreachable.IsZero() && !errors.Is(ctx.Err(), context.Canceled) {
			st.unreachable = time.Now()
		}
	})
	return conn, err
}

func (c *session) dial(ctx context.Context, a domain.Allocation, w *watch, node domain.Node) (net.Conn, error) {
	chosen := c.settings("").NodeAccess
	c.mu.Lock()
	known := cmp.Or(chosen, c.access[a.Placement.Zone])
	c.mu.Unlock()
	remember := func(way config.NodeAccess) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.access[a.Placement.Zone] = way
	}

	var direct error
	if known != config.AccessSrun {
		patience := tcpPatience
		if chosen == config.AccessTCP {
			patience = dialTimeout
		}
		bounded, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		conn, err := c.relay.Dial(bounded, node.Addr)
		if err == nil {
			remember(config.AccessTCP)
			return conn, nil
		}
		if direct = fmt.Errorf("connect to %s from the login node: %w", node.Name, err); chosen == config.AccessTCP {
			return nil, direct
		}
		// Where TCP has worked, the agent has most likely ended. Its record should come before a step is spent.
		if doubt := c.stateOf(w).unreachable; known == config.AccessTCP && (doubt.IsZero() || time.Since(doubt) < firstStepPause) && bounded.Err() == nil {
			return nil, direct
		}
	}

	if err := c.readRecords(ctx, w); err != nil {
		return nil, err
	}
	st := c.stateOf(w)
	if !st.over.IsZero() {
		return nil, fmt.Errorf("job %s is over", a.Handle)
	} else if time.Now().Before(st.srunAfter) {
		return nil, cmp.Or(direct, fmt.Errorf("srun did not reach %s just now", node.Name))
	}
	conn, err := c.pipe(ctx, a, node)
	if err != nil {
		pause := firstStepPause
		if !st.unreachable.IsZero() {
			pause = min(max(pause, time.Since(st.unreachable)), longestStepPause)
		}
		c.update(w, func(st *state) { st.srunAfter = time.Now().Add(pause) })
		return nil, errors.Join(direct, fmt.Errorf("reach %s through srun: %w", node.Name, err))
	}
	if known == "" || known == config.AccessTCP {
		remember(config.AccessSrun)
	}
	return conn, nil
}

// pipe reaches a node's agent through a step of its job.
func (c *session) pipe(ctx context.Context, a domain.Allocation, node domain.Node) (net.Conn, error) {
	_, port, err := net.SplitHostPort(node.Addr)
	if err != nil {
		return nil, err
	}
	b, err := c.base(ctx, a.ClusterID)
	if err != nil {
		return nil, err
	}
	agent, err := c.relay.InstallAgent(ctx, b.agents())
	if err != nil {
		return nil, err
	}
	cmd, err := c.prepare(ctx, []string{
		"srun", "--jobid=" + a.Handle, "--overlap", "--unbuffered", "--quiet", "--nodes=1", "--ntasks=1", "--nodelist=" + node.Name,
		"--job-name=aloft-pipe", "--cpu-bind=none", "--mpi=none", "--chdir=/", agent, jobdir.PipeArg,
	})
	if err != nil {
		return nil, err
	}
	cmd.Stdin = []byte(port + "\n")
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	start := time.Now()
	conn, err := c.relay.Stream(ctx, cmd)
	metrics.Called("slurm", "srun", start, metrics.OutcomeOf(err))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	rest, err := skipNoise(conn)
	if !stop() {
		return nil, ctx.Err()
	} else if err != nil {
		conn.Close()
		return nil, err
	}
	return pipeConn{conn, rest}, nil
}

// skipNoise returns what follows [jobdir.PipeReady].
func skipNoise(stream io.Reader) (io.Reader, error) {
	bounded := &io.LimitedReader{R: stream, N: maxPipeNoise}
	for lines := bufio.NewReader(bounded); ; {
		line, err := lines.ReadString('\n')
		if strings.HasSuffix(line, jobdir.PipeReady) {
			return io.MultiReader(io.LimitReader(lines, int64(lines.Buffered())), stream), nil
		} else if err != nil {
			return nil, err
		}
	}
}

type pipeConn struct {
	net.Conn
	rest io.Reader
}

func (p pipeConn) Read(b []byte) (int, error) { return p.rest.Read(b) }
