package plugins

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/redact"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
	"github.com/aloft-run/aloft/plugin"
)

const maxCandidates = 1000

// edit carries a policy's changes over to a task. They pass the parser, as a file's fields and flags do.
type edit struct {
	task    *task.Task
	hide    func(string) string
	changes []string // each to follow "changed"
}

func (e *edit) note(change string) {
	if !slices.Contains(e.changes, change) {
		e.changes = append(e.changes, change)
	}
}

// differs notes a field whose value has changed.
func (e *edit) differs(field string, was, now any) bool {
	from, to := fmt.Sprint(was), fmt.Sprint(now)
	if from != to {
		e.note(fmt.Sprintf("%s from %s to %s", field, cmp.Or(from, "none"), cmp.Or(to, "none")))
	}
	return from != to
}

func (e *edit) apply(now plugin.Task) error {
	t, was := e.task, show(*e.task, e.hide)
	if now.Name != was.Name || !slices.Equal(now.SecretNames, was.SecretNames) || !slices.Equal(now.SbatchOptions, was.SbatchOptions) || !sameJSON(now.PodConfig, was.PodConfig) {
		return errors.New("name, secret_names, sbatch_options and pod_config must stay as they are")
	}
	flags := task.Overrides{NumNodes: &now.NumNodes, Envs: map[string]string{}}
	if now.MaxDurationSeconds != 0 {
		flags.MaxDuration = strconv.Itoa(now.MaxDurationSeconds) + "s"
	}
	if err := cmp.Or(e.text("setup", &t.Setup, now.Setup), e.text("run", &t.Run, now.Run), e.envs(now.Envs, flags.Envs)); err != nil {
		return err
	}
	if _, err := taskfile.Parse("task", nil, flags); err != nil {
		return err
	}
	e.differs("num_nodes", t.NumNodes, now.NumNodes)
	e.differs("max_duration in seconds", t.MaxDurationSeconds, now.MaxDurationSeconds)
	t.NumNodes, t.MaxDurationSeconds = now.NumNodes, now.MaxDurationSeconds
	return e.candidates(now.Candidates)
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	_, _ = json.Unmarshal(a, &x), json.Unmarshal(b, &y) // what is empty stays nil
	return reflect.DeepEqual(x, y)
}

// text changes a field of which the policy may have seen only a redacted copy. The log does not quote it.
func (e *edit) text(field string, value *string, now string) error {
	shown := e.hide(*value)
	switch {
	case now == shown:
		return nil
	case len(now) > taskfile.MaxBytes || strings.ContainsRune(now, 0):
		return fmt.Errorf("%s is over 1 MB, or has a NUL byte", field)
	case shown == *value:
	case strings.Contains(now, shown):
		now = strings.Replace(now, shown, *value, 1)
	case strings.Contains(now, redact.Marker):
		return fmt.Errorf("%s spells out a secret, so it can be added to or replaced, but not edited", field)
	}
	*value = now
	e.note(field)
	return nil
}

// envs also enters those that have changed in toCheck.
func (e *edit) envs(now, toCheck map[string]string) error {
	envs := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if _, secret := e.task.Secrets[name]; secret {
			if _, both := e.task.Envs[name]; !both {
				return fmt.Errorf("envs.%s is one of the task's secrets", name)
			}
		}
		old, had := e.task.Envs[name]
		value := old
		if err := e.text("envs."+name, &value, now[name]); err != nil {
			return err
		}
		if envs[name] = value; !had || value != old {
			toCheck[name] = value
			e.note("envs." + name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.task.Envs)) {
		if _, kept := now[name]; !kept {
			e.note("envs to leave out " + name)
		}
	}
	if len(envs)+len(e.task.Envs) > 0 {
		e.task.Envs = envs
	}
	return nil
}

func (e *edit) candidates(now []plugin.Resources) error {
	if len(now) == 0 || len(now) > maxCandidates {
		return fmt.Errorf("it left %d candidates, where a task has from 1 to %d", len(now), maxCandidates)
	}
	was, moved := e.task.Candidates, len(now) != len(e.task.Candidates)
	list, names := make([]task.Resources, len(now)), make([]string, len(now))
	for i, r := range now {
		if r.Index < 0 || r.Index >= len(was) {
			return fmt.Errorf("a candidate has the index %d, and the task had %d", r.Index, len(was))
		}
		if r.Priority != now[0].Priority {
			return errors.New("priority differs between candidates")
		}
		list[i], moved = was[r.Index], moved || r.Index != i
		if err := e.resources(&list[i], r); err != nil {
			return err
		}
		names[i] = list[i].String()
	}
	if moved {
		e.note("the candidates to " + strings.Join(names, ", "))
	}
	reordered := !slices.IsSortedFunc(now, func(a, b plugin.Resources) int { return a.Index - b.Index })
	e.task.Candidates, e.task.Ordered = list, len(list) > 1 && (e.task.Ordered || reordered)
	return nil
}

func (e *edit) resources(r *task.Resources, now plugin.Resources) error {
	was := showResources(now.Index, *r)
	if reflect.DeepEqual(was, now) {
		return nil
	}
	if now.Image == was.Image && !maps.Equal(was.ImageByRegion, now.ImageByRegion) {
		return errors.New("image_by_region must stay as it is; set image to replace it")
	}
	parsed, err := parseResources(now)
	if err != nil {
		return err
	}
	now, r.Lines = showResources(now.Index, parsed), maps.Clone(r.Lines)
	differs := func(key string, was, now any) bool {
		changed := e.differs("resources."+key, was, now)
		if changed {
			delete(r.Lines, "resources."+key) // no line of the file says this
		}
		return changed
	}
	if differs("infra", was.Infra, now.Infra) {
		r.Infra = parsed.Infra
	}
	if differs("cpus", was.CPUs, now.CPUs) {
		r.CPUs = parsed.CPUs
	}
	if differs("memory", was.Memory, now.Memory) {
		r.Memory = parsed.Memory
	}
	if differs("accelerators", accelerators(was), accelerators(now)) {
		r.Accelerator = parsed.Accelerator
	}
	if differs("image_id", was.Image, now.Image) {
		r.ImageID, r.ImageByRegion = parsed.ImageID, nil
	}
	if differs("labels", labels(was.Labels), labels(now.Labels)) {
		r.Labels = parsed.Labels
	}
	if differs("priority", was.Priority, now.Priority) {
		r.Priority = parsed.Priority
	}
	if differs("autostop", autostop(r.Autostop), autostop(parsed.Autostop)) {
		r.Autostop = parsed.Autostop
	}
	return nil
}

func parseResources(r plugin.Resources) (task.Resources, error) {
	fields := map[string]any{"labels": r.Labels}
	if a := r.Autostop; a != nil && a.Enabled {
		setting := map[string]any{"idle_minutes": a.IdleMinutes, "down": a.Down}
		if a.WaitFor != "" {
			setting["wait_for"] = a.WaitFor
		}
		fields["autostop"] = setting
	} else if a != nil {
		fields["autostop"] = false
	}
	text, _ := json.Marshal(map[string]any{"resources": fields}) // plain values; and JSON is YAML
	file, err := taskfile.Parse("task", text, task.Overrides{
		Infra: r.Infra, CPUs: r.CPUs, Memory: r.Memory, GPUs: accelerators(r), ImageID: r.Image, Priority: strconv.Itoa(r.Priority),
	})
	if err != nil {
		return task.Resources{}, err
	}
	return file.Tasks[0].Candidates[0], nil
}

func labels(all map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		pairs = append(pairs, key+"="+strconv.Quote(all[key]))
	}
	return strings.Join(pairs, ",")
}

func autostop(a *domain.Autostop) string {
	switch {
	case a == nil:
		return ""
	case !a.Enabled:
		return "never"
	}
	text := fmt.Sprintf("stop after %d min", a.IdleMinutes)
	if a.Down {
		text = fmt.Sprintf("down after %d min", a.IdleMinutes)
	}
	if a.WaitFor != "" {
		text += " (wait_for " + string(a.WaitFor) + ")"
	}
	return text
}
