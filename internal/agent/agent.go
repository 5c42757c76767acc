// Package agent is the daemon that runs on every node of a cluster, once per
// allocation. This package wires the parts together; agentapi has the protocol.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/agent/head"
	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/journal"
	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agent/meter"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agent/ranks"
	"github.com/aloft-run/aloft/internal/agent/sessions"
	"github.com/aloft-run/aloft/internal/agent/sshd"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// supersededLinger is how long a superseded worker stays, so that a head that still lives can collect its output.
const supersededLinger = 2 * time.Second

// ErrTerminated says that the cluster ended after a SIGTERM, and so not by its own choice.
var ErrTerminated = errors.New("the cluster was ended by SIGTERM")

type agent struct {
	config   agentapi.Config
	home     home.Home
	journal  *journal.Journal
	ranks    *ranks.Runner
	sessions *sessions.Host
	meter    *meter.Meter
	head     *head.Head // nil on a worker

	// shutdown begins the agent's end, and ending is closed when only this node is left to clear.
	shutdown func(how domain.Release, reason string)
	ending   <-chan struct{}
	// ended is done once no task is left and all has been journalled.
	ended context.Context
}

// Serve runs an agent until it is shut down, autostop releases its cluster, or
// ctx ends, which counts as a shutdown. A twin gets statedir.ErrClaimed. After a
// SIGTERM the head ends the cluster once its jobs have exited, and returns [ErrTerminated].
// If steps is not nil, it passes warnings to what tasks have started through the scheduler.
//
// It catches SIGTERM, SIGHUP and SIGINT, and starts the running program again
// for each script: main must call [proc.Shim] when its argument is [proc.ShimArg].
func Serve(ctx context.Context, config agentapi.Config, steps func(agentapi.Signal)) error {
	// Caught, not ignored: tasks would inherit an ignored signal. SIGTERM has a
	// channel of its own, so that the others cannot crowd it out.
	terminations, others := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(terminations, syscall.SIGTERM)
	signal.Notify(others, syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE)
	defer signal.Stop(terminations)
	defer signal.Stop(others)
	witness := newWitness()
	defer witness.stop()

	keys, err := agentapi.DeriveKeys(config.Seed)
	if err != nil {
		return err
	}
	if err := checkConfig(config); err != nil {
		return err
	}
	release, err := statedir.Claim(config.StateDir)
	if err != nil {
		return fmt.Errorf("%s: %w", config.StateDir, err)
	}
	defer release()
	ended, markEnded := context.WithCancel(context.Background())
	defer markEnded()
	a, err := newAgent(ended, config, witness, steps)
	if err != nil {
		return err
	}
	server, err := a.listen(keys)
	if err != nil {
		return errors.Join(err, a.journal.Close())
	}

	a.live(ctx, terminations, witness)

	var ends sync.WaitGroup
	ends.Go(a.ranks.Close)
	ends.Go(a.sessions.Close)
	ends.Wait()
	a.ranks.CloseBuckets()
	if a.head != nil {
		a.head.Tidy()
	}
	if err = a.journal.Close(); err == nil && a.head != nil && a.head.Terminated() {
		err = ErrTerminated
	}
	markEnded()
	server.Drain()
	release() // before the connections drop, which is how callers learn that we have gone
	server.Close()
	return err
}

func checkConfig(c agentapi.Config) error {
	switch {
	case !filepath.IsAbs(c.StateDir) || !filepath.IsAbs(c.Home) || c.LoginHome != "" && !filepath.IsAbs(c.LoginHome):
		return errors.New("state_dir, home and any login_home must be absolute paths")
	case c.Lasting != "" && !filepath.IsAbs(c.Lasting):
		return errors.New("lasting must be an absolute path, or empty")
	case c.Listen == "":
		return errors.New(`listen is empty; give an address such as "127.0.0.1:0"`)
	case c.Rank < 0:
		return errors.New("rank must be 0 or more")
	}
	return nil
}

func newAgent(ended context.Context, config agentapi.Config, w *witness, steps func(agentapi.Signal)) (*agent, error) {
	a := &agent{config: config, ended: ended, home: home.Home{Dir: filepath.Clean(config.Home)}}
	if config.LoginHome != "" {
		a.home.Login = filepath.Clean(config.LoginHome)
	}
	launcher, err := proc.NewLauncher(config.StateDir)
	if err != nil {
		return nil, err
	}
	if a.journal, err = journal.Create(config.StateDir); err != nil {
		return nil, err
	}
	a.ranks = ranks.New(config, a.home, launcher, w.signalled)
	a.sessions = sessions.New(a.home, launcher)
	a.meter = meter.New(config.MemoryEvents)
	if config.Rank == 0 {
		a.head = head.New(config, a.journal, a.ranks, a.sessions, steps)
		a.shutdown, a.ending = a.head.Shutdown, a.head.Done()
		go a.head.Sample(a.meter)
		return a, nil
	}
	ending, end := context.WithCancel(ended)
	a.ending = ending.Done()
	a.shutdown = func(_ domain.Release, reason string) {
		slog.Info("ending this node", "reason", reason)
		end()
	}
	go func() {
		select {
		case <-a.ranks.Superseded():
			time.Sleep(supersededLinger)
			a.shutdown("", lasting.ErrSuperseded.Error())
		case <-a.ending:
		}
	}()
	return a, nil
}

// listen opens the port and publishes its address.
func (a *agent) listen(keys agentapi.Keys) (*sshd.Server, error) {
	listener, err := net.Listen("tcp", a.config.Listen)
	if err != nil {
		return nil, err
	}
	contact := statedir.Contact{Addr: listener.Addr().String(), PID: os.Getpid(), Version: agentapi.Version}
	if err := statedir.WriteContact(a.config.StateDir, contact); err != nil {
		listener.Close()
		return nil, err
	}
	slog.Info("listening", "addr", contact.Addr, "cluster", a.config.ClusterName, "rank", a.config.Rank)
	return sshd.Serve(listener, keys, a.routes(), a.sessions.Serve)
}

// live passes SIGTERM on and journals it, until the agent is to end.
func (a *agent) live(ctx context.Context, terminations <-chan os.Signal, w *witness) {
	defer context.AfterFunc(ctx, func() { a.shutdown("", "the agent was told to stop") })()
	record := sync.OnceFunc(func() { a.journal.Record(agentapi.Event{Kind: agentapi.EventSignal, Reason: "SIGTERM"}) })
	for {
		select {
		case <-terminations:
			a.ranks.Terminate()
			record()
		case <-a.ending:
			if w.signalled() {
				record()
			}
			return
		}
	}
}
