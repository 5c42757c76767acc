package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	// oldestVersion is the first in which a step with --overlap leaves its resources to other steps.
	oldestVersion = "22.05"
	checkJobName  = "aloft-check"
	// probeQueue is how many seconds the job that tests the shared folder may wait.
	probeQueue  = "3"
	probePassed = "aloft-probe-passed"
)

// Check implements [infra.Provider]. Only if a user is waiting for the answer does it ask for codes and run a job.
func (p *Provider) Check(ctx context.Context, user domain.User) ([]domain.Site, error) {
	sites, err := p.listed(user, "")
	if err != nil {
		return []domain.Site{{Kind: task.Slurm, Detail: err.Error()}}, nil
	}
	settings, _ := p.readSettings() // listed has found them sound
	for _, key := range settings.Unused {
		progress.Warn(ctx, "~/.sky/config.yaml: %s has no effect; docs/slurm.md lists the settings", key)
	}
	sessions, failures := connectAll(ctx, sites)
	details, errs := sideBySide(sites, func(s *site) (string, error) {
		i := slices.Index(sites, s)
		if failures[i] != nil {
			return "", failures[i]
		}
		return sessions[i].check(ctx)
	})
	found := make([]domain.Site, len(sites))
	for i, s := range sites {
		found[i] = domain.Site{Kind: task.Slurm, Name: s.name, Enabled: errs[i] == nil, Detail: details[i]}
		if domain.KindOf(errs[i]) == domain.ErrNeedsLogin {
			found[i].Detail = fmt.Sprintf("needs login: run `aloft login %s`", s.name)
		} else if errs[i] != nil {
			found[i].Detail = errs[i].Error()
		}
	}
	return found, ctx.Err()
}

// connectAll logs in to the sites side by side, but to those that have questions one after another: there is one terminal.
func connectAll(ctx context.Context, sites []*site) ([]*session, []error) {
	if len(sites) == 1 || !link.HasTerminal(ctx) {
		return sideBySide(sites, func(s *site) (*session, error) { return s.connect(ctx) })
	}
	// Unlike having no terminal, this ends the pause after a refusal, which the user may have mended.
	busy := link.WithTerminal(ctx, func(context.Context) (io.ReadWriteCloser, error) { return nil, errors.New("the terminal is busy") })
	sessions, errs := sideBySide(sites, func(s *site) (*session, error) { return s.connect(busy) })
	for i, s := range sites {
		if domain.KindOf(errs[i]) == domain.ErrNeedsLogin {
			sessions[i], errs[i] = s.connect(ctx)
		}
	}
	return sessions, errs
}

// check returns what a site has, or why it cannot be used.
func (c *session) check(ctx context.Context) (string, error) {
	set := c.settings("")
	named := slices.Concat(slices.Collect(maps.Values(set.GPUPartitionMap))...)
	if set.CPUPartition != "" {
		named = append(named, set.CPUPartition)
	}
	f, err := c.learn(ctx, inquiry{since: time.Now(), partitions: named, runtime: true})
	if err != nil {
		return "", err
	}
	if len(f.partitions) == 0 {
		return "", fmt.Errorf("sinfo shows you no partition; ask the admins of %s for access", c.name)
	}
	for _, quirk := range c.quirks(set, f, named) {
		progress.Warn(ctx, "slurm/%s: %s", c.name, quirk)
	}
	r, accepted, err := c.rehearse(ctx, f)
	if err != nil {
		return "", err
	}
	folder, err := c.checkFolder(ctx, r, accepted && link.HasTerminal(ctx))
	if err != nil {
		return "", err
	}
	return summary(set, f) + "; " + folder, nil
}

func summary(set config.SlurmSite, f *facts) string {
	text := fmt.Sprintf("Slurm %s; partitions %s", f.config.Version, partitionNames(f.partitions))
	totals := map[string]int{}
	for _, node := range capacities("", set, f.partitions) {
		for _, g := range node.GPUs {
			totals[g.Name] += g.Total
		}
	}
	var gpus []string
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		gpus = append(gpus, fmt.Sprintf("%s:%d", name, totals[name]))
	}
	text += "; GPUs " + cmp.Or(strings.Join(gpus, ", "), "none")
	return text + "; container runtime " + string(cmp.Or(set.ContainerRuntime, f.runtime))
}

// quirks lists what in a site's facts will surprise its user, each with the way to mend it.
func (s *site) quirks(set config.SlurmSite, f *facts, named []string) []string {
	var quirks []string
	note := func(applies bool, format string, args ...any) {
		if applies {
			quirks = append(quirks, fmt.Sprintf(format, args...))
		}
	}
	note(f.config.Version < oldestVersion, "Slurm %s is older than %s; give a task's own srun --overlap, or it may wait for ever", f.config.Version, oldestVersion)
	note(!f.config.TracksMemory && set.MemoryFlag == "", "memory is not scheduled here, so jobs ask for none; to ask all the same, set %s", s.setting("memory_flag"))
	for _, name := range named {
		_, known := f.partition(name)
		note(!known, "the settings name the partition %q, but there are only: %s", name, partitionNames(f.partitions))
	}
	for _, p := range f.partitions {
		note(hasUntypedGPUs(set, p), "partition %s has GPUs of no stated model; ask for them with `--gpus GPU:N`, or name it in %s", p.Name, s.setting("gpu_partition_map"))
		note(p.MaxTime == 0 && p.DefaultTime > 0 && !s.settings(p.Name).SbatchOptions["time"].Given,
			"partition %s ends a job after %s unless told otherwise; set `time` in slurm.sbatch_options", p.Name, p.DefaultTime)
	}
	return quirks
}

// rehearse asks Slurm whether it would take the smallest job. A refusal is only a warning: a task may bring what is lacking.
func (c *session) rehearse(ctx context.Context, f *facts) (r request, accepted bool, err error) {
	r = request{name: checkJobName, partition: f.partitions[0], federatedAs: f.federatedAs, place: domain.Placement{Nodes: 1, CPUs: 1, MemoryGB: 0.5}}
	if p, known := f.partition(c.settings("").CPUPartition); known {
		r.partition = p
	}
	var warnings []string
	if r.options, warnings, err = userOptions(c.settings(r.partition.Name), &task.Task{}); err != nil {
		return r, false, err
	}
	for _, warning := range warnings {
		progress.Warn(ctx, "slurm/%s: %s", c.name, warning)
	}
	out, err := c.sbatch(ctx, r, f, []string{"--test-only", "--wrap=true"})
	if err != nil || !out.failed {
		return r, err == nil, err
	}
	step := advice(out.complaint())
	if step == "" && f.config.NeedsAccount && optionValue(r.options, "account") == "" {
		step = advice("account")
	}
	progress.Warn(ctx, "slurm/%s: partition %s would refuse a job of 1 CPU: %s%s", c.name, r.partition.Name, out.complaint(), step)
	return r, false, nil
}

// checkFolder says what is known of the folder for new clusters. To probe it takes a short job.
func (c *session) checkFolder(ctx context.Context, r request, probe bool) (string, error) {
	b, err := c.newBase()
	if err != nil {
		return "", err
	}
	agent, err := c.relay.InstallAgent(ctx, b.agents())
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, c.unsharedAdvice())
	}
	if probe {
		argv := []string{"srun", "--immediate=" + probeQueue, "--job-name=" + checkJobName, "--partition=" + r.partition.Name, "--ntasks=1", "--time=1", "--chdir=/"}
		if r.federatedAs != "" {
			argv = append(argv, "--clusters="+r.federatedAs)
		}
		for _, name := range []string{"account", "qos", "reservation", "constraint", "wckey", "comment"} {
			if value := cmp.Or(optionValue(r.options, name), c.env["SBATCH_"+strings.ToUpper(name)]); value != "" {
				argv = append(argv, slurmtext.Option{Name: name, Value: value}.Arg())
			}
		}
		// Not cancelled: a killed srun would leave its job behind.
		out, err := c.call(context.WithoutCancel(ctx), append(argv, "/bin/sh", "-c", c.preflight(agent)+"echo "+probePassed))
		switch _, cause, complained := strings.Cut(out.said, jobdir.Complaint); {
		case err != nil:
			return "", err
		case complained:
			cause, _, _ = strings.Cut(cause, "\n")
			return "", fmt.Errorf("node %s", cause)
		case strings.Contains(out.stdout, probePassed):
			return fmt.Sprintf("files in %s, which the nodes share", b), nil
		}
		progress.Warn(ctx, "slurm/%s: got no node at once to test whether %s is shared (%s); the first launch will tell", c.name, b, out.complaint())
	}
	if ran, err := c.relay.Run(ctx, relay.Command{Argv: []string{agent, "version"}}); err != nil || ran.ExitCode != 0 {
		progress.Warn(ctx, "slurm/%s: the login node may not run programs in %s (is it mounted noexec?); if the nodes may not either, set %s",
			c.name, b, c.setting("workdir"))
	}
	return fmt.Sprintf("files in %s", b), nil
}
