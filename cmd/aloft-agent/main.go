// Command aloft-agent runs on every node of a cluster. The server starts it.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/aloft-run/aloft/internal/agent"
	"github.com/aloft-run/aloft/internal/agent/pod"
	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agent/poolhost"
	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agent/relayd"
	"github.com/aloft-run/aloft/internal/agent/slurmjob"
	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/agentapi"
)

const usage = `aloft-agent runs a cluster's jobs on one node. The Aloft server starts it.

Usage:
  aloft-agent serve     run the agent, with its configuration as JSON on standard input
  aloft-agent relay     act for the server over standard input and output
  aloft-agent version   print the version of its protocol
`

const (
	maxConfig = 1 << 20
	exitUsage = 2
)

func main() {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	flag.Usage = func() { fmt.Fprint(flag.CommandLine.Output(), usage) }
	flag.Parse()
	commands := map[string]func() error{"serve": serve, "version": version, proc.ShimArg: proc.Shim,
		"relay": relay, relayd.EnvironmentArg: relayd.PrintEnvironment,
		jobdir.LaunchArg: slurmjob.Launch, jobdir.NodeArg: slurmjob.Node, jobdir.PipeArg: slurmjob.Pipe,
		poddir.FirstArg: pod.First, poddir.CallArg: pod.Call, poddir.PipeArg: pod.Pipe,
		hostapi.CallArg: poolhost.Call, hostapi.NodeArg: poolhost.Keep, poolhost.AgentArg: poolhost.Serve}
	run := commands[flag.Arg(0)]
	if run == nil || flag.NArg() != 1 {
		flag.Usage()
		os.Exit(exitUsage)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "aloft-agent:", err)
		os.Exit(1)
	}
}

func serve() error {
	var config agentapi.Config
	if err := json.NewDecoder(io.LimitReader(os.Stdin, maxConfig)).Decode(&config); err != nil {
		return fmt.Errorf("read the configuration, as JSON, from standard input: %w", err)
	}
	return agent.Serve(context.Background(), config, nil)
}

func version() error {
	_, err := fmt.Println(agentapi.Version)
	return err
}
