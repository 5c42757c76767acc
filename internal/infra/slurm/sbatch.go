package slurm

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

// userOptions returns the sbatch options of the settings and the task, by name, and a warning for each that is left out.
func userOptions(set config.SlurmSite, t *task.Task) (options []slurmtext.Option, warnings []string, err error) {
	values := map[string]config.SbatchValue{}
	maps.Copy(values, set.SbatchOptions)
	for _, o := range t.Config.Slurm.SbatchOptions {
		values[o.Name] = config.SbatchValue{Given: !o.Off, Bare: o.Bare, Text: o.Value}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !values[name].Given {
			continue
		}
		o := slurmtext.Option{Name: name, Value: values[name].Text, Bare: values[name].Bare}
		switch instead, err := o.Vet(); {
		case err != nil:
			return nil, nil, domain.Errorf(domain.ErrInvalid, "%v", err)
		case instead != "":
			warnings = append(warnings, fmt.Sprintf("The sbatch option %s is ignored: %s", name, instead))
		default:
			options = append(options, o)
		}
	}
	return options, warnings, nil
}

func optionValue(options []slurmtext.Option, name string) string {
	if i := slices.IndexFunc(options, func(o slurmtext.Option) bool { return o.Name == name }); i >= 0 {
		return options[i].Value
	}
	return ""
}

// request is what one job asks of Slurm.
type request struct {
	name      string
	place     domain.Placement
	partition slurmtext.Partition
	gres      slurmtext.GPUs
	options   []slurmtext.Option // the user's
	// federatedAs keeps the job on its site. A federation offers a job that names no cluster to all of them.
	federatedAs string
	// timeless leaves the time limit to Slurm, where it would otherwise be the partition's.
	timeless bool
}

// wantsMaxTime reports whether the job is to get the longest time that its partition allows.
func (r request) wantsMaxTime() bool {
	return optionValue(r.options, "time") == "" && r.partition.MaxTime > 0
}

// tasksPerNode is the most tasks that the user's options put on one node.
func (r request) tasksPerNode() float64 {
	given := func(name string) float64 {
		n, _ := strconv.ParseUint(optionValue(r.options, name), 10, 32) // sbatch refuses what is no number
		return float64(n)
	}
	return max(1, given("ntasks-per-node"), given("tasks-per-node"), given("ntasks-per-gpu")*float64(r.gres.Count),
		math.Ceil(given("ntasks")/float64(r.place.Nodes)))
}

// argv is the sbatch command, up to the arguments that say what to run.
func (r request) argv(memory config.MemoryFlag) []string {
	argv := []string{"sbatch"}
	for _, o := range r.options {
		if argv = append(argv, o.Arg()); o.Bare {
			argv = append(argv, "--no-requeue") // if the option wants a value after all, it takes this and nothing that matters
		}
	}
	if r.federatedAs != "" {
		argv = append(argv, "--clusters="+r.federatedAs)
	}
	// The user's tasks share a node's CPUs, and do not multiply them.
	tasks := r.tasksPerNode()
	cpusPerTask := math.Ceil(r.place.CPUs / tasks)
	argv = append(argv, "--job-name="+r.name, "--partition="+r.partition.Name, "--nodes="+strconv.Itoa(r.place.Nodes),
		fmt.Sprintf("--cpus-per-task=%.0f", cpusPerTask))

	// In MB, rounded up: Slurm takes 0 for all of a node's memory.
	switch mb := max(1, r.place.MemoryGB*mbPerGB); memory {
	case config.MemoryPerNode:
		argv = append(argv, fmt.Sprintf("--mem=%.0fM", math.Ceil(mb)))
	case config.MemoryPerCPU:
		argv = append(argv, fmt.Sprintf("--mem-per-cpu=%.0fM", math.Ceil(mb/(cpusPerTask*tasks))))
	}
	if r.gres.Count > 0 {
		argv = append(argv, "--gres="+r.gres.String())
	}
	if r.wantsMaxTime() && !r.timeless {
		argv = append(argv, "--time="+r.partition.MaxTime.String())
	}
	return append(argv, "--no-requeue", "--wait-all-nodes=1", "--export=ALL")
}

// memoryFlags returns the ways to ask for memory, in the order in which to try them.
func (s *site) memoryFlags(r request, f *facts) []config.MemoryFlag {
	all := []config.MemoryFlag{config.MemoryPerNode, config.MemoryPerCPU, config.MemoryNone}
	chosen := s.settings("").MemoryFlag
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case optionValue(r.options, "mem-per-cpu") != "" || optionValue(r.options, "mem-per-gpu") != "": // sbatch takes only one
		return []config.MemoryFlag{config.MemoryNone}
	case chosen != "":
		return []config.MemoryFlag{chosen}
	case !f.config.TracksMemory || !slices.ContainsFunc(r.partition.Groups, func(g slurmtext.NodeGroup) bool { return g.MemoryMB > 1 }):
		return []config.MemoryFlag{config.MemoryNone}
	case s.memoryFlag != "":
		return append([]config.MemoryFlag{s.memoryFlag}, slices.DeleteFunc(all, func(m config.MemoryFlag) bool { return m == s.memoryFlag })...)
	}
	return all
}

// sbatch submits a request. A QoS or an account may allow less time than the partition, and a job that asks for
// more never starts. One that asks for none gets the most that all allow, so that comes first, unless the site insists.
func (c *session) sbatch(ctx context.Context, r request, f *facts, last []string, env ...string) (outcome, error) {
	if r.wantsMaxTime() && r.partition.DefaultTime == 0 && f.config.SetsLimits && !c.insistsOnTime.Load() {
		timeless := r
		timeless.timeless = true
		out, err := c.sbatchWithMemory(ctx, timeless, f, last, env)
		if err != nil || !out.refusal() || !slurmtext.DemandsTime(out.complaint()) {
			return out, err
		}
		c.insistsOnTime.Store(true)
	}
	return c.sbatchWithMemory(ctx, r, f, last, env)
}

// refusal reports whether sbatch has refused the request itself, and so left no job.
func (o outcome) refusal() bool {
	return o.failed && slurmtext.SubmittedJob(o.said) == "" && slurmtext.Classify(o.said) == slurmtext.Never
}

// sbatchWithMemory tries the other memory flags if the site refuses one. If it refuses all, the first refusal counts.
func (c *session) sbatchWithMemory(ctx context.Context, r request, f *facts, last, env []string) (outcome, error) {
	var first outcome
	for i, flag := range c.memoryFlags(r, f) {
		out, err := c.call(ctx, append(r.argv(flag), last...), env...)
		if err == nil && !out.failed && i > 0 {
			progress.Warn(ctx, "%s refused Aloft's first way to ask for memory (%s); set %s to %s to save the try",
				c.name, first.complaint(), c.setting("memory_flag"), flag)
			c.mu.Lock()
			c.memoryFlag = flag
			c.mu.Unlock()
		}
		if err != nil || !out.refusal() || !slurmtext.RefusesMemoryFlag(out.complaint()) {
			return out, err
		}
		if i == 0 {
			first = out
		}
	}
	return first, nil
}

// advice returns the next step for one of Slurm's refusals or reasons, to follow it; often there is none.
func advice(words string) string {
	words = strings.ToLower(slurmtext.Gist(words))
	// sinfo's counts include the cores and memory that a site keeps for its system.
	if strings.Contains(words, "node configuration is not available") {
		return "; ask for less with --cpus or --memory, as a site may keep part of each node, or check `constraint` in slurm.sbatch_options"
	}
	for _, a := range []struct{ sign, step string }{
		{"maintenance", "to start before it, set a shorter `time`"},
		{"wall", "set a shorter `time`"},
		{"timelimit", "set a shorter `time`"},
		{"time limit", "check `time`"},
		{"qos", "check `qos` and `account`"},
		{"account", "set `account`"},
		{"reservation", "check `reservation`"},
		{"feature", "check `constraint`"},
		{"wckey", "check `wckey`"},
	} {
		if strings.Contains(words, a.sign) {
			return "; " + a.step + " in slurm.sbatch_options"
		}
	}
	return ""
}
