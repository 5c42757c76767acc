package api

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/plugins"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/plugin"
)

var policyKinds = map[domain.RequestName]plugin.Kind{
	domain.RequestLaunch: plugin.KindLaunch, domain.RequestExec: plugin.KindExec,
	domain.RequestJobsLaunch: plugin.KindJob, domain.RequestOptimize: plugin.KindOptimize, domain.RequestWorkerPoolApply: plugin.KindLaunch,
}

// police lets the plugins' policies change or refuse a request's tasks, checks those again, and says in its log what changed.
// The request must have its workspace.
func (s *server) police(ctx context.Context, a *store.Admission, tasks []task.Task, source rest.TaskSource, dryRun bool) error {
	if !s.Plugins.HasPolicy() {
		return nil
	}
	r, file, notices := a.Request, &task.File{Tasks: tasks}, (*task.File).PlanNotices
	if r.ClusterName != "" {
		notices = (*task.File).ClusterNotices
		noteObject(ctx, "cluster %s", r.ClusterName)
	}
	var secrets []string
	for _, t := range tasks {
		secrets = append(secrets, (&store.Spec{Task: t, GitToken: source.GitToken, GitSSHKey: source.GitSSHKey}).Secrets()...)
	}
	known, _ := vet(file, "task", notices) // it has passed once
	changes, err := s.Plugins.Review(ctx, plugin.Launch{
		Kind: policyKinds[r.Name], DryRun: dryRun, User: plugins.User(r.Owner), Workspace: r.Workspace, Cluster: r.ClusterName, Sweep: shownSweep(a.Sweep, secrets),
	}, tasks, secrets)
	if err != nil || len(changes) == 0 {
		return err
	}
	if err := keptSwept(a.Sweep, tasks); err != nil {
		return err
	}
	warnings, err := vet(file, "task", notices)
	if err != nil {
		return domain.Errorf(domain.ErrNotSupported, "%s\nThe task cannot run like that; tell an admin: %s", strings.Join(changes, "\n"), file.Redact(err.Error()))
	}
	noteDetail(ctx, "changed by a policy")
	for _, change := range changes {
		a.Log += rest.MarkWarning + change + "\n"
	}
	for line := range strings.Lines(warnings) {
		if !strings.Contains(known, line) {
			a.Log += file.Redact(line)
		}
	}
	return nil
}

// policeOne is [server.police] for a cluster's launch or exec, whose autostop may come from flags.
func (s *server) policeOne(ctx context.Context, a *store.Admission, source rest.TaskSource, dryRun bool) error {
	if !s.Plugins.HasPolicy() {
		return nil
	}
	tasks, flag, exec := []task.Task{a.Spec.Task}, a.Request.Params.Autostop, a.Request.Name == domain.RequestExec
	if flag != nil || exec { // an exec ignores the file's
		for i := range tasks[0].Candidates {
			tasks[0].Candidates[i].Autostop = flag
		}
	}
	if err := s.police(ctx, a, tasks, source, dryRun); err != nil {
		return err
	}
	a.Spec.Task = tasks[0]
	if all := a.Spec.Task.Candidates; exec {
		a.Request.Params.Autostop = all[0].Autostop
	} else if slices.ContainsFunc(all, func(r task.Resources) bool { return !reflect.DeepEqual(r.Autostop, flag) }) {
		a.Request.Params.Autostop = nil // or it would win over the candidates'
	}
	return nil
}
