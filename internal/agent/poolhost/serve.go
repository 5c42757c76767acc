package poolhost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/aloft-run/aloft/internal/agent"
	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
	"github.com/aloft-run/aloft/internal/agentapi"
)

// AgentArg is the argument at which the program's main must call [Serve].
const AgentArg = "host-agent"

const (
	exitTerminated = 143
	exitCutOff     = 137

	// keeperFirst is how long the keeper has to act on a lease that has run out. It cannot if Docker's daemon hangs.
	keeperFirst = time.Second
)

// orders is what a keeper tells its agent.
type orders struct {
	Config agentapi.Config
	// Env goes over the environment that the agent finds, which may be an image's.
	Env map[string]string
	// OwnCgroup says that the agent will find itself in a cgroup that limits the node's memory.
	OwnCgroup bool
	// Deadline is when the lease runs out unless it is renewed, or 0.
	Deadline time.Duration
}

// Serve runs a node's agent for as long as its keeper holds its standard input open.
func Serve() error {
	var o orders
	if err := json.NewDecoder(io.LimitReader(os.Stdin, maxCall)).Decode(&o); err != nil {
		return fmt.Errorf("read the orders from the keeper, which alone starts this: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(exitCutOff)
	}()
	if o.Deadline > 0 {
		go func() {
			<-node(o.Config.StateDir).watchLease(o.Deadline)
			time.Sleep(keeperFirst)
			os.Exit(exitCutOff)
		}()
	}
	if o.OwnCgroup {
		o.Config.MemoryEvents = cgroup.Own().MemoryEvents()
	}
	if err := setEnvironment(o.Env); err != nil {
		return err
	}
	err := agent.Serve(context.Background(), o.Config, nil)
	if errors.Is(err, agent.ErrTerminated) {
		os.Exit(exitTerminated)
	}
	return err
}
