package slurmjob

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent"
	"github.com/aloft-run/aloft/internal/agent/portpipe"
	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	maxBriefing   = 16 << 20
	glanceEvery   = 2 * time.Millisecond
	lookupTimeout = 2 * time.Second
	loopback      = "127.0.0.1"
)

// Node runs the agent of one node, as a task of the launcher's step.
func Node() error {
	name := os.Getenv("SLURMD_NODENAME")
	if err := serve(name); err != nil {
		return fmt.Errorf("on %s: %w", cmp.Or(name, "this node"), err)
	}
	return nil
}

func serve(name string) error {
	rank, err := strconv.Atoi(os.Getenv("SLURM_PROCID"))
	if err != nil {
		return errors.New("this command is for the step that Aloft's batch script starts")
	}
	var b briefing
	if err := json.NewDecoder(io.LimitReader(os.Stdin, maxBriefing)).Decode(&b); err != nil {
		return fmt.Errorf("srun did not pass on its standard input: %w", err)
	}
	if _, err := os.Stat(jobdir.ContainerMount); b.Node.Container && err != nil {
		return errors.New("the agent was started outside the task's image, and will not run the task on the host; " +
			"run `aloft check slurm`, or set slurm.container_runtime")
	}
	ip, gpus := ownIP(os.Getenv("SLURM_LAUNCH_NODE_IPADDR")), deviceIDs(os.Getenv("CUDA_VISIBLE_DEVICES"), b.Node.GPUs)
	if err := becomeBatchScript(b); err != nil {
		return err
	}

	config := b.Node.Agent
	config.Seed, config.Rank, config.StateDir, config.Listen = b.Seed, rank, b.Dir.State(rank), ":0"
	served := make(chan error, 1)
	go func() { served <- agent.Serve(context.Background(), config, signalSteps) }()
	port, err := awaitPort(config.StateDir, served)
	if err != nil {
		return err
	}
	for _, id := range gpus {
		err = errors.Join(err, report{Rank: rank, GPU: id}.send())
	}
	if err := errors.Join(err, report{Rank: rank, Ready: &domain.Node{Name: name, IP: ip, Addr: net.JoinHostPort(ip, port)}}.send()); err != nil {
		return err
	}
	err = <-served
	terminated := errors.Is(err, agent.ErrTerminated)
	if err != nil && !terminated {
		return err
	}
	return report{Rank: rank, Done: true, Terminated: terminated}.send()
}

// becomeBatchScript gives this process the environment that tasks are to inherit.
func becomeBatchScript(b briefing) error {
	env := taskEnvironment(os.Environ(), b.Slurm)
	if dir := b.Node.Tmpdir; dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("%w; set slurm.tmpdir to a folder that the nodes can write", err)
		}
		env = append(env, "TMPDIR="+dir)
	}
	os.Clearenv()
	for _, setting := range env {
		if name, value, _ := strings.Cut(setting, "="); name != "" {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func awaitPort(stateDir string, served <-chan error) (string, error) {
	for {
		if contact, err := statedir.ReadContact(stateDir); err == nil {
			_, port, err := net.SplitHostPort(contact.Addr)
			return port, err
		}
		select {
		case err := <-served:
			return "", cmp.Or(err, errors.New("the agent ended before it listened"))
		case <-time.After(glanceEvery):
		}
	}
}

// ownIP returns the address at which the job's other nodes reach this one: that on
// the way to the first node, or else that of its host name, or else any.
func ownIP(firstNode string) string {
	if ip := net.ParseIP(firstNode); ip.IsGlobalUnicast() {
		// This only picks a route. Nothing is sent.
		if conn, err := net.DialUDP("udp", nil, &net.UDPAddr{IP: ip, Port: 9}); err == nil {
			defer conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).IP.String()
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	// Each of these may fail, and then has nothing to offer.
	host, _ := os.Hostname()
	candidates, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok {
			candidates = append(candidates, network.IP)
		}
	}
	for _, ip := range candidates {
		if ip.IsGlobalUnicast() {
			return ip.String()
		}
	}
	return loopback
}

// Pipe joins its standard input and output to a port of this node. See [jobdir.PipeArg].
func Pipe() error {
	input := bufio.NewReader(os.Stdin)
	line, err := input.ReadSlice('\n')
	if err != nil {
		return fmt.Errorf("read a port from standard input: %w", err)
	}
	return portpipe.Join(strings.TrimSpace(string(line)), jobdir.PipeReady, input, os.Stdout)
}
