package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

func (a *app) workerPoolCommand() *cobra.Command {
	return commandGroup(&cobra.Command{
		Use:   "pool",
		Short: "Keep workers that are set up once, for many jobs to share",
	}, a.applyWorkerPoolCommand(), a.workerPoolStatusCommand(), a.workerPoolLogsCommand(), a.downWorkerPoolCommand())
}

func (a *app) completeWorkerPools(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, args, prefix,
		func(ctx context.Context) ([]rest.WorkerPool, error) {
			return a.client.WorkerPools(ctx, rest.WorkerPoolStatusBody{})
		},
		func(p rest.WorkerPool) (string, string) { return p.Name, string(p.Status) })
}

func (a *app) poolFlag(cmd *cobra.Command, name *string, usage string) {
	cmd.Flags().StringVarP(name, "pool", "p", "", usage)
	_ = cmd.RegisterFlagCompletionFunc("pool", a.completeWorkerPools) // the flag exists
}

func (a *app) applyWorkerPoolCommand() *cobra.Command {
	var (
		flags  taskFlags
		ofFile []string // the names of those flags
		body   rest.WorkerPoolApplyBody
	)
	cmd := &cobra.Command{
		Use:   "apply [FILE]",
		Short: "Create a worker pool, or update one",
		Long: `Create a pool from a task file that has a pool section and no run. If the pool exists and the file
gives other workers, they replace the old ones, whose jobs run to their end.
It returns once the pool is recorded; jobs may be sent at once, and wait for its workers.`,
		Example:           "  aloft jobs pool apply -p eval pool.yaml\n  aloft jobs pool apply -p eval --workers 8",
		ValidArgsFunction: completeFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case body.PoolName == "":
				return usagef("--pool is missing; give the pool a name")
			case len(args) > 1:
				return usagef("unexpected argument %q", args[1])
			case len(args) == 0 && body.Workers == nil:
				return usagef("give the pool's file, or --workers")
			case len(args) == 0 && slices.ContainsFunc(ofFile, cmd.Flags().Changed):
				return usagef("flags that change the workers need the pool's file too")
			case len(args) == 1 && !isTaskFile(args[0]):
				return usagef("%q is not a task file; give the pool's YAML file", args[0])
			}
			return a.applyWorkerPool(cmd.Context(), &flags, body, args)
		},
	}
	a.registerTaskFlags(cmd, &flags)
	cmd.Flags().VisitAll(func(f *pflag.Flag) { ofFile = append(ofFile, f.Name) })
	a.requestFlags(cmd)
	a.poolFlag(cmd, &body.PoolName, "the `NAME` of the pool")
	cmd.Flags().Var(count{&body.Workers, 0}, "workers", "keep exactly this many workers, whatever the file says")
	cmd.Flags().StringVar(&body.Mode, "mode", "", "the `MODE` of an update: rolling, one worker at a time, or blue_green, all once the new ones are ready (default rolling)")
	completeFlag(cmd, "mode", rest.ModeRolling, rest.ModeBlueGreen)
	return cmd
}

func (a *app) applyWorkerPool(ctx context.Context, flags *taskFlags, body rest.WorkerPoolApplyBody, file []string) error {
	overrides, err := flags.overrides(a.config)
	if err != nil {
		return err
	}
	what, send := "apply pool "+printable(body.PoolName), func() error { return nil }
	if len(file) > 0 {
		e, err := a.readEntry(file, overrides, (*task.File).PoolNotices)
		if err != nil {
			return err
		}
		if err := e.checkCandidates(); err != nil {
			return err
		}
		paths, err := localPaths(e.file, true)
		if err != nil {
			return err
		}
		body.Task, body.TaskSource = e.text, rest.TaskSource{Filename: e.filename, Overrides: overrides}
		send = func() error { return a.sendSources(ctx, e, paths, &body.TaskSource) }
	}
	if err := a.connect(); err != nil {
		return err
	}
	if err := a.confirm(ctx, false, "About to "+what+"."); err != nil {
		return err
	}
	if err := send(); err != nil {
		return err
	}
	id, err := submit(ctx, a, client.ApplyWorkerPool, body)
	if err != nil {
		return err
	} else if a.async {
		return a.saySubmitted(id, what)
	}
	pool, err := follow[rest.WorkerPoolApplied](ctx, a, id, a.phasesOnStderr(a.verbose))
	if err == nil {
		a.mark(rest.MarkDone, fmt.Sprintf("Applied version %d of pool %s", pool.Version, pool.Name))
		a.say("  Watch:  aloft jobs pool status %s\n  Use:    aloft jobs launch --pool %[1]s ENTRY\n  Remove: aloft jobs pool down %[1]s", pool.Name)
	}
	return err
}

func (a *app) downWorkerPoolCommand() *cobra.Command {
	var body rest.WorkerPoolDownBody
	cmd := &cobra.Command{
		Use:               "down [POOL...]",
		Short:             "Take worker pools down",
		Long:              "Take pools down with their workers, and wait until they are gone. One that has unfinished jobs is refused.",
		Example:           "  aloft jobs cancel --pool eval && aloft jobs pool down eval\n  aloft jobs pool down -a -y",
		ValidArgsFunction: a.completeWorkerPools,
		RunE: func(cmd *cobra.Command, args []string) error {
			if body.PoolNames = args; body.All == (len(args) > 0) {
				return usagef("name a pool, or pass -a for all of yours, but not both")
			}
			if err := a.connect(); err != nil {
				return err
			}
			what := "take down all of your worker pools"
			if !body.All {
				what = "take down " + plural(len(args), "worker pool") + ": " + printable(strings.Join(args, ", "))
			}
			if err := a.confirm(cmd.Context(), body.All, "About to "+what+"."); err != nil {
				return err
			}
			return carryOut(cmd.Context(), a, client.DownWorkerPools, body, what)
		},
	}
	cmd.Flags().BoolVarP(&body.All, "all", "a", false, "all of your pools")
	cmd.Flags().BoolVarP(&body.Purge, "purge", "p", false, "cancel unfinished jobs, and forget the workers whose site cannot be reached")
	a.requestFlags(cmd)
	return cmd
}
