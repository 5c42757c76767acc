package taskfile_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func TestRecoveryFieldsAndFlags(t *testing.T) {
	const text = `resources:
  max_duration: 1h30m
  priority: 3
  job_recovery: {strategy: failover, max_restarts_on_errors: 2, warning_signal: SIGusr1, grace_period: 1m30s}
`
	want := task.JobRecovery{Strategy: task.Failover, MaxRestartsOnErrors: 2, WarningSignal: "USR1", GraceSeconds: new(90)}
	got := parseTask(t, text)
	require.Equal(t, &want, got.Candidates[0].JobRecovery)
	require.Equal(t, 5400, got.MaxDurationSeconds)

	flagged := parse(t, text, task.Overrides{JobRecovery: "eager_next_region", MaxDuration: "1d", Priority: "-5"}).Tasks[0]
	want.Strategy = task.EagerNextRegion
	require.Equal(t, &want, flagged.Candidates[0].JobRecovery)
	require.Equal(t, []int{86400, -5}, []int{flagged.MaxDurationSeconds, flagged.Candidates[0].Priority})

	cleared := parse(t, text, task.Overrides{JobRecovery: "none", MaxDuration: "none", Priority: "none"})
	require.Empty(t, cleared.ClusterNotices())
	require.Equal(t, new(0), parseTask(t, "resources: {job_recovery: {grace_period: 0}}").Candidates[0].JobRecovery.GraceSeconds)
}

func TestBadManagedFields(t *testing.T) {
	for text, want := range map[string]string{
		"max_duration: 90":                                  "add a unit",
		"max_duration: 0s":                                  "above 0",
		"max_duration: 1:30:00":                             "such as 90s",
		"max_duration: 5m1h":                                "such as 90s",
		"max_duration: 99999w":                              "such as 90s",
		"max_duration: [1h]":                                "such as 90s",
		"max_duration: 1h\nresources: {max_duration: 2h}":   "keep one",
		"resources: {job_recovery: {warning_signal: KILL}}": "can catch",
		"resources: {job_recovery: {warning_signal: 10}}":   "can catch",
		"resources: {job_recovery: {grace_period: -1}}":     "whole number",
		"name: j\n---\nname: j-1\n---\nrun: x":              "already called j-1",
		"execution: parallel\n---\nname: a\n---\nname: a":   "give each its own",
	} {
		_, err := taskfile.Parse("t.yaml", []byte(text), task.Overrides{})
		require.ErrorContains(t, err, want, text)
	}
}

func TestMaxDurationAddsUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 1<<30).Draw(t, "seconds")
		text := fmt.Sprintf("max_duration: %dd%dh%dm%ds", n/86400, n/3600%24, n/60%60, n%60)
		require.Equal(t, n, parseTask(t, text).MaxDurationSeconds)
	})
}

func TestNameFlagNamesThePipeline(t *testing.T) {
	f := parse(t, "name: a\nrun: x\n---\nrun: y\n", task.Overrides{Name: "job"})
	require.Equal(t, []string{"job", "a", "job-1"}, []string{f.Name, f.Tasks[0].Name, f.Tasks[1].Name})
}

func TestNoticesByKindOfLaunch(t *testing.T) {
	f := parse(t, `max_duration: 1h
event_callback: x
config: {hooks: [{run: a}]}
resources:
  accelerators: [A100, H100]
  job_recovery: failover
  priority: 1
  hooks: [{run: b, events: [preemption]}]
  autostop: {hook: c, down: true}
---
run: x
`, task.Overrides{})
	brief := func(notices []task.Notice) (lines []string) {
		for _, n := range notices {
			lines = append(lines, fmt.Sprint(n.Line, " ", n.Field, " ", n.Refuse))
		}
		return lines
	}
	require.Empty(t, f.AllNotices())
	require.Equal(t, []string{
		"1 max_duration true", "2 event_callback false", "6 resources.job_recovery false", "7 resources.priority false", "11 pipeline true",
	}, brief(f.ClusterNotices()))
	require.Equal(t, []string{"9 resources.autostop false"}, brief(f.JobNotices()))
	require.Equal(t, []task.Hook{
		{Run: "a", Events: []string{"stop", "preemption", "down"}, TimeoutSeconds: 3600},
		{Run: "b", Events: []string{"preemption"}, TimeoutSeconds: 3600},
		{Run: "c", Events: []string{"down"}, TimeoutSeconds: 3600},
	}, f.Tasks[0].AllHooks(f.Tasks[0].Candidates[0]))
}
