package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// workersShown is how many of a pool's workers a status lists without -a.
const workersShown = 10

func (a *app) workerPoolStatusCommand() *cobra.Command {
	var (
		body rest.WorkerPoolStatusBody
		all  bool
	)
	cmd := &cobra.Command{
		Use:               "status [POOL...]",
		Short:             "List worker pools and their workers",
		Long:              "List your pools, and then their workers. WORKERS is how many are ready, of how many the pool wants now.",
		Example:           "  aloft jobs pool status\n  aloft jobs pool status eval -o json",
		ValidArgsFunction: a.completeWorkerPools,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			body.PoolNames = args
			pools, err := a.client.WorkerPools(cmd.Context(), body)
			if err != nil {
				return err
			}
			for _, name := range args {
				if !slices.ContainsFunc(pools, func(p rest.WorkerPool) bool { return p.Name == name }) {
					return a.orNotFound(domain.Errorf(domain.ErrNotFound, "you have no worker pool %q; `aloft jobs pool status -u` lists everyone's", name))
				}
			}
			switch {
			case a.output.json:
				return printList(a.console, pools)
			case len(pools) == 0:
				return a.print("No worker pools.")
			}
			return a.print("%s", a.workerPoolText(pools, body.AllUsers, all))
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "show every worker, and not 10 of each pool")
	cmd.Flags().BoolVarP(&body.AllUsers, "all-users", "u", false, "list the pools of all users")
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show details in full")
	a.outputFlag(cmd)
	return cmd
}

func (a *app) workerPoolText(pools []rest.WorkerPool, users, all bool) string {
	heads := newTable("NAME", "USER", "WORKSPACE", "VERSION", statusColumn, "WORKERS", "WAITING JOBS", "REQUESTED", "SCALING", "CREATED")
	workers, shown := newTable("POOL", "WORKER", "VERSION", "CLUSTER", "INFRA", "RESOURCES", statusColumn, "LAUNCHED", "JOBS", "DETAILS"), 0
	var notes []string
	brief := func(text string) string {
		if a.verbose {
			return text
		}
		return truncate(strings.Join(strings.Fields(text), " "), maxDetailsWidth)
	}
	for _, p := range pools {
		ready := 0
		for i, w := range p.Workers {
			if w.Status == rest.WorkerReady {
				ready++
			}
			if all || i < workersShown {
				shown++
				workers.add(p.Name, strconv.Itoa(w.ID), strconv.Itoa(w.Version), w.Name, w.Infra, w.ResourcesStr, string(w.Status),
					ago(new(float64(w.LaunchedAt))), brief(strings.Trim(fmt.Sprint(w.UsedBy), "[]")), brief(w.Details))
			}
		}
		heads.add(p.Name, p.UserName, p.Workspace, strconv.Itoa(p.Version), string(p.Status), fmt.Sprintf("%d/%d", ready, p.TargetWorkers),
			strconv.Itoa(p.WaitingJobs), p.RequestedResources, p.Policy, ago(new(float64(p.Uptime))))
		if more := len(p.Workers) - workersShown; more > 0 && !all {
			notes = append(notes, fmt.Sprintf("Pool %s has %d more; -a shows them.", p.Name, more))
		}
		if p.Failure != "" {
			notes = append(notes, a.outs.paintMark(rest.MarkWarning+p.Name+": "+printableLines(p.Failure)+" See `aloft jobs pool logs "+p.Name+"`."))
		}
	}
	if !users {
		heads.drop("USER")
	}
	if !slices.ContainsFunc(pools, func(p rest.WorkerPool) bool { return elsewhere(p.Workspace) }) {
		heads.drop("WORKSPACE")
	}
	parts := []string{heads.render(a.outs)}
	if shown > 0 {
		parts = append(parts, workers.render(a.outs))
	}
	return strings.Join(append(parts, notes...), "\n\n")
}

func (a *app) workerPoolLogsCommand() *cobra.Command {
	var (
		window     windowFlags
		controller bool
	)
	cmd := &cobra.Command{
		Use:   "logs POOL [WORKER...]",
		Short: "Show the launch and setup of a pool's workers",
		Long: `Show the launch and then the setup of each worker that is named, or else of the latest.
--controller shows the pool's own log instead: which workers came and went, and why. A job's output is in aloft jobs logs.`,
		Example:           "  aloft jobs pool logs eval 2\n  aloft jobs pool logs eval --controller --no-follow",
		ValidArgsFunction: a.completeWorkerPools,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("POOL is missing; `aloft jobs pool status` lists them")
			}
			part, workers := window.window(), []int{0}
			body := rest.WorkerPoolLogsBody{PoolName: args[0], Follow: &part.Follow, Tail: part.Tail}
			if len(args) > 1 {
				workers = nil
			}
			for _, word := range args[1:] {
				number, err := strconv.Atoi(word)
				if workers = append(workers, number); err != nil || number < 1 || controller {
					return usagef("unexpected argument %q; give workers' numbers, or else --controller", word)
				}
			}
			if controller {
				body.Target = rest.TargetController
			}
			if err := a.connect(); err != nil {
				return err
			}
			for _, body.WorkerID = range workers {
				if err := a.client.WorkerPoolLog(cmd.Context(), body, a.stdout); err != nil {
					return a.orNotFound(err)
				}
			}
			return nil
		},
	}
	window.register(cmd)
	cmd.Flags().BoolVar(&controller, "controller", false, "show the pool's own log")
	return cmd
}
