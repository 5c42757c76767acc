package slurmjob

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
)

const (
	// limitMargin is kept between the end of a job's grace and the time limit, for its result to be written.
	limitMargin  = 2 * time.Second
	slurmTimeout = 30 * time.Second
	slurmRetry   = 20 * time.Second
	// verdictTimeout is short, since it holds up a job that is giving its nodes back.
	verdictTimeout = 2 * time.Second
	// ourSteps starts the names of the steps that are not the task's.
	ourSteps = "aloft-"
)

// slurm runs one of Slurm's commands, without the variables by which a user sets its filters.
func slurm(timeout time.Duration, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(s string) bool { return hasPrefix(s, "SQUEUE_", "SCANCEL_", "SLURM_TIME_FORMAT=") })
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", program, err)
	}
	return string(out), nil
}

var spanForm = regexp.MustCompile(`^(?:(\d{1,4})-)?(?:(\d+):)?(\d+):(\d+)$`)

// parseSpan reads squeue's [[D-]H:]M:S.
func parseSpan(text string) (span time.Duration, ok bool) {
	m := spanForm.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		n, _ := strconv.Atoi(m[i+1]) // a part that is absent counts as 0
		span += time.Duration(n) * unit
	}
	return span, true
}

// awaitWarning waits until a job is to be warned of its time limit, and returns the grace that it then has.
// It reports false if there is no limit. Ask returns the time left and the limit, as squeue prints them.
func awaitWarning(grace time.Duration, ask func() (string, error)) (time.Duration, bool) {
	var end time.Time
	for {
		asked := time.Now()
		said, err := ask()
		leftText, limitText, _ := strings.Cut(strings.TrimSpace(said), " ")
		left, hasLeft := parseSpan(leftText)
		limit, hasLimit := parseSpan(limitText)
		switch {
		case limitText == "UNLIMITED" || limitText == "INVALID": // squeue's word for over a year
			return 0, false
		case hasLeft && hasLimit:
			end, grace = asked.Add(left-limitMargin), min(grace, limit/2)
		case end.IsZero():
			slog.Warn("cannot learn the job's time limit", "squeue", said, "error", err)
			time.Sleep(slurmRetry)
			continue
		}
		// Slurm counts in whole seconds, so less than that is no extension.
		wait := time.Until(end) - grace
		if wait <= time.Second {
			return max(0, min(grace, time.Until(end).Round(time.Second))), true
		}
		time.Sleep(wait)
	}
}

// warnOfLimit tells the head when its job's time is nearly up. It runs in the
// launcher, since an agent in a container has no squeue.
func warnOfLimit(job string, grace time.Duration, addr string, seed []byte) {
	var limit string
	grace, limited := awaitWarning(grace, func() (string, error) {
		said, err := slurm(slurmTimeout, "squeue", "--noheader", "--jobs="+job, "--format=%L %l")
		if fields := strings.Fields(said); len(fields) == 2 {
			limit = fields[1]
		}
		return said, err
	})
	if !limited {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	head, err := connect(ctx, addr, seed)
	if err == nil {
		defer head.Close()
		err = head.Expire(ctx, agentapi.Expiry{Grace: grace, Reason: fmt.Sprintf("Slurm job %s is about to reach its time limit of %s", job, limit)})
	}
	if err != nil {
		slog.Warn("cannot warn the job of its time limit", "error", err)
	}
}

// signalSteps passes a warning to the steps that the task has started with srun.
func signalSteps(signal agentapi.Signal) {
	if _, err := exec.LookPath("srun"); err != nil {
		return
	}
	job := os.Getenv("SLURM_JOB_ID")
	// Without --all, squeue shows a job in a hidden partition to one who names it, but not its steps.
	listed, err := slurm(slurmTimeout, "squeue", "--noheader", "--all", "--steps", "--jobs="+job, "--format=%i %j")
	var steps []string
	for line := range strings.Lines(listed) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		// The batch and extern steps have words for numbers.
		if _, notNumber := strconv.Atoi(strings.TrimPrefix(id, job+".")); notNumber == nil && !strings.HasPrefix(name, ourSteps) {
			steps = append(steps, id)
		}
	}
	if len(steps) > 0 {
		_, err = slurm(slurmTimeout, "scancel", append([]string{"--signal=" + strconv.Itoa(int(signal.Number()))}, steps...)...)
	}
	if err != nil {
		slog.Warn("cannot signal the task's steps", "error", err)
	}
}

// preempted reports whether Slurm has chosen the job for preemption. If the job
// then exits within its grace time, the state that it ends in does not say so.
func preempted(job string) bool {
	said, err := slurm(verdictTimeout, "squeue", "--noheader", "--states=all", "--jobs="+job, "--Format=PreemptTime")
	return err == nil && strings.ContainsAny(said, "0123456789")
}
