package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) managedSSHCommand() *cobra.Command {
	var (
		task   string
		worker *int
		tty    ttyFlags
	)
	cmd := &cobra.Command{
		Use:   "ssh ID [-- COMMAND...]",
		Short: "Open a shell or run a command on a managed job's node",
		Long: `Log in to a node of a job that is running, or that failed and still holds its nodes by --hold-on-failure.
As with ssh, the words of COMMAND are joined for the node's shell, and the exit code is the command's, or 255.`,
		Example:           "  aloft jobs ssh 7\n  aloft jobs ssh 7 --task trainer --worker 1 -- nvidia-smi",
		ValidArgsFunction: firstArg(a.completeManaged(false), cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
				return usagef("missing ID")
			}
			if _, err := jobIDs(args[:1], managedLister); err != nil {
				return err
			}
			ctx, command := cmd.Context(), args[1:]
			job, err := a.findManaged(ctx, args[:1], "")
			if err != nil {
				return a.endAsSSH(ctx, err)
			}
			cluster, err := clusterOf(job, task)
			if err != nil {
				return a.endAsSSH(ctx, err)
			}
			return a.endAsSSH(ctx, a.ssh(ctx, cluster, cmp.Or(worker, new(0)), strings.Join(command, " "), tty.wanted(a.stdin, command)))
		},
	}
	cmd.Flags().StringVar(&task, "task", "", "the `TASK` to reach, by name or index, if several hold nodes")
	workerFlag(cmd, &worker)
	tty.register(cmd)
	return cmd
}

// clusterOf names the cluster of the given task or, for "", of the only task that has one.
func clusterOf(job rest.JobOutcome, task string) (string, error) {
	tasks, status, subject := job.Tasks, job.Status, fmt.Sprintf("job %d", job.JobID)
	if task != "" {
		t, err := findTask(job, task)
		if err != nil {
			return "", err
		}
		tasks, status, subject = []rest.ManagedTask{t}, t.Status, "task "+taskLabel(t)+" of "+subject
	}
	holding := slices.DeleteFunc(slices.Clone(tasks), func(t rest.ManagedTask) bool {
		return t.CurrentClusterName == nil || t.Status != domain.TaskRunning && t.Status != domain.TaskCancelling && !t.Status.Finished()
	})
	switch {
	case len(holding) == 1:
		return *holding[0].CurrentClusterName, nil
	case len(holding) > 1:
		return "", fmt.Errorf("several tasks of %s hold nodes: %s; choose one with --task", subject, taskList(holding))
	case status.Finished():
		return "", fmt.Errorf("%s is %s and holds no nodes; to look around after a failure, launch with --hold-on-failure 10m", subject, status)
	}
	return "", fmt.Errorf("%s is %s and holds no nodes yet; try again when `aloft jobs queue %d` shows it RUNNING", subject, status, job.JobID)
}
