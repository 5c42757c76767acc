// Package slurmjob is the agent's side of a Slurm job. The batch script becomes
// the launcher, which starts an agent on every node in one step, hands the head
// its staged job, and exits when the head does. So a job starts, ends and frees
// its nodes with no server connected. Package jobdir has the files.
package slurmjob

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/agent"
	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/durable"
)

const (
	handOverTimeout = 2 * time.Minute
	// A network file system may go on saying for a minute that a new file is missing.
	planPatience = 90 * time.Second
	planRetry    = time.Second
)

// Launch runs the job whose folder and seed are in the environment.
func Launch() error {
	if seed, given := os.LookupEnv(jobdir.SeedVar); given {
		return restartWithout(seed)
	}
	// Caught, not ignored: tasks would inherit an ignored signal. Slurm's SIGKILL follows if the job is to end.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)

	dir, job := jobdir.Dir(os.Getenv(jobdir.DirVar)), os.Getenv("SLURM_JOB_ID")
	if dir == "" || job == "" {
		return errors.New("this command is for the batch script that Aloft submits")
	}
	seed, err := io.ReadAll(hex.NewDecoder(io.LimitReader(os.Stdin, 2*agentapi.SeedSize)))
	if err != nil || len(seed) != agentapi.SeedSize {
		return errors.New("the job did not get sbatch's environment; the site must allow --export=ALL")
	}
	if err := os.Unsetenv(jobdir.DirVar); err != nil {
		return err
	}
	if err := os.Mkdir(dir.Claim(), 0o700); errors.Is(err, fs.ErrExist) {
		slog.Info("another job has run this launch, or it was called off", "job", job)
		return nil
	} else if err != nil {
		return err
	}

	err = run(dir, job, seed)
	ended := jobdir.Ended{Job: job, Orderly: err == nil, Preempted: errors.Is(err, agent.ErrTerminated) && preempted(job)}
	return errors.Join(err, publish(dir.Ended(), ended))
}

// restartWithout starts this program afresh with the seed on its standard input.
// Unsetting the variable would leave it in /proc/PID/environ, where tasks can read it.
func restartWithout(seed string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	_, err = w.WriteString(seed[:min(len(seed), 2*agentapi.SeedSize)])
	if err := errors.Join(err, w.Close(), unix.Dup2(int(r.Fd()), 0), r.Close(), os.Unsetenv(jobdir.SeedVar)); err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}

func run(dir jobdir.Dir, job string, seed []byte) error {
	plan, err := readPlan(dir, seed)
	if err != nil {
		return err
	}
	step, err := startStep(plan, briefing{Dir: dir, Seed: seed, Node: plan.Node, Slurm: slurmVariables(os.Environ())})
	if err != nil {
		return err
	}
	defer step.finish()
	nodes, err := step.gather(plan.Nodes)
	if err != nil {
		return err
	}
	if err := handOver(plan, nodes, seed); err != nil {
		return fmt.Errorf("the agent on %s did not take the task: %w", nodes[0].Name, err)
	}
	if err := publish(dir.Started(), jobdir.Started{Job: job, Nodes: nodes}); err != nil {
		return err
	}
	if grace, wanted := plan.Submission.Warning(); plan.Limited && wanted {
		go warnOfLimit(job, grace, nodes[0].Addr, seed)
	}
	return step.awaitHead()
}

func readPlan(dir jobdir.Dir, seed []byte) (jobdir.Plan, error) {
	for deadline := time.Now().Add(planPatience); ; time.Sleep(planRetry) {
		sealed, err := os.ReadFile(dir.Plan())
		if err == nil {
			return dir.Open(sealed, seed)
		}
		if stale := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE); !stale || time.Now().After(deadline) {
			return jobdir.Plan{}, err
		}
	}
}

func connect(ctx context.Context, addr string, seed []byte) (*agentapi.Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return agentapi.Connect(ctx, conn, seed)
}

// handOver tells the head its peers and its job.
func handOver(plan jobdir.Plan, nodes []domain.Node, seed []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	members := make([]agentapi.Node, len(nodes))
	for rank, n := range nodes {
		members[rank] = agentapi.Node{Addr: n.Addr, IP: n.IP, CPUs: plan.CPUs, GPUs: n.GPUs}
	}
	head, err := connect(ctx, nodes[0].Addr, seed)
	if err != nil {
		return err
	}
	defer head.Close()
	if err := head.Join(ctx, members); err != nil || plan.Submission.Job == nil && plan.Submission.Autostop == nil && plan.Submission.Hooks == nil {
		return err
	}
	// With no job and no idle time, the head may be gone before it has answered.
	if err := head.Submit(ctx, plan.Submission); domain.KindOf(err) != "" || plan.Submission.Job != nil {
		return err
	}
	return nil
}

func publish[T jobdir.Started | jobdir.Ended](path string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'))
}

func variableName(setting string) string {
	name, _, _ := strings.Cut(setting, "=")
	return name
}
