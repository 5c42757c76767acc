package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// requestHints says how to get back to a request.
func requestHints(id string) string {
	return fmt.Sprintf("  Attach: aloft api logs %s\n  Cancel: aloft api cancel %[1]s", id)
}

// jobHints says how to get back to a job.
func jobHints(cluster string, id int) string {
	return fmt.Sprintf("  Attach: aloft logs %s %d\n  Cancel: aloft cancel %[1]s %[2]d", cluster, id)
}

// submit starts a request, and keeps what Ctrl-C must say about it.
func submit[B any](ctx context.Context, a *app, op client.Operation, body B) (string, error) {
	id, err := a.client.Submit(ctx, op, body)
	if id == "" {
		return "", err
	}
	news := "Detached; the request goes on."
	if err != nil {
		news = "Interrupted before the server answered. If it got the request, that goes on."
	}
	if a.detached != "" {
		a.detached += "\n"
	}
	a.detached += news + "\n" + requestHints(id)
	return id, err
}

// inquire starts a request that changes nothing, shows its log on stderr, and returns its result.
func inquire[T, B any](ctx context.Context, a *app, op client.Operation, body B) (result T, err error) {
	id, err := a.client.Submit(ctx, op, body)
	if err != nil {
		return result, err
	}
	return follow[T](ctx, a, id, a.phasesOnStderr(a.verbose))
}

// follow shows a request's log until it ends, and returns its result.
func follow[T any](ctx context.Context, a *app, id string, log *phaseWriter) (result T, err error) {
	log.login = func(session string) error { return a.answerLogin(ctx, session) }
	err = a.client.RequestLog(ctx, id, client.Window{Follow: true}, log)
	if err = cmp.Or(err, log.Close()); err != nil {
		return result, err
	}
	return client.Result[T](ctx, a.client, id)
}

// saySubmitted is the end of an --async command. Stdout gets the id alone, for scripts.
func (a *app) saySubmitted(id, what string) error {
	a.say("Submitted the request to %s.\n%s", what, requestHints(id))
	return a.print("%s", id)
}

// showJob copies a job's log to stdout, says how the job ended, and ends the command as the job did.
func (a *app) showJob(ctx context.Context, job client.Job, window client.Window) error {
	cluster := job.Cluster.ClusterName
	out, flush := a.jobOutput()
	err := a.client.JobLog(ctx, &job, window, out)
	err = cmp.Or(err, flush())
	if job.ID != nil && window.Follow {
		a.detached = fmt.Sprintf("Detached; job %d goes on.\n%s", *job.ID, jobHints(cluster, *job.ID))
	}
	if domain.KindOf(err) == domain.ErrNotFound {
		a.fail(err)
		return exitCode(domain.ExitNotFound)
	} else if err != nil {
		return err
	}
	if job.ID == nil {
		return fmt.Errorf("the server did not say which job this log is of; see how it ended with `aloft queue %s`", cluster)
	}
	jobs, err := a.client.Queue(ctx, rest.QueueBody{ClusterRef: job.Cluster, JobIDs: []int{*job.ID}, AllUsers: true})
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		a.fail(fmt.Errorf("cluster %s no longer has job %d; see `aloft events %[1]s`", cluster, *job.ID))
		return exitCode(domain.ExitNotFound)
	}
	status := jobs[0].Status
	a.mark(jobEnding(cluster, jobs[0]))
	if status == domain.JobSucceeded || !status.Finished() && !window.Follow { // as in sky, a look at a running job is no failure
		return nil
	}
	return exitCode(status.ExitCode())
}

// jobEnding is the line that closes a job's log.
func jobEnding(cluster string, job rest.Job) (mark, text string) {
	text = fmt.Sprintf("Job %d on %s: %s", job.JobID, cluster, job.Status)
	if !job.Status.Finished() {
		return rest.MarkPhase, text
	}
	mark = rest.MarkDone
	if job.Status != domain.JobSucceeded {
		mark = rest.MarkFailed
		if job.ExitCode != nil && *job.ExitCode != 0 {
			text += " with exit code " + strconv.Itoa(*job.ExitCode)
		}
	}
	if took := jobDuration(job); took != "" {
		text += " (" + took + ")"
	}
	if job.Reason != "" {
		text += ": " + printable(job.Reason)
	}
	return mark, text
}

func jobDuration(job rest.Job) string {
	switch {
	case job.StartAt == nil:
		return ""
	case job.EndAt == nil:
		return formatDuration(time.Since(timeOf(*job.StartAt)))
	}
	return formatDuration(timeOf(*job.EndAt).Sub(timeOf(*job.StartAt)))
}
