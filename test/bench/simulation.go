package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/agent/journal"
	"github.com/aloft-run/aloft/internal/agent/sshd"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

// The simulation runs the real server with this program in place of its agent. Started so,
// it hands its node to one of a few hosts, which keep thousands each. A simulated node
// has a real port, SSH session, journal and log, but runs nothing and never ends.

const (
	hostRole = "host-simulated-nodes"
	// nodesPerHost keeps a host, at four descriptors a node, within a usual hard limit.
	nodesPerHost = 2000
)

// playRole plays the part that the arguments ask for, if they ask for one, and exits.
func playRole(args []string) {
	var err error
	switch {
	case len(args) == 1 && args[0] == "serve":
		err = handOver()
	case len(args) == 2 && args[0] == hostRole:
		err = host(args[1])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// startSimulation starts the hosts for so many nodes, and a server that uses them. The world's end kills them all.
func startSimulation(w *harness.World, nodes int) {
	self, err := os.Executable()
	require.NoError(w.T, err)
	server := w.Path("bin", "aloftd")
	w.Spawn(w.Command("cp", filepath.Join(harness.BinDir(w.T), "aloftd"), server)).Exits(0)
	require.NoError(w.T, os.Symlink(self, w.Path("bin", "aloft-agent")))
	for i := range nodes/nodesPerHost + 1 {
		w.Spawn(w.Command(self, hostRole, w.Path("tmp", fmt.Sprint("host", i)))).Expect("listening")
	}
	w.Spawn(w.Command(server))
	w.Until("the server to hold its home", w.ServerRunning)
	w.StartServer() // waits until it answers
}

// handOver passes a node's config to a host, and returns once that serves it.
func handOver() error {
	hosts, err := filepath.Glob(filepath.Join(os.TempDir(), "host*"))
	if err != nil {
		return err
	}
	conn, err := net.Dial("unix", hosts[os.Getpid()%len(hosts)])
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = io.Copy(conn, os.Stdin); err == nil {
		_, err = io.Copy(os.Stderr, conn)
	}
	return err
}

func host(socket string) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			var config agentapi.Config
			err := json.NewDecoder(conn).Decode(&config)
			if err == nil {
				err = simulateNode(config)
			}
			if err != nil {
				fmt.Fprintln(conn, err)
			}
		}()
	}
}

// claims keeps the nodes' locks from the garbage collector.
var claims sync.Map

func simulateNode(config agentapi.Config) error {
	keys, err := agentapi.DeriveKeys(config.Seed)
	if err != nil {
		return err
	}
	release, err := statedir.Claim(config.StateDir)
	if err != nil {
		return err
	}
	claims.Store(config.StateDir, release)
	events, err := journal.Create(config.StateDir)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return err
	}
	noUsers := func(ssh.Conn, <-chan ssh.NewChannel, <-chan *ssh.Request) {}
	if _, err := sshd.Serve(listener, keys, simulatedRoutes(config.StateDir, events), noUsers); err != nil {
		return err
	}
	return statedir.WriteContact(config.StateDir, statedir.Contact{Addr: listener.Addr().String(), Version: agentapi.Version})
}

func simulatedRoutes(stateDir string, events *journal.Journal) http.Handler {
	var once sync.Once
	mux := http.NewServeMux()
	mux.Handle(wire.PathJoin, wire.Handle(func(context.Context, []agentapi.Node) (struct{}, error) { return struct{}{}, nil }))
	mux.Handle(wire.PathSubmit, wire.Handle(func(_ context.Context, s agentapi.Submission) (_ struct{}, err error) {
		once.Do(func() {
			err = os.WriteFile(statedir.LogPath(stateDir, s.Job.ID), []byte("started\n"), 0o600)
			for _, status := range []domain.JobStatus{domain.JobPending, domain.JobRunning} {
				events.Record(agentapi.Event{Kind: agentapi.EventJob, Job: s.Job.ID, Status: status})
			}
		})
		return struct{}{}, err
	}))
	mux.Handle(wire.PathPoll, wire.Handle(func(ctx context.Context, p agentapi.PollRequest) (agentapi.Changes, error) {
		return events.Poll(ctx, p.Cursor, p.Wait)
	}))
	mux.HandleFunc(wire.PathLog, func(w http.ResponseWriter, r *http.Request) {
		var log io.ReadCloser
		part, err := wire.Read[wire.LogRange](r)
		if err == nil {
			log, err = statedir.Records(stateDir).ReadLog(r.Context(), part.Job, part.Offset, part.Length)
		}
		if err != nil {
			wire.WriteError(w, err)
			return
		}
		defer log.Close()
		_, _ = io.Copy(w, log) // the server notices a short one
	})
	return mux
}
