package slurmjob

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent"
	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/domain"
)

// stepFarewell is how long the step may outlive the head. After that, the job's end ends it.
const stepFarewell = 2 * time.Second

// briefing is the step's standard input, which srun copies to every node.
type briefing struct {
	Dir  jobdir.Dir
	Seed []byte
	Node jobdir.Node
	// Slurm holds the batch script's own Slurm variables.
	Slurm []string
}

// reportMark starts each [report] in the step's standard output.
const reportMark = "aloft-report "

// report is one line from a node, with one field set besides Rank and Terminated. A GPU has a
// line of its own, since srun keeps only lines of under 1 KB in one piece.
type report struct {
	Rank  int
	GPU   string       `json:",omitempty"`
	Ready *domain.Node `json:",omitempty"`
	Done  bool         `json:",omitempty"`
	// Terminated goes with Done if the cluster ended because of a SIGTERM.
	Terminated bool `json:",omitempty"`
}

func (r report) send() error {
	data, err := json.Marshal(r)
	if err == nil {
		_, err = os.Stdout.WriteString(reportMark + string(data) + "\n")
	}
	return err
}

// step is the srun that holds the agents.
type step struct {
	reports <-chan report // closed when srun has exited
	err     error         // srun's, once reports is closed
}

func startStep(plan jobdir.Plan, b briefing) (*step, error) {
	input, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	n := strconv.Itoa(plan.Nodes)
	// No GPUs, CPUs or memory are named: the step inherits all that the job has. With
	// --overlap they stay free for the tasks' own steps.
	cmd := exec.Command("srun", append([]string{
		"--overlap", "--nodes=" + n, "--ntasks=" + n, "--ntasks-per-node=1", "--job-name=aloft-agents", "--export=ALL",
		"--cpu-bind=none", "--mpi=none", "--kill-on-bad-exit=1", "--wait=0", "--chdir=/",
	}, plan.Step...)...)
	cmd.Env = stepEnvironment(os.Environ())
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(input, '\n')), os.Stderr
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the agents: %w", err)
	}
	reports := make(chan report)
	s := &step{reports: reports}
	go func() {
		defer close(reports)
		readReports(output, reports, os.Stderr)
		s.err = cmd.Wait()
	}()
	return s, nil
}

// readReports passes on to other what a prolog or a container runtime prints between the reports.
func readReports(output io.Reader, reports chan<- report, other io.Writer) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		var r report
		if _, text, marked := strings.Cut(line, reportMark); marked && json.Unmarshal([]byte(text), &r) == nil {
			reports <- r
		} else {
			fmt.Fprint(other, line)
		}
		if err != nil {
			return
		}
	}
}

// gather returns the nodes, by rank, once every agent listens.
func (s *step) gather(count int) ([]domain.Node, error) {
	nodes, gpus := make([]domain.Node, count), make([][]string, count)
	for r := range s.reports {
		switch {
		case r.Rank < 0 || r.Rank >= count:
			return nil, fmt.Errorf("srun started more than the %d tasks that it was asked for", count)
		case r.GPU != "":
			gpus[r.Rank] = append(gpus[r.Rank], r.GPU)
		case r.Ready != nil:
			nodes[r.Rank] = *r.Ready
			nodes[r.Rank].GPUs = gpus[r.Rank]
			if !slices.ContainsFunc(nodes, func(n domain.Node) bool { return n.Addr == "" }) {
				return nodes, nil
			}
		}
	}
	return nil, s.failure("the agents did not start")
}

// awaitHead returns nil when the head has ended the cluster by its own choice.
func (s *step) awaitHead() error {
	for r := range s.reports {
		if r.Terminated {
			return agent.ErrTerminated
		}
		if r.Rank == 0 && r.Done {
			return nil
		}
	}
	return s.failure("the agents were ended")
}

func (s *step) failure(what string) error {
	if s.err == nil {
		return errors.New(what)
	}
	return fmt.Errorf("%s (srun: %w)", what, s.err)
}

// finish gives the step a moment to end by itself, so that Slurm does not record it as cancelled.
func (s *step) finish() {
	for timeout := time.After(stepFarewell); ; {
		select {
		case _, open := <-s.reports:
			if !open {
				return
			}
		case <-timeout:
			return
		}
	}
}
