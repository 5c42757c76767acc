package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// windowFlags are --follow, --no-follow and --tail.
type windowFlags struct {
	follow *bool
	tail   *int
}

func (w *windowFlags) register(cmd *cobra.Command) {
	toggleFlags(cmd, &w.follow, "follow", "keep printing until the log ends (the default)", "print what there is and return")
	cmd.Flags().Var(count{&w.tail, 0}, "tail", "start this many lines from the end; 0 is the whole log")
}

func (w *windowFlags) window() client.Window {
	return client.Window{Follow: w.follow == nil || *w.follow, Tail: *cmp.Or(w.tail, new(0))}
}

func (a *app) logsCommand() *cobra.Command {
	var (
		window                      windowFlags
		status, syncDown, provision bool
		worker                      *int
	)
	cmd := &cobra.Command{
		Use:   "logs CLUSTER [ID...]",
		Short: "Show a job's log",
		Long: `Print a job's log, by default the latest job's, and follow it until the job ends.
The exit code is the job's outcome. --status and --sync-down take several ids, or '*' for all.`,
		Example:           "  aloft logs dev\n  aloft logs dev 3 --tail 100 --no-follow\n  aloft logs dev 3 --status\n  aloft logs dev --provision",
		Args:              needs("CLUSTER", "..."),
		ValidArgsFunction: a.completeJobs(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cluster, words := cmd.Context(), rest.ClusterRef{ClusterName: args[0]}, args[1:]
			every := slices.Equal(words, []string{"*"})
			switch {
			case worker != nil:
				return usagef("--worker is not supported: one provision log covers every node; drop the flag")
			case a.output.json && !status && !syncDown:
				return usagef("a log is plain text; -o json goes with --status or --sync-down")
			case provision && len(words) > 0:
				return usagef("--provision is about the cluster, not a job; drop the id")
			case (every || len(words) > 1) && !status && !syncDown:
				return usagef("only one job's log can be shown at a time; give one id, or save several with --sync-down")
			case every:
				words = nil
			}
			ids, err := jobIDs(words, "aloft queue")
			if err != nil {
				return err
			}
			if err := a.connectTo(cluster.ClusterName); err != nil {
				return err
			}
			if provision {
				log := a.phasesOnStdout(true)
				return cmp.Or(a.client.ProvisionLog(ctx, cluster, window.window(), log), log.Close())
			}
			if !status && !syncDown {
				job := client.Job{Cluster: cluster}
				if len(ids) > 0 {
					job.ID = &ids[0]
				}
				return a.showJob(ctx, job, window.window())
			}
			body, err := a.jobsBody(ctx, cluster, ids, every)
			if err != nil {
				return err
			}
			if status {
				return a.jobStatuses(ctx, body)
			}
			return a.saveLogs(ctx, body)
		},
	}
	window.register(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&status, "status", false, "print only the job's status, and exit with its code")
	flags.BoolVarP(&syncDown, "sync-down", "s", false, "save the log as ~/sky_logs/CLUSTER/job-ID.log")
	flags.BoolVar(&provision, "provision", false, "show the log of the cluster's latest launch or start")
	flags.VarP(count{&worker, 0}, "worker", "w", "refused: one provision log covers every node")
	a.outputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("status", "sync-down", "provision")
	cmd.MarkFlagsMutuallyExclusive("status", "sync-down", "tail")
	return cmd
}

func (a *app) jobsBody(ctx context.Context, cluster rest.ClusterRef, ids []int, every bool) (rest.JobsBody, error) {
	body := rest.JobsBody{ClusterRef: cluster}
	for _, id := range ids {
		body.JobIDs = append(body.JobIDs, rest.JobID(id))
	}
	if !every {
		return body, nil
	}
	jobs, err := a.client.Queue(ctx, rest.QueueBody{ClusterRef: cluster, AllUsers: true})
	for _, job := range jobs {
		body.JobIDs = append(body.JobIDs, rest.JobID(job.JobID))
	}
	return body, err
}

// jobStatuses ends with the exit code of the first job that has not succeeded.
func (a *app) jobStatuses(ctx context.Context, body rest.JobsBody) error {
	statuses, err := a.client.JobStatuses(ctx, body)
	if err != nil && domain.KindOf(err) != domain.ErrNotFound {
		return err
	}
	if a.output.json {
		if statuses == nil {
			statuses = map[string]*domain.JobStatus{}
		}
		if err := printJSON(a.console, statuses); err != nil {
			return err
		}
	}
	var ids []int
	for key := range statuses {
		if id, err := strconv.Atoi(key); err == nil { // SkyPilot has the key "null" for no job at all
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return a.noSuchJob(body.ClusterName, err)
	}
	slices.Sort(ids)
	code := domain.ExitSucceeded
	for _, id := range ids {
		status := statuses[strconv.Itoa(id)]
		if status == nil {
			a.fail(fmt.Errorf("cluster %s has no job %d; see `aloft queue %[1]s`", body.ClusterName, id))
			code = cmp.Or(code, domain.ExitNotFound)
			continue
		}
		code = cmp.Or(code, status.ExitCode())
		if !a.output.json {
			if err := a.print("Job %d: %s", id, a.outs.paint(statusColor(*status), string(*status))); err != nil {
				return err
			}
		}
	}
	return exitCode(code)
}

// noSuchJob ends the command, in the server's words if it had any.
func (a *app) noSuchJob(cluster string, err error) error {
	a.fail(cmp.Or(err, fmt.Errorf("cluster %s has no such job; see `aloft queue %[1]s`", cluster)))
	return exitCode(domain.ExitNotFound)
}

func (a *app) saveLogs(ctx context.Context, body rest.JobsBody) error {
	home, err := os.UserHomeDir()
	if err != nil {
		return fmt.Errorf("cannot find ~/sky_logs: %w; set HOME", err)
	}
	remote, err := a.client.LogPaths(ctx, body)
	if domain.KindOf(err) == domain.ErrNotFound || err == nil && len(remote) == 0 {
		return a.noSuchJob(body.ClusterName, err)
	} else if err != nil {
		return err
	}
	saved := map[int]string{}
	for _, id := range slices.Sorted(maps.Keys(remote)) {
		saved[id] = filepath.Join(home, "sky_logs", body.ClusterName, fmt.Sprintf("job-%d.log", id))
		a.showActivity(func() string { return fmt.Sprintf("Saving the log of job %d", id) })
		if err := saveLog(saved[id], func(w io.Writer) error { return a.client.Download(ctx, remote[id], w) }); err != nil {
			return fmt.Errorf("cannot save the log of job %d: %w", id, err)
		}
		if !a.output.json {
			if err := a.print("Job %d: %s", id, saved[id]); err != nil {
				return err
			}
		}
	}
	if a.output.json {
		return printJSON(a.console, saved)
	}
	return nil
}

// saveLog replaces the file at path only with a whole download.
func saveLog(path string, download func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".part-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(download(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
