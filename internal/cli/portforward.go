package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	// maxForwards is the most ports that one command forwards. Each takes a descriptor.
	maxForwards    = 1024
	reconnectPause = time.Second
	acceptPause    = 50 * time.Millisecond
)

// forward is a port on this machine, or 0 for any free one, and the node's port that it leads to.
type forward struct{ local, remote int }

func (a *app) portForwardCommand() *cobra.Command {
	var worker *int
	cmd := &cobra.Command{
		Use:   "port-forward CLUSTER [[LOCAL:]PORT...]",
		Short: "Reach a cluster's ports from this machine",
		Long: `Listen on 127.0.0.1 and carry each connection to a port of the cluster's head node, until Ctrl-C.
PORT may be a range such as 8000-8005. LOCAL is the same unless given; 0 picks a free one.
With no ports, those in the task's resources.ports are forwarded.`,
		Example:           "  aloft port-forward dev 8888\n  aloft port-forward dev 9000:8080 6006-6009\n  aloft port-forward dev-worker1 0:8265",
		Args:              needs("CLUSTER", "..."),
		ValidArgsFunction: firstArg(a.completeClusters, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			forwards, err := parseForwards(args[1:])
			if err != nil {
				return usageError{err}
			}
			node, err := a.findNode(cmd.Context(), args[0], worker)
			if err != nil {
				return err
			}
			return a.portForward(cmd.Context(), node, forwards)
		},
	}
	workerFlag(cmd, &worker)
	return cmd
}

func parseForwards(specs []string) (forwards []forward, err error) {
	for _, spec := range specs {
		left, right, mapped := strings.Cut(spec, ":")
		if !mapped {
			right = left
		}
		local, localOK := parsePortRange(left)
		remote, remoteOK := parsePortRange(right)
		anyPort := mapped && (left == "" || left == "0")
		switch span := remote.To - remote.From; {
		case !remoteOK || !localOK && !anyPort:
			return nil, fmt.Errorf("%q is not [LOCAL:]PORT; write ports from 1 to 65535, as in 8888, 9000:8888 or 8000-8005", spec)
		case local.To != local.From && local.To-local.From != span || local.From+span > 65535:
			return nil, fmt.Errorf("the local ports of %q do not match the node's %d; give a first port with room after it, or as many", spec, span+1)
		case len(forwards)+span >= maxForwards:
			return nil, fmt.Errorf("that is over %d ports; name those that you need", maxForwards)
		}
		for i := range remote.To - remote.From + 1 {
			f := forward{remote: remote.From + i}
			if !anyPort {
				f.local = local.From + i
			}
			forwards = append(forwards, f)
		}
	}
	return forwards, nil
}

func parsePortRange(text string) (task.PortRange, bool) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	from, fromErr := strconv.ParseUint(first, 10, 16)
	to, toErr := strconv.ParseUint(last, 10, 16)
	if fromErr != nil || toErr != nil || from == 0 || to < from {
		return task.PortRange{}, false
	}
	return task.PortRange{From: int(from), To: int(to)}, true
}

// arrival is a connection that waits to be carried to a port of the node.
type arrival struct {
	conn *net.TCPConn
	port int
}

func (a *app) portForward(ctx context.Context, node sshNode, forwards []forward) (err error) {
	if len(forwards) == 0 {
		var specs []string
		for _, r := range node.Ports {
			specs = append(specs, fmt.Sprintf("%d-%d", r.From, r.To))
		}
		if forwards, err = parseForwards(specs); err != nil {
			return err
		} else if len(forwards) == 0 {
			return usagef("the task of cluster %s has no resources.ports; name a port, as in `aloft port-forward %[1]s 8888`", node.ClusterName)
		}
	}
	conn, err := a.dialNode(ctx, node)
	if err != nil {
		return err
	}
	defer conn.Close()
	if forwards, err = a.withoutLoops(node, forwards); err != nil || len(forwards) == 0 {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrivals := make(chan arrival)
	var lines []string
	for _, f := range forwards {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: f.local})
		if err != nil {
			return fmt.Errorf("cannot forward port %d: %w; choose another local port, or 0:%[1]d for any free one", f.remote, err)
		}
		defer listener.Close()
		go acceptInto(ctx, arrivals, listener, f.remote)
		lines = append(lines, fmt.Sprintf("%s -> %s:%d", listener.Addr(), hostName(node.ClusterName, node.worker), f.remote))
	}
	if err := a.print("%s", strings.Join(lines, "\n")); err != nil {
		return err
	}
	a.detached = "Stopped forwarding."
	for {
		lost := a.carry(ctx, conn, arrivals)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if conn, err = a.reconnect(ctx, node, lost); err != nil {
			return err
		}
	}
}

// withoutLoops deals with a node that is this very machine, where a port that we listen on would lead back to us.
func (a *app) withoutLoops(node sshNode, forwards []forward) (kept []forward, err error) {
	if a.client.Configured() != "" || node.worker >= len(node.NodeIPs) {
		return forwards, nil
	}
	if ip, err := netip.ParseAddr(node.NodeIPs[node.worker]); err != nil || !ip.IsLoopback() {
		return forwards, nil
	}
	for _, f := range forwards {
		switch {
		case f.local == f.remote:
			a.say("The node is this machine, so its port %d is at 127.0.0.1:%[1]d already.", f.remote)
		case slices.ContainsFunc(forwards, func(other forward) bool { return other.remote == f.local }):
			return nil, fmt.Errorf("the node is this machine, so port %d cannot be both a local port and the node's; choose another local port", f.local)
		default:
			kept = append(kept, f)
		}
	}
	return kept, nil
}

func acceptInto(ctx context.Context, arrivals chan<- arrival, listener *net.TCPListener, port int) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptPause) // out of descriptors, most likely
			continue
		}
		select {
		case arrivals <- arrival{conn, port}:
		case <-ctx.Done():
			conn.Close()
		}
	}
}

// carry serves arrivals until conn or the context ends, closes conn, and returns why.
func (a *app) carry(ctx context.Context, conn sshConn, arrivals <-chan arrival) error {
	defer conn.Close()
	ended := make(chan error, 1)
	go func() { ended <- conn.Wait() }()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-ended:
			return conn.explain(err)
		case next := <-arrivals:
			go a.carryOne(conn, next)
		}
	}
}

func (a *app) carryOne(conn sshConn, near arrival) {
	defer near.conn.Close()
	far, err := conn.Dial("tcp", net.JoinHostPort("localhost", strconv.Itoa(near.port)))
	if err != nil {
		a.warn("cannot reach port %d on the node: %v", near.port, conn.explain(err))
		return
	}
	defer far.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(far, near.conn); err != nil {
			far.Close()
		}
		_ = far.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if _, err := io.Copy(near.conn, far); err == nil && conn.tunnel.Err() == nil && near.conn.CloseWrite() == nil {
		<-sent
	}
}

// reconnect tries for as long as the cluster is up. Meanwhile new connections wait.
func (a *app) reconnect(ctx context.Context, node sshNode, lost error) (sshConn, error) {
	for said := ""; ; {
		if reason := printable(lost.Error()); reason != said {
			said = reason
			a.warn("%s", reason)
		}
		now, err := a.client.SSHAccess(ctx, node.ClusterName)
		if err != nil {
			return sshConn{}, err
		}
		if now.ClusterHash != node.ClusterHash || now.Status != domain.ClusterUp {
			return sshConn{}, fmt.Errorf("cluster %s is no longer up; `aloft events %[1]s` says why", node.ClusterName)
		}
		var conn sshConn
		if conn, lost = a.dialNode(ctx, node); lost == nil {
			a.say("Forwarding again.")
			return conn, nil
		}
		select {
		case <-ctx.Done():
			return sshConn{}, ctx.Err()
		case <-time.After(reconnectPause):
		}
	}
}
