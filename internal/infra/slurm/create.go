package slurm

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/progress"
)

// jobName is also the job's tag. It is not in --comment, which some sites use for billing or overwrite.
func (s *site) jobName(a domain.Allocation) string {
	return a.ClusterName + "-aloft-" + short(s.provider.options.Installation) + "-" + short(a.ID)
}

// Create implements [infra.Site].
func (s *site) Create(ctx context.Context, order infra.Order) (domain.Observation, error) {
	a := order.Allocation
	c, err := s.connect(ctx)
	if err != nil {
		return domain.Observation{}, err
	}
	b, err := c.settle(ctx, a.ClusterID)
	if err != nil {
		return domain.Observation{}, err
	}
	w, err := c.watch(ctx, a)
	if err != nil {
		return domain.Observation{}, err
	}
	if err := w.acting.take(ctx); err != nil {
		return domain.Observation{}, err
	}
	defer w.acting.release()

	trace := s.trace(a.ClusterID)
	before, err := trace.submissions(ctx, a)
	if err != nil {
		return domain.Observation{}, err
	}
	if before > 0 || a.Handle != "" {
		if seen, found, err := c.find(ctx, a, w); found || err != nil {
			return seen, err
		}
	}
	r, f, err := c.stage(ctx, order, b)
	if err != nil {
		return domain.Observation{}, err
	}
	if err := trace.addSubmission(ctx, a, before+1); err != nil {
		return domain.Observation{}, err
	}
	if err := s.spend(ctx); err != nil { // for the job's own srun
		return domain.Observation{}, err
	}
	job := order.Submission.Job
	managed := job != nil && job.Managed != nil
	if _, warned := order.Submission.Warning(); warned && r.limited(f) {
		if err := s.spend(ctx); err != nil { // for its question about the time limit
			return domain.Observation{}, err
		}
	}
	s.update(w, func(st *state) { st.proven = managed && job.Managed.Attempt > 1 })
	out, err := c.sbatch(ctx, r, f,
		[]string{"--chdir=" + b.cluster(a.ClusterName, a.ClusterID), "--output=" + slurmtext.FileName(w.dir.Output()), "--open-mode=append", w.dir.Script()},
		jobdir.SeedVar+"="+hex.EncodeToString(order.Seed))
	if err != nil {
		return domain.Observation{}, err
	}
	if id := slurmtext.SubmittedJob(out.said); id != "" {
		s.update(w, func(st *state) { st.job, st.known = id, time.Now() })
		progress.Say(ctx, "  Submitted Slurm job %s%s", id, lifetime(r, f))
		return domain.Observation{State: domain.AllocationQueued, Handle: id}, nil
	}
	// Whatever sbatch said, the controller may have the job.
	if seen, found, err := c.find(ctx, a, w); found || err != nil && slurmtext.Classify(out.said) == slurmtext.Unsure {
		return seen, err
	}
	return domain.Observation{}, s.refused(out)
}

// limited reports whether the job may get a time limit.
func (r request) limited(f *facts) bool { return lifetime(r, f) != "" || f.config.SetsLimits }

func lifetime(r request, f *facts) string {
	asked, words := optionValue(r.options, "time"), ", with a time limit of "
	limit, _ := slurmtext.ParseLimit(asked) // with none given, it is 0
	if asked == "" {
		if limit = cmp.Or(r.partition.MaxTime, r.partition.DefaultTime); f.config.SetsLimits {
			words += "at most "
		}
	}
	if limit == 0 {
		return ""
	}
	return words + limit.String()
}

// refused is the error for an sbatch that has left no job.
func (s *site) refused(out outcome) error {
	words := out.complaint()
	switch kind := slurmtext.Classify(out.said); {
	case !out.failed:
		return domain.Errorf(domain.ErrInvalid, "sbatch on %s reported no failure, but no job came of it: %s", s.name, words)
	case kind == slurmtext.NotNow:
		return domain.Errorf(domain.ErrUnavailable, "%s takes no more jobs for now: %s", s.name, words)
	case kind == slurmtext.Never:
		return domain.Errorf(domain.ErrInvalid, "%s refused the job: %s%s", s.name, words, advice(words))
	}
	return fmt.Errorf("sbatch failed on %s: %s", s.name, words)
}

// find looks for the job of an earlier sbatch: in memory, in the job's own records, and in the queue.
func (c *session) find(ctx context.Context, a domain.Allocation, w *watch) (seen domain.Observation, found bool, err error) {
	if err := c.readRecords(ctx, w); err != nil {
		return seen, false, err
	}
	if st := c.stateOf(w); st.job == "" && st.started == nil && st.ended == nil {
		q, err := c.look(ctx, time.Now())
		if err != nil {
			return seen, false, err
		}
		if jobs := q.jobsOf(c.jobName(a), a.Handle); len(jobs) > 0 {
			progress.Say(ctx, "  Found Slurm job %s, which an earlier sbatch submitted", jobs[0].ID)
			c.update(w, func(st *state) { st.job, st.known = jobs[0].ID, q.at })
		} else if claims, err := c.relay.Run(ctx, exists(w.dir.Claim())); err != nil || claims.ExitCode != 0 {
			return seen, false, err
		} else { // it ran and is forgotten, or it was called off; another job would only lose the claim
			c.update(w, func(st *state) { st.known = q.at })
		}
	}
	c.update(w, (*state).acknowledge)
	seen, err = c.judge(ctx, a, w)
	return seen, true, err
}

// stage writes all that the job needs, and returns what to ask Slurm for.
func (c *session) stage(ctx context.Context, order infra.Order, b base) (request, *facts, error) {
	a, place := order.Allocation, order.Placement
	set, want := c.settings(place.Zone), order.Task.Candidates[place.Candidate]
	r := request{name: c.jobName(a), place: place}
	f, err := c.learn(ctx, inquiry{partitions: []string{place.Zone}, runtime: imageOf(want, c.name) != ""})
	if err != nil {
		return r, nil, err
	}
	r.federatedAs = f.federatedAs
	var known bool
	if r.partition, known = f.partition(place.Zone); !known {
		return r, nil, domain.Errorf(domain.ErrInvalid, "%s has no partition %.80q; it has: %s", c.name, place.Zone, partitionNames(f.partitions))
	}
	if r.gres, err = gresFor(place, r.partition, set); err != nil {
		return r, nil, err
	}
	var warnings []string
	if r.options, warnings, err = userOptions(set, order.Task); err != nil {
		return r, nil, err
	}
	for _, warning := range warnings {
		progress.Warn(ctx, "%s", warning)
	}
	return r, f, c.writeJob(ctx, order, b, f, r.limited(f))
}

func (c *session) writeJob(ctx context.Context, order infra.Order, b base, f *facts, limited bool) error {
	a, place := order.Allocation, order.Placement
	set, want, dir, login := c.settings(place.Zone), order.Task.Candidates[place.Candidate], b.job(a), c.relay.Info().Home
	plan := jobdir.Plan{Nodes: place.Nodes, CPUs: place.CPUs, Submission: order.Submission, Limited: limited, Node: jobdir.Node{
		GPUs:  int(place.GPUs),
		Agent: agentapi.Config{Home: b.home(a), LoginHome: login, ClusterName: a.ClusterName, Cloud: title, Region: c.name, Zone: place.Zone, Lasting: path.Join(string(b), "checkpoints")},
	}}
	var err error
	if set.Tmpdir != "" {
		if plan.Node.Tmpdir, err = c.expand("tmpdir", set.Tmpdir); err != nil {
			return err
		}
	}
	box := container{image: imageOf(want, c.name), gpu: place.GPU, folders: []string{login, path.Dir(string(b))}}
	if box.runtime, err = runtimeFor(want, c.name, set, f); err != nil {
		return err
	}
	if rest, inHome := strings.CutPrefix(dockerName(box.image), "~/"); inHome {
		box.image = path.Join(login, rest)
	}
	for _, m := range order.Task.Mounts {
		if path.IsAbs(m.Dest) {
			box.folders = append(box.folders, path.Clean(m.Dest))
		}
	}
	agent, err := c.relay.InstallAgent(ctx, b.agents())
	if err != nil {
		return err
	}
	preflight := c.preflight(agent)
	plan.Node.Container = box.runtime != ""
	if plan.Step, err = box.step(preflight, dir); err != nil {
		return err
	}
	sealed, err := dir.Seal(plan, order.Seed)
	if err != nil {
		return err
	}
	if err := c.relay.WriteFile(ctx, dir.Plan(), sealed, 0o600); err != nil {
		return err
	}
	return c.relay.WriteFile(ctx, dir.Script(), []byte(batchScript(preflight, dir)), 0o600)
}
