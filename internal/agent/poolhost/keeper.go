package poolhost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// stopSignal tells a keeper to end its node. SIGTERM does not: it comes to all
	// processes when the host shuts down, and the agent then has work to do.
	stopSignal = syscall.SIGUSR1
	// runtimeWait is how long a container runtime gets to pass its agent's exit code on.
	runtimeWait = 2 * time.Second
)

var (
	errLease = errors.New(whyLease)
	errTold  = errors.New(whyStopped)
)

// keeper is the process above a node's agent.
type keeper struct {
	briefing
	host   host
	node   node
	record record
	lock   *os.File
}

// Keep runs a node from its start to its end.
func Keep() error {
	ctx, end := context.WithCancelCause(context.Background())
	defer end(nil)
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, stopSignal)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE)

	var k keeper
	if err := json.NewDecoder(io.LimitReader(os.Stdin, maxCall)).Decode(&k.briefing); err != nil {
		return fmt.Errorf("read the briefing from the call, which alone starts a keeper: %w", err)
	}
	k.host = host{k.Dir}
	k.node = k.host.node(k.Start.Node)
	ours, err := k.claim()
	refusal, refused := errors.AsType[*domain.Error](err)
	if err != nil && !refused {
		refusal = domain.Errorf(domain.ErrUnavailable, "cannot make the node's folder: %v", err)
	}
	_ = json.NewEncoder(os.Stdout).Encode(claimed{refusal}) // the call may have been killed
	if !ours {
		return nil
	}
	defer k.lock.Close()
	if err := unix.Dup2(unix.Stderr, unix.Stdout); err != nil {
		return err
	}

	var expired <-chan struct{}
	if k.Start.Lease > 0 {
		expired = k.node.watchLease(k.Asked + k.Start.Lease)
	}
	go func() {
		select {
		case <-stops:
			end(errTold)
		case <-expired:
			end(errLease)
		}
	}()
	k.record.Ended, err = k.run(ctx)
	if err := k.node.release(k.record); err != nil {
		slog.Warn("cannot clean up after the node", "error", err)
	} else {
		k.record.Engine, k.record.Cgroups = "", nil
	}
	if ctx.Err() != nil {
		k.record.Ended = context.Cause(ctx).Error()
	} else if err != nil {
		k.record.Ended = whyFailed
		k.record.Failure = domain.Errorf(cmp.Or(domain.KindOf(err), domain.ErrInternal), "%v", err)
	}
	return k.node.write(k.record)
}

// claim makes this process the node's one keeper, unless it has had one, with its log for standard error.
func (k *keeper) claim() (ours bool, err error) {
	unlock, err := k.host.lock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, domain.Errorf(domain.ErrUnavailable, "the host's folder %s is gone; run `aloft ssh up`", k.Dir)
	} else if err != nil {
		return false, err
	}
	defer unlock()
	if k.host.banned(k.node) {
		return false, errStopped
	}
	if _, err := k.node.read(); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	k.record = record{PID: os.Getpid(), Lease: k.Start.Lease, Scope: k.Scope}
	if k.record.Boot, err = bootID(); err != nil {
		return false, err
	}
	if err := os.MkdirAll(string(k.node), 0o700); err != nil {
		return false, err
	}
	if k.lock, err = lockFile(k.node.lockPath()); err != nil {
		return false, err
	}
	log, err := os.OpenFile(k.node.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return false, err
	}
	defer log.Close()
	if err = unix.Dup2(int(log.Fd()), unix.Stderr); err == nil && k.Start.Lease > 0 {
		err = k.node.setDeadline(k.Asked + k.Start.Lease)
	}
	if err == nil {
		err = k.node.write(k.record)
	}
	return err == nil, err
}

// run returns when the node's processes are gone: with the reason, or with an error if it never came up.
func (k *keeper) run(ctx context.Context) (why string, err error) {
	argv, o, b, err := k.prepare(ctx)
	if err != nil {
		return "", err
	}
	a, err := launch(k.node, k.lock, argv, o)
	if err != nil {
		return "", err
	}
	defer func() {
		if k.record.Port == 0 {
			a.Signal(syscall.SIGTERM) // a runtime then deletes what it has half unpacked
		}
		// An engine's tasks die with the agent, and it needs the time to tidy up.
		if inEngine(k.Start) || !errors.Is(context.Cause(ctx), errLease) {
			a.dismiss()
		}
		a.kill()
	}()

	contact, err := k.awaitContact(ctx, a)
	if err != nil {
		return "", err
	}
	if err := b.impose(ctx, contact.PID); err != nil {
		slog.Warn("the node's limits may not be enforced", "error", err)
	}
	if err := k.node.write(k.record); err != nil {
		return "", err
	}
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-k.outlived():
		return whyLost, nil
	case <-a.exited:
	}
	switch a.Wait().Code {
	case 0:
		return whyDone, nil
	case exitTerminated:
		return whySignal, nil
	}
	if k.Start.Lease > 0 && uptime() >= k.node.deadline() { // the agent has seen it first
		return whyLease, nil
	}
	return whyLost, nil
}

// outlived is closed if a container's agent has gone, and the runtime has not exited with it.
func (k *keeper) outlived() <-chan struct{} {
	if k.Start.Image == "" {
		return nil
	}
	gone := make(chan struct{})
	go func() {
		for range time.Tick(time.Second) {
			if alive, err := statedir.Alive(string(k.node)); !alive && err == nil {
				break
			}
		}
		time.Sleep(runtimeWait)
		close(gone)
	}()
	return gone
}

// prepare returns the command that runs the agent, its orders, and its bounds. It records what it makes before it does.
func (k *keeper) prepare(ctx context.Context) (argv []string, o orders, b bounds, err error) {
	s := k.Start
	o.Env = gpuVariables(s)
	if s.Lease > 0 {
		o.Deadline = k.Asked + s.Lease
	}
	if o.Config, err = k.furnish(); err != nil {
		return nil, o, b, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, o, b, err
	}
	argv = []string{self, AgentArg}
	if s.Image != "" {
		c, err := newContainer(s, k.node.name(), self, k.Dir.Cluster(s.Node.Cluster), o.Config.Lasting, o.Config.LoginHome)
		if err != nil {
			return nil, o, b, err
		}
		maps.Copy(o.Env, loginVariables())
		if inEngine(s) {
			if argv, o.OwnCgroup, err = c.engineCommand(ctx); err != nil {
				return nil, o, b, err
			}
			k.record.Engine = c.program
			return argv, o, b, k.node.write(k.record)
		}
		argv = c.apptainerCommand()
	}

	plan := cgroup.Own().Plan(k.node.name())
	if k.record.Cgroups = plan.Dirs(); len(plan) > 0 {
		if err := k.node.write(k.record); err != nil {
			return nil, o, b, err
		}
	}
	b = bounds{limits: limitsOf(s), scope: k.Scope}
	if b.groups, err = plan.Make(b.limits); err != nil {
		slog.Warn("the node's limits may not be enforced", "error", err)
	}
	o.Config.MemoryEvents = b.memoryEvents()
	return argv, o, b, nil
}

// furnish makes the node's folders, and completes its agent's configuration.
func (k *keeper) furnish() (agentapi.Config, error) {
	c := k.Start.Agent
	c.StateDir, c.Home, c.Listen = string(k.node), k.Dir.Home(k.Start.Node.Cluster), cmp.Or(c.Listen, ":0")
	c.LoginHome, _ = os.UserHomeDir() // without one there is nothing to link
	if c.Lasting != "" {
		if err := cmp.Or(os.MkdirAll(c.Lasting, 0o700), unix.Access(c.Lasting, unix.W_OK)); err != nil {
			return c, domain.Errorf(domain.ErrInvalid, "cannot keep checkpoints in %s: %v; "+
				"set the pool's checkpoint_dir to a folder that the login's user can write on every host", c.Lasting, err)
		}
	}
	c.SpareAgent = true
	return c, os.MkdirAll(c.Home, 0o700)
}

// awaitContact waits until the agent listens, and notes the port. Unpacking an image may take any time.
func (k *keeper) awaitContact(ctx context.Context, a *running) (statedir.Contact, error) {
	for began := time.Now(); ; {
		if contact, err := statedir.ReadContact(string(k.node)); err == nil {
			_, port, _ := net.SplitHostPort(contact.Addr)
			k.record.Port, err = strconv.Atoi(port)
			return contact, err
		}
		select {
		case <-ctx.Done():
			return statedir.Contact{}, ctx.Err()
		case <-a.exited:
			said, _ := os.ReadFile(k.node.logPath())
			words := cmp.Or(lastWords(string(said)), "it said nothing; is the disk full?")
			if s := k.Start; s.Image != "" {
				return statedir.Contact{}, domain.Errorf(domain.ErrInvalid, "%s could not run the image %s: %s", s.Runtime, s.Image, words)
			}
			return statedir.Contact{}, fmt.Errorf("the agent did not start: %s", words)
		case <-time.After(pause(began)):
		}
	}
}
