package taskfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

func TestResourceFields(t *testing.T) {
	for text, want := range map[string]task.Resources{
		"infra: K8S/arn:aws/x":          {Infra: task.Infra{Provider: "kubernetes", Region: "arn:aws/x"}},
		"infra: slurm/*/gpu":            {Infra: task.Infra{Provider: "slurm", Zone: "gpu"}},
		"cloud: ssh, region: ssh-lab":   {Infra: task.Infra{Provider: "ssh", Region: "lab"}},
		"cpus: 0.5+, memory: 512MB+":    {CPUs: task.Amount{Value: 0.5, AtLeast: true}, Memory: task.Memory{GB: 0.5, AtLeast: true}},
		"memory: 4x, disk_size: 1 ti":   {Memory: task.Memory{GB: 4, PerCPU: true}, DiskGB: 1024},
		"gpus: H100":                    {Accelerator: &task.Accelerator{Name: "H100", Count: 1}},
		"accelerators: {H100: 0.5}":     {Accelerator: &task.Accelerator{Name: "H100", Count: 0.5}},
		"accelerators: 4090:2":          {Accelerator: &task.Accelerator{Name: "4090", Count: 2}},
		"accelerators: A100-80GB:8":     {Accelerator: &task.Accelerator{Name: "A100-80GB", Count: 8}},
		"accelerators: 80GB+":           {Accelerator: &task.Accelerator{MemoryGB: 80, MemoryAtLeast: true, Count: 1}},
		"accelerators: NVIDIA:80GB:2":   {Accelerator: &task.Accelerator{Vendor: "nvidia", MemoryGB: 80, Count: 2}},
		"autostop: false":               {Autostop: &domain.Autostop{}},
		"autostop: true":                {Autostop: &domain.Autostop{Enabled: true}},
		"autostop: 2h":                  {Autostop: &domain.Autostop{Enabled: true, IdleMinutes: 120}},
		"ports: [9000, 80-90, 91, 85]":  {Ports: []task.PortRange{{From: 80, To: 91}, {From: 9000, To: 9000}}},
		"job_recovery: failover":        {JobRecovery: &task.JobRecovery{Strategy: task.Failover}},
		"image_id: {eu: a}, cpus: null": {ImageByRegion: map[string]string{"eu": "a"}},
		"autostop: {idle_minutes: 3, down: true, wait_for: none}": {
			Autostop: &domain.Autostop{Enabled: true, IdleMinutes: 3, Down: true, WaitFor: domain.WaitForNone},
		},
		"job_recovery: {max_restarts_on_errors: 2, recover_on_exit_codes: 33}": {
			JobRecovery: &task.JobRecovery{MaxRestartsOnErrors: 2, RecoverOnExitCodes: []int{33}},
		},
		"instance_type: 4CPU--16GB--H100:1, cpus: 2+": {
			CPUs: task.Amount{Value: 4}, Memory: task.Memory{GB: 16}, Accelerator: &task.Accelerator{Name: "H100", Count: 1},
		},
	} {
		got := parseTask(t, "resources: {"+text+"}").Candidates
		got[0].Lines = nil
		require.Equal(t, []task.Resources{want}, got, text)
	}
}

func TestCandidates(t *testing.T) {
	for _, c := range []struct {
		text    string
		flags   task.Overrides
		want    string
		ordered bool
	}{
		{text: "", want: "any infra"},
		{text: "accelerators: [A:1, B:2]", want: "any infra (gpus=A:1); any infra (gpus=B:2)", ordered: true},
		{text: "accelerators: {A:1, B:2}", want: "any infra (gpus=A:1); any infra (gpus=B:2)"},
		{text: "cpus: 2, ordered: [{infra: local}, {infra: k8s, cpus: null}]", want: "local (cpus=2); kubernetes", ordered: true},
		{text: "infra: slurm/a, any_of: [{zone: p}, {cloud: k8s}]", want: "slurm/a/p; kubernetes"},
		{text: "gpus: {A, B}, any_of: [{cpus: 1}, {gpus: C}]", want: "any infra (cpus=1, gpus=A:1); any infra (cpus=1, gpus=B:1); any infra (gpus=C:1)"},
		{text: "ordered: [{cloud: aws, region: r}, {infra: gcp}]", flags: task.Overrides{Infra: "local"}, want: "local"},
		{text: "cloud: aws, gpus: [A, B], use_spot: true", flags: task.Overrides{Infra: "none", GPUs: "None", UseSpot: new(false)}, want: "any infra"},
		{text: "cpus: 1", flags: task.Overrides{CPUs: "8+", Memory: "2x", GPUs: "L4:2"}, want: "any infra (cpus=8+, memory=2x, gpus=L4:2)"},
	} {
		got := parse(t, "resources: {"+c.text+"}", c.flags).Tasks[0]
		var names []string
		for _, r := range got.Candidates {
			names = append(names, r.String())
		}
		require.Equal(t, c.want, strings.Join(names, "; "), c.text)
		require.Equal(t, c.ordered, got.Ordered, c.text)
	}
}

func TestLabelsMerge(t *testing.T) {
	got := parseTask(t, "resources: {labels: {a: 1, b: 1}, any_of: [{labels: {b: 2}}, {}]}").Candidates
	require.Equal(t, map[string]string{"a": "1", "b": "2"}, got[0].Labels)
	require.Equal(t, map[string]string{"a": "1", "b": "1"}, got[1].Labels)
}

func TestMergedPortsCoverTheSamePorts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var flags []string
		want, got := map[int]bool{}, map[int]bool{}
		for _, from := range rapid.SliceOf(rapid.IntRange(1, 60)).Draw(t, "starts") {
			to := from + rapid.IntRange(0, 6).Draw(t, "length")
			flags = append(flags, fmt.Sprintf("%d-%d", from, to))
			for port := from; port <= to; port++ {
				want[port] = true
			}
		}
		for _, r := range parse(t, "run: x", task.Overrides{Ports: flags}).Tasks[0].Candidates[0].Ports {
			require.False(t, got[r.From] || got[r.From-1], "ranges touch")
			for port := r.From; port <= r.To; port++ {
				got[port] = true
			}
		}
		require.Equal(t, want, got)
	})
}
