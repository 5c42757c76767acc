package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/relay"
)

const (
	// firstLook is how long a new job has to start before we ask why it has not.
	firstLook = 1500 * time.Millisecond
	// doubtLook lets the record of an orderly end arrive before a broken connection costs a call.
	doubtLook = 500 * time.Millisecond
	// verdictPatience is how long an end waits for Slurm to say how it came about.
	verdictPatience = 15 * time.Second
	// awaitPause is the wait when there is nothing to wait on, as with the link down.
	awaitPause = 2 * time.Second
	// outputTail is how much of a job's output is searched for the cause of its end.
	outputTail = 16 << 10
	causeLines = 4
)

// Observe implements [infra.Site]. It may be called at any rate: squeue runs only when it is due.
func (s *site) Observe(ctx context.Context, allocations []domain.Allocation) ([]domain.Observation, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	watches, err := c.watchAll(ctx, allocations)
	if err != nil {
		return nil, err
	}
	if err := c.readRecords(ctx, watches...); err != nil {
		return nil, err
	}
	if due := c.due(allocations, watches); !time.Now().Before(due) {
		if q, err := c.look(ctx, due); err == nil {
			c.tidy(ctx, q, allocations, watches)
		}
		// A job that is gone from the queue has written all that it ever will.
		if err := c.readRecords(ctx, watches...); err != nil {
			return nil, err
		}
	}
	seen, news := make([]domain.Observation, len(allocations)), false
	for i, a := range allocations {
		if seen[i], err = c.judge(ctx, a, watches[i]); err != nil {
			return nil, err
		}
		news = news || seen[i].State != a.State
	}
	if failure := s.lastQueue().failure; failure != nil && !news {
		return nil, failure
	}
	return seen, nil
}

// jobOf returns the job that stands for an allocation in the queue. It reports false for valid
// if that is too old to say, and otherwise returns the zero job if Slurm has forgotten it.
func (s *site) jobOf(q queue, a domain.Allocation, st state) (job slurmtext.Job, valid bool) {
	if st.known.IsZero() || q.at.Before(st.known) {
		return job, false
	}
	jobs := q.jobsOf(s.jobName(a), cmp.Or(a.Handle, st.job))
	if winner := st.winner(); winner != "" {
		jobs = slices.DeleteFunc(q.jobsOf(s.jobName(a), winner), func(j slurmtext.Job) bool { return j.ID != winner })
		if len(jobs) == 0 && q.at.Before(st.recorded) {
			return job, false // it may be a twin that came after that squeue
		}
	}
	if len(jobs) > 0 {
		job = jobs[0]
	}
	return job, true
}

// deadlineOf returns when to give up an allocation's place in the queue, or zero for never.
func deadlineOf(a domain.Allocation, timeout *int) time.Time {
	if timeout == nil || *timeout < 0 || a.State == domain.AllocationRunning {
		return time.Time{}
	}
	return a.CreatedAt.Add(time.Duration(*timeout) * time.Second)
}

// due returns when squeue should next run.
func (s *site) due(allocations []domain.Allocation, watches []*watch) time.Time {
	q, timeout := s.lastQueue(), s.settings("").ProvisionTimeout
	wishes := []time.Time{time.Now().Add(idleLook)}
	for i, a := range allocations {
		st := s.stateOf(watches[i])
		job, valid := s.jobOf(q, a, st)
		if st.known.IsZero() || st.ended != nil && st.ended.Orderly {
			continue
		}
		wishes = append(wishes, latest(q.tried, st.known).Add(idleLook))
		// A job that ran before this server started may since have been killed.
		unchecked := !valid && st.job == ""
		if unchecked || st.started == nil && (!valid || job.Phase() != slurmtext.Waiting || job.Reason == "") {
			wishes = append(wishes, lookAfter(st.known, q.tried, firstLook))
		}
		if deadline := deadlineOf(a, timeout); st.started == nil && !deadline.IsZero() {
			wishes = append(wishes, lookAfter(latest(deadline, st.known.Add(firstLook)), q.tried, 0))
		}
		for _, doubt := range []time.Time{st.over, st.unreachable} {
			if !doubt.IsZero() {
				wishes = append(wishes, lookAfter(doubt, q.tried, doubtLook))
			}
		}
	}
	return s.nextLook(wishes)
}

// tidy cancels the waiting jobs that should wait no longer: twins, the hopeless, and those whose time is up.
func (c *session) tidy(ctx context.Context, q queue, allocations []domain.Allocation, watches []*watch) {
	timeout := c.settings("").ProvisionTimeout
	var ids []string
	for i, a := range allocations {
		st := c.stateOf(watches[i])
		job, valid := c.jobOf(q, a, st)
		for _, twin := range q.jobsOf(c.jobName(a), a.Handle) {
			if valid && twin.ID != job.ID && twin.Phase() == slurmtext.Waiting {
				ids = append(ids, twin.ID)
			}
		}
		var why string
		switch deadline := deadlineOf(a, timeout); {
		case job.Phase() != slurmtext.Waiting || st.started != nil:
			continue
		case job.Hopeless():
			why = fmt.Sprintf("Slurm would never start job %s: %s%s", job.ID, job.Reason, advice(job.Reason))
		case !deadline.IsZero() && q.at.After(deadline):
			why = fmt.Sprintf("Slurm %s after %d s; to wait longer, raise or remove slurm.provision_timeout", job, *timeout)
		default:
			continue
		}
		ids = append(ids, job.ID)
		c.update(watches[i], func(st *state) { st.gaveUp, st.hopeless = why, job.Hopeless() })
	}
	if len(ids) == 0 {
		return
	}
	// Whether each was still waiting is for the next look to say.
	_, err := c.call(ctx, append([]string{"scancel", "--state=PENDING"}, ids...))
	if err == nil {
		_, err = c.look(ctx, time.Now())
	}
	if err != nil {
		c.provider.options.Log.Warn("cannot cancel waiting jobs", zap.String("site", c.name), zap.Strings("jobs", ids), zap.Error(err))
	}
}

// judge says how an allocation stands, from its records and the last squeue.
func (c *session) judge(ctx context.Context, a domain.Allocation, w *watch) (domain.Observation, error) {
	q := c.lastQueue()
	st, seen := c.stateOf(w), a.Observation
	if st.known.IsZero() || !a.State.Live() {
		return seen, nil
	}
	job, valid := c.jobOf(q, a, st)
	seen.Handle = cmp.Or(st.winner(), job.ID, a.Handle, st.job)
	if a.State == domain.AllocationCreating {
		seen.State = domain.AllocationQueued
	}
	if st.started != nil {
		seen.Nodes = st.started.Nodes
	}
	settled := valid && (job.ID == "" || job.Phase() == slurmtext.Ended)
	switch {
	case st.ended != nil && st.ended.Orderly:
		seen.State, seen.Reason = domain.AllocationEnded, "the cluster ended Slurm job "+seen.Handle
	case settled || st.ended != nil || job.Phase() == slurmtext.Ending:
		c.update(w, (*state).noteOver)
		if !settled && time.Since(c.stateOf(w).over) < verdictPatience {
			break
		}
		tail, err := c.relay.Run(ctx, relay.Command{Argv: []string{"tail", "-c", strconv.Itoa(outputTail), w.dir.Output()}})
		if err != nil {
			return seen, err
		}
		job.ID = seen.Handle
		seen.State, seen.Reason = domain.AllocationEnded, c.verdict(job, st, w.dir, string(tail.Stdout), tail.ExitCode == 0)
		seen.Refused = st.hopeless && seen.Reason == st.gaveUp
		if st.started == nil && job.State == "FAILED" {
			seen.Refused = c.noteFalseStart(w)
		}
	case st.started != nil:
		seen.State, seen.Reason = domain.AllocationRunning, ""
	case valid && job.Phase() == slurmtext.Waiting:
		if seen.Reason = job.Reason; strings.Contains(job.Reason, "maintenance") {
			seen.Reason += advice(job.Reason)
		}
	case valid:
		seen.Reason = "Slurm " + job.String() + ", and its agents are starting"
	}
	return seen, nil
}

// verdict says how a job ended that the cluster did not end itself. Its state is empty if Slurm has forgotten it.
func (s *site) verdict(job slurmtext.Job, st state, dir jobdir.Dir, output string, hasOutput bool) string {
	if job.Phase() != slurmtext.Ended {
		job = slurmtext.Job{ID: job.ID, Host: job.Host, State: slurmtext.KilledAs(output, job.ID)}
	}
	if st.ended != nil && st.ended.Preempted {
		job = slurmtext.Job{ID: job.ID, State: "PREEMPTED"}
	}
	words := "Slurm " + job.String()
	if job.State == "" {
		words = "Slurm job " + job.ID + " has ended"
	}
	switch failed := job.State == "" || job.State == "FAILED" || job.State == "COMPLETED"; {
	case st.gaveUp != "" && st.started == nil && !hasOutput:
		return st.gaveUp
	case job.State == "TIMEOUT":
		return words + "; for longer, set `time` in slurm.sbatch_options"
	case !failed:
		return words
	case !hasOutput && job.State == "":
		return fmt.Sprintf("%s, and wrote nothing to %s; unless it was cancelled in the queue, %s", words, dir, s.unsharedAdvice())
	case !hasOutput:
		return fmt.Sprintf("%s: %s wrote nothing to %s; %s", words, cmp.Or(job.Host, "its node"), dir, s.unsharedAdvice())
	}
	if cause := causeIn(output); cause != "" {
		return words + ": " + cause
	}
	return words
}

var (
	// routine matches the lines of a job's output that explain no failure.
	routine = regexp.MustCompile(`level=INFO|\*\*\*|lacks support for cpu binding|Terminating StepId|^(INFO|WARNING): `)
	// aftermath matches those that explain little, and that srun prints for every node.
	aftermath = regexp.MustCompile(`^srun: error: .*: (Exited with exit code \d+|Terminated)$`)
)

// causeIn returns the first of our complaints in a job's output, with what srun or a container runtime said before it.
func causeIn(output string) string {
	var causes, effects, ours []string
	for line := range strings.Lines(output) {
		line = strings.Join(strings.Fields(strings.ToValidUTF8(line, "")), " ")
		if _, complaint, found := strings.Cut(line, jobdir.Complaint); found {
			ours = []string{complaint}
			break
		}
		switch {
		case line == "" || routine.MatchString(line) || slices.Contains(causes, line): // each node may say the same
		case aftermath.MatchString(line):
			effects = append(effects, line)
		default:
			causes = append(causes, line)
		}
	}
	if len(causes) == 0 {
		causes = effects[:min(len(effects), 1)]
	}
	return strings.Join(slices.Concat(causes[max(0, len(causes)-causeLines):], ours), "; ")
}

// Await implements [infra.Site]. It waits for a job's next record, or until squeue is due.
func (s *site) Await(ctx context.Context, allocations []domain.Allocation) {
	if err := s.await(ctx, allocations); err != nil {
		_ = sleep(ctx, awaitPause) // Observe reports what is wrong
	}
}

func (s *site) await(ctx context.Context, allocations []domain.Allocation) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	watches, err := c.watchAll(ctx, allocations)
	if err != nil {
		return err
	}
	wait := time.Until(c.due(allocations, watches))
	if wait <= 0 { // Observe has just had its chance
		wait = promptLook
	}
	awaited := map[string]*watch{}
	var paths []string
	for _, w := range watches {
		st := c.stateOf(w)
		for _, path := range st.awaited(w.dir) {
			if slices.Contains(st.announced, path) { // it is there, but could not be read
				wait = min(wait, awaitPause)
			} else {
				awaited[path], paths = w, append(paths, path)
			}
		}
		if !st.over.IsZero() {
			wait = min(wait, awaitPause)
		}
	}
	if len(paths) == 0 {
		return sleep(ctx, wait)
	}
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	found, err := c.relay.AwaitAny(bounded, paths...)
	for _, path := range found {
		c.update(awaited[path], func(st *state) { st.announced = append(slices.Clip(st.announced), path) })
	}
	if bounded.Err() != nil {
		return nil
	}
	return err
}
