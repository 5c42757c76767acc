package api

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// detailedAttempts is how many of a task's latest attempts /jobs/detail tells of.
const detailedAttempts = 50

func (s *server) jobDetail(ctx context.Context, user domain.User, ref rest.ManagedRef) (rest.JobDetail, error) {
	job, err := s.managedJob(ctx, user, ref)
	if err != nil {
		return rest.JobDetail{}, err
	}
	records, err := s.Store.AttemptRecords(ctx, job.ID, detailedAttempts)
	if err != nil {
		return rest.JobDetail{}, err
	}
	rows, err := s.jobRows(ctx, user, job)
	byTask := map[int][]domain.AttemptRecord{}
	for _, a := range records {
		byTask[a.Task] = append(byTask[a.Task], a)
	}
	detail := rest.JobDetail{JobID: job.ID, Status: job.Status(), Now: rest.Seconds(time.Now())}
	for _, t := range job.Tasks {
		task := rest.TaskDetail{ManagedTask: rows[t.Index], Attempts: []rest.AttemptDetail{}}
		for _, story := range job.Timeline(t.Index, byTask[t.Index]) {
			task.Attempts = append(task.Attempts, attemptDetail(story))
		}
		detail.Tasks = append(detail.Tasks, task)
	}
	if user.Role == domain.RoleAdmin && slices.ContainsFunc(job.Tasks, func(t domain.ManagedTask) bool { return t.Attempt > 0 }) {
		detail.WorkflowPath = new(s.TemporalUIPath + "/namespaces/" + url.PathEscape(s.TemporalNamespace) + "/workflows/" + url.PathEscape(job.WorkflowID()))
	}
	return detail, err
}

func attemptDetail(story domain.AttemptStory) rest.AttemptDetail {
	a := rest.AttemptDetail{
		Number: story.Number, ClusterHash: story.ClusterID, Handle: story.Handle, Nodes: []string{}, Ending: story.Ending, Cause: story.EndCause, ExitCodes: story.ExitCodes,
	}
	if story.Placement != nil {
		a.Infra = story.Placement.Infra()
	}
	for _, node := range story.Nodes {
		a.Nodes = append(a.Nodes, node.Name)
	}
	for _, p := range story.Phases {
		a.Phases = append(a.Phases, rest.AttemptPhase{Kind: p.Kind, Start: rest.Seconds(p.Start), End: rest.OptionalSeconds(p.End)})
	}
	return a
}

func (s *server) jobTaskFile(ctx context.Context, user domain.User, ref rest.ManagedRef) (file rest.JobTaskFile, err error) {
	job, err := s.managedJob(ctx, user, ref)
	if err != nil {
		return file, err
	}
	var secrets []string
	for _, t := range job.Tasks { // each has the whole file, and its own secrets
		spec, err := s.Store.Task(ctx, t.SpecID)
		if err != nil || spec.Text == "" {
			return rest.JobTaskFile{}, err
		}
		file.Text, secrets = spec.Text, append(secrets, spec.Secrets()...)
	}
	file.Text, err = taskfile.HideSecrets(file.Text, secrets)
	return file, err
}
