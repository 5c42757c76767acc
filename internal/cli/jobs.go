package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) queueCommand() *cobra.Command {
	var body rest.QueueBody
	cmd := &cobra.Command{
		Use:   "queue [CLUSTER...]",
		Short: "List clusters' jobs",
		Long: `List the jobs of your clusters, or of those that match the names and globs, newest first.
The JSON is one list, in which each job also has its cluster_name.`,
		Example:           "  aloft queue dev\n  aloft queue -s -o json",
		ValidArgsFunction: a.completeClusters,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.queue(cmd.Context(), args, body) },
	}
	cmd.Flags().BoolVarP(&body.SkipFinished, "skip-finished", "s", false, "leave out the jobs that have ended")
	cmd.Flags().BoolVarP(&body.AllUsers, "all-users", "u", false, "list the jobs of all users")
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show more columns")
	a.outputFlag(cmd)
	return cmd
}

type clusterJob struct {
	ClusterName string `json:"cluster_name"`
	rest.Job
}

func (a *app) queue(ctx context.Context, patterns []string, body rest.QueueBody) error {
	if err := a.connect(); err != nil {
		return err
	}
	names, err := a.clusterNames(ctx, patterns, body.AllUsers)
	if err != nil {
		return err
	}
	var (
		all     []clusterJob
		tables  []string
		outcome error
	)
	for _, name := range names {
		body.ClusterName = name
		jobs, err := a.client.Queue(ctx, body)
		if err != nil && (len(names) == 1 || domain.KindOf(err) == "") {
			return err
		} else if err != nil {
			a.fail(err)
			outcome = exitCode(exitFailure)
			continue
		}
		for _, job := range jobs {
			all = append(all, clusterJob{name, job})
		}
		if len(jobs) == 0 {
			tables = append(tables, "No jobs on "+name+".")
		} else {
			tables = append(tables, "Jobs on "+name+"\n"+jobTable(jobs, a.verbose).render(a.outs))
		}
	}
	switch {
	case a.output.json:
		err = printList(a.console, all)
	case len(names) == 0:
		err = a.print("No clusters.")
	case len(tables) > 0:
		err = a.print("%s", strings.Join(tables, "\n\n"))
	}
	if err != nil {
		return err
	}
	return outcome
}

func jobTable(jobs []rest.Job, verbose bool) *table {
	t := newTable("ID", "NAME", "USER", "SUBMITTED", "STARTED", "DURATION", "RESOURCES", statusColumn, "EXIT")
	if verbose {
		t.header = append(t.header, "LOG", "REASON")
	}
	for _, job := range jobs {
		exit := ""
		if job.ExitCode != nil {
			exit = strconv.Itoa(*job.ExitCode)
		}
		t.add(strconv.Itoa(job.JobID), job.JobName, job.Username, ago(&job.SubmittedAt), ago(job.StartAt), jobDuration(job),
			job.Resources, string(job.Status), exit, job.LogPath, job.Reason)
	}
	return t
}

func (a *app) cancelCommand() *cobra.Command {
	var body rest.CancelBody
	cmd := &cobra.Command{
		Use:               "cancel CLUSTER [ID...]",
		Short:             "Cancel jobs on a cluster",
		Long:              "Cancel jobs and wait until their processes have ended. With no id, cancel the latest unfinished job.",
		Example:           "  aloft cancel dev 3 4\n  aloft cancel dev -a",
		Args:              needs("CLUSTER", "..."),
		ValidArgsFunction: a.completeJobs(true),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			body.ClusterName = args[0]
			if body.JobIDs, err = jobIDs(args[1:], "aloft queue"); err != nil {
				return err
			}
			return a.cancel(cmd.Context(), body)
		},
	}
	cmd.Flags().BoolVarP(&body.All, "all", "a", false, "all of your jobs on the cluster")
	cmd.Flags().BoolVarP(&body.AllUsers, "all-users", "u", false, "the jobs of all users on the cluster")
	a.requestFlags(cmd)
	return cmd
}

func (a *app) cancel(ctx context.Context, body rest.CancelBody) error {
	sweeping := body.All || body.AllUsers
	what := "the latest unfinished job"
	switch {
	case sweeping && len(body.JobIDs) > 0:
		return usagef("-a and -u mean every job; drop either them or the ids")
	case body.AllUsers:
		what = "the jobs of all users"
	case body.All:
		what = "all of your jobs"
	case len(body.JobIDs) > 0:
		what = idList(body.JobIDs)
	}
	what = "cancel " + what + " on " + body.ClusterName
	if err := a.connectTo(body.ClusterName); err != nil {
		return err
	}
	if err := a.confirm(ctx, sweeping, "About to "+what+"."); err != nil {
		return err
	}
	id, err := submit(ctx, a, client.Cancel, body)
	if err != nil {
		return err
	}
	if a.async {
		return a.saySubmitted(id, what)
	}
	// The log says which jobs were cancelled: some may have ended already.
	_, err = follow[struct{}](ctx, a, id, a.phasesOnStderr(a.verbose))
	return err
}

// connectTo is connect for a command about one cluster, whose name it checks first.
func (a *app) connectTo(cluster string) error {
	if err := domain.CheckClusterName(cluster); err != nil {
		return err
	}
	return a.connect()
}
