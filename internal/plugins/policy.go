package plugins

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/plugin"
)

const policyTimeout = 30 * time.Second

// HasPolicy reports whether [Set.Review] has anything to do.
func (s Set) HasPolicy() bool {
	return slices.ContainsFunc(s.Plugins, func(p plugin.Plugin) bool { return p.Policy != nil })
}

// Review puts tasks before each policy in turn, as the tasks of launch, and changes them in place.
// It returns a line for each change. secrets are the values that neither a policy nor those lines may show.
func (s Set) Review(ctx context.Context, launch plugin.Launch, tasks []task.Task, secrets []string) (changes []string, _ error) {
	hide := redact.New(secrets).String
	for _, p := range s.Plugins {
		if p.Policy == nil {
			continue
		}
		judged := launch
		for _, t := range tasks {
			judged.Tasks = append(judged.Tasks, show(t, hide))
		}
		err := s.guard(ctx, policyTimeout, func(ctx context.Context) error { return p.Policy(ctx, &judged) })
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case domain.KindOf(err) != "": // ours, since a plugin cannot make one
			return nil, failed(p, hide(err.Error()))
		case err != nil:
			return nil, domain.Errorf(domain.ErrForbidden, "the policy %s refuses the task: %s", p.Name, hide(err.Error()))
		case len(judged.Tasks) != len(tasks):
			return nil, failed(p, fmt.Sprintf("it returned %d tasks for %d", len(judged.Tasks), len(tasks)))
		}
		for i := range tasks {
			e := edit{task: &tasks[i], hide: hide}
			if err := e.apply(judged.Tasks[i]); err != nil {
				return nil, failed(p, "its change is not valid: "+hide(err.Error()))
			}
			of := ""
			if len(tasks) > 1 {
				of = " in task " + tasks[i].Name
			}
			for _, change := range e.changes {
				changes = append(changes, hide(fmt.Sprintf("The policy %s changed %s%s.", p.Name, change, of)))
			}
		}
	}
	return changes, nil
}

func failed(p plugin.Plugin, cause string) error {
	return domain.Errorf(domain.ErrInternal, "the policy %s failed, so nothing was launched: %s; tell an admin", p.Name, cause)
}

// show returns a task as a policy sees it. The two share no memory.
func show(t task.Task, hide func(string) string) plugin.Task {
	shown := plugin.Task{
		Name: t.Name, NumNodes: t.NumNodes, Setup: hide(t.Setup), Run: hide(t.Run), MaxDurationSeconds: t.MaxDurationSeconds,
		Envs: map[string]string{}, SecretNames: append([]string{}, slices.Sorted(maps.Keys(t.Secrets))...), SbatchOptions: []string{},
	}
	for name, value := range t.Envs {
		shown.Envs[name] = hide(value)
	}
	for _, option := range t.Config.Slurm.SbatchOptions {
		if option.Bare {
			shown.SbatchOptions = append(shown.SbatchOptions, "--"+option.Name)
		} else if !option.Off {
			shown.SbatchOptions = append(shown.SbatchOptions, "--"+option.Name+"="+hide(option.Value))
		}
	}
	var pod any
	if json.Unmarshal(t.Config.Kubernetes.Pod, &pod) == nil {
		shown.PodConfig, _ = json.Marshal(hideIn(pod, hide)) // it came from JSON
	}
	for i, r := range t.Candidates {
		shown.Candidates = append(shown.Candidates, showResources(i, r))
	}
	return shown
}

func hideIn(value any, hide func(string) string) any {
	switch v := value.(type) {
	case string:
		return hide(v)
	case []any:
		for i := range v {
			v[i] = hideIn(v[i], hide)
		}
	case map[string]any:
		for key := range v {
			v[key] = hideIn(v[key], hide)
		}
	}
	return value
}

// showResources hides nothing. No secret is substituted here, and a user could otherwise
// keep "H100" from a policy by calling it one.
func showResources(index int, r task.Resources) plugin.Resources {
	shown := plugin.Resources{
		Index: index, CPUs: r.CPUs.String(), Memory: r.Memory.String(), Priority: r.Priority,
		Image: r.ImageID, ImageByRegion: maps.Clone(r.ImageByRegion), Labels: map[string]string{},
	}
	maps.Copy(shown.Labels, r.Labels)
	if r.Infra != (task.Infra{}) {
		shown.Infra = r.Infra.String()
	}
	if a := r.Accelerator; a != nil {
		text := a.String()
		shown.Accelerator, shown.AcceleratorCount = text[:strings.LastIndexByte(text, ':')], a.Count
	}
	if a := r.Autostop; a != nil {
		shown.Autostop = &plugin.Autostop{Enabled: a.Enabled, IdleMinutes: a.IdleMinutes, Down: a.Down, WaitFor: string(a.WaitFor)}
	}
	return shown
}

// accelerators is the task file's spelling.
func accelerators(r plugin.Resources) string {
	if r.Accelerator == "" && r.AcceleratorCount == 0 {
		return ""
	}
	return r.Accelerator + ":" + strconv.FormatFloat(r.AcceleratorCount, 'f', -1, 64)
}
