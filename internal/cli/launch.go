package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

const entryHelp = `ENTRY is a task file, or a command. Put -- before a command that has flags of its own.
The job's output is followed, and the exit code is its outcome. Ctrl-C detaches and leaves it running.`

// submission is a launch or an exec.
type submission struct {
	op     client.Operation
	flags  taskFlags
	body   rest.LaunchBody
	detach bool
}

func (a *app) submissionFlags(cmd *cobra.Command, s *submission, clusterUsage string) {
	a.registerTaskFlags(cmd, &s.flags)
	a.requestFlags(cmd)
	a.outputFlag(cmd)
	cmd.Flags().StringVarP(&s.body.ClusterName, "cluster", "c", "", clusterUsage)
	cmd.Flags().BoolVarP(&s.detach, "detach-run", "d", false, "return once the job is queued")
	cmd.Flags().BoolVar(&s.body.Dryrun, "dryrun", false, "check the task and show where it would run, and with -v its pod; upload and start nothing")
	completeFlagWith(cmd, "cluster", func(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.completeClusters(cmd, nil, prefix)
	})
}

func (a *app) launchCommand() *cobra.Command {
	s := &submission{op: client.Launch}
	cmd := &cobra.Command{
		Use:   "launch [ENTRY...]",
		Short: "Run a task on a new or existing cluster",
		Long:  "Create or reuse a cluster, copy the workdir and file_mounts, run setup, and then run the task.\n" + entryHelp,
		Example: `  aloft launch task.yaml
  aloft launch -c dev task.yaml --env LR=3e-4 --secret HF_TOKEN
  aloft launch --num-nodes 2 --down -- python train.py --epochs 3`,
		ValidArgsFunction: completeFiles,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.runTask(cmd.Context(), s, args) },
	}
	a.submissionFlags(cmd, s, "the cluster's `NAME`; without it, one is made up")
	idleFlags(cmd, &s.body.IdleMinutes, &s.body.WaitFor)
	retryFlag(cmd, &s.body.RetryUntilUp)
	cmd.Flags().BoolVar(&s.body.Down, "down", false, "delete the cluster once its jobs have ended, or after the idle minutes")
	cmd.Flags().BoolVar(&s.body.NoSetup, "no-setup", false, "skip setup")
	cmd.Flags().BoolVar(&s.body.Fast, "fast", false, "if the cluster is up, skip setup and file_mounts")
	return cmd
}

func (a *app) execCommand() *cobra.Command {
	s := &submission{op: client.Exec}
	cmd := &cobra.Command{
		Use:               "exec CLUSTER ENTRY...",
		Short:             "Run a task on a cluster that is up",
		Long:              "Copy the workdir and queue the task's run script. Setup and file_mounts are skipped.\n" + entryHelp,
		Example:           "  aloft exec dev task.yaml\n  aloft exec dev --gpus H100:1 -- nvidia-smi -L",
		ValidArgsFunction: firstArg(a.completeClusters, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			if s.body.ClusterName != "" {
				args = append([]string{s.body.ClusterName}, args...)
			}
			if err := needs("CLUSTER", "ENTRY", "...")(cmd, args); err != nil {
				return err
			}
			s.body.ClusterName = args[0]
			for _, name := range []string{"cpus", "memory", "disk-size", "disk-tier", "ports"} {
				if cmd.Flags().Changed(name) {
					a.warn("--%s has no effect on exec, which uses the cluster as it is", name)
				}
			}
			o := &s.flags.typed
			o.CPUs, o.Memory, o.DiskSize, o.DiskTier, o.Ports = "", "", "", "", nil
			return a.runTask(cmd.Context(), s, args[1:])
		},
	}
	a.submissionFlags(cmd, s, "the cluster's `NAME`, in place of the first argument")
	return cmd
}

func (a *app) runTask(ctx context.Context, s *submission, words []string) error {
	e, paths, err := a.prepare(s, words)
	if err != nil {
		return err
	}
	if err := a.connect(); err != nil {
		return err
	}
	if !s.body.Dryrun {
		if s.op == client.Launch && a.interactive && !a.yes {
			if err := a.confirmLaunch(ctx, s.body); err != nil {
				return err
			}
		}
		if err := a.sendSources(ctx, e, paths, &s.body.TaskSource); err != nil {
			return err
		}
	}
	id, err := submit(ctx, a, s.op, s.body)
	switch {
	case err != nil:
		return err
	case a.async && a.output.json:
		return printJSON(a.console, accepted{RequestID: id, ClusterName: s.body.ClusterName})
	case a.async:
		return a.saySubmitted(id, string(s.op[1:]))
	}
	log := a.phasesOnStderr(a.verbose)
	if s.body.Dryrun && !a.output.json { // its log is the plan
		log = a.phasesOnStdout(a.verbose)
	}
	launched, err := follow[rest.Launched](ctx, a, id, log)
	if err != nil {
		return err
	}
	a.noteLaunch(ctx, s, launched)
	return a.finishTask(ctx, s, id, launched)
}

// prepare fills in the body's task and finds the paths to upload. It needs no server.
func (a *app) prepare(s *submission, words []string) (*entry, []string, error) {
	if a.output.json && !s.detach && !a.async && !s.body.Dryrun {
		return nil, nil, usagef("-o json needs -d, --async or --dryrun: otherwise standard output is the job's")
	}
	if s.body.ClusterName != "" || s.op == client.Exec {
		if err := domain.CheckClusterName(s.body.ClusterName); err != nil {
			return nil, nil, err
		}
	}
	overrides, err := s.flags.overrides(a.config)
	if err != nil {
		return nil, nil, err
	}
	e, err := a.readEntry(words, overrides, (*task.File).ClusterNotices)
	if err == nil && s.op == client.Launch {
		err = e.checkCandidates()
	}
	if err != nil {
		return nil, nil, err
	}
	s.body.Task, s.body.Filename, s.body.Overrides = e.text, e.filename, e.overrides
	s.body.EntrypointCommand = commandLine(a.args, e.file)
	paths, err := localPaths(e.file, s.op == client.Launch)
	return e, paths, err
}

// sendSources uploads the paths, and puts their ids and any git credentials in source.
func (a *app) sendSources(ctx context.Context, e *entry, paths []string, source *rest.TaskSource) (err error) {
	if source.GitToken, source.GitSSHKey, err = e.gitCredentials(); err != nil {
		return err
	}
	if source.BucketAccounts, err = e.bucketAccounts(); err != nil {
		return err
	}
	source.Uploads, err = a.upload(ctx, e.file, paths)
	return err
}

// accepted is the JSON of a request that was not waited for.
type accepted struct {
	RequestID   string `json:"request_id"`
	ClusterName string `json:"cluster_name,omitempty"` // unless the server is to make one up
}

func (a *app) finishTask(ctx context.Context, s *submission, requestID string, launched rest.Launched) error {
	switch {
	case a.output.json:
		return printJSON(a.console, struct {
			RequestID string `json:"request_id"`
			rest.Launched
		}{requestID, launched})
	case s.body.Dryrun:
		if plan := launched.Plan; a.verbose && plan != nil && len(plan.Offers) > 0 {
			return a.write(a.stdout, plan.Offers[0].Manifest)
		}
		return nil
	case launched.JobID == nil:
		a.say("Cluster %s is up. The task has nothing to run; queue a job with `aloft exec %[1]s ENTRY`.", launched.ClusterName)
		return nil
	case s.detach:
		a.sayJobHints(launched)
		return nil
	}
	cluster := rest.ClusterRef{ClusterName: launched.ClusterName, ClusterHash: launched.ClusterHash}
	return a.showJob(ctx, client.Job{Cluster: cluster, ID: launched.JobID}, client.Window{Follow: true})
}

// sayJobHints follows the line of the request's log that says the job was submitted.
func (a *app) sayJobHints(launched rest.Launched) {
	a.say("%s", jobHints(launched.ClusterName, *launched.JobID))
}

// confirmLaunch asks before a launch that would take nodes.
func (a *app) confirmLaunch(ctx context.Context, body rest.LaunchBody) error {
	question := "About to launch a new cluster."
	if name := body.ClusterName; name != "" {
		clusters, err := a.client.Status(ctx, rest.StatusBody{ClusterNames: []string{name}, AllUsers: true})
		switch {
		case err != nil:
			return err
		case len(clusters) > 0 && clusters[0].Status == domain.ClusterStopped:
			return a.ask(ctx, fmt.Sprintf("About to start the stopped cluster %s.", name))
		case len(clusters) > 0:
			return nil
		}
		question = fmt.Sprintf("About to launch a new cluster, %s.", name)
	}
	// Its log is the table of places.
	if _, err := inquire[rest.Plan](ctx, a, client.Optimize, rest.DagBody{Dag: body.Task, TaskSource: body.TaskSource}); err != nil {
		return err
	}
	return a.ask(ctx, question)
}
