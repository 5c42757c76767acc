package config

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func readSlurm(t *testing.T, sky, ours string) (SlurmSettings, error) {
	home := Home(t.TempDir())
	require.NoError(t, os.WriteFile(home.Path("sky.yaml"), []byte(sky), 0o600))
	require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte(ours), 0o600))
	return home.ReadSlurm(home.Path("sky.yaml"))
}

func TestSlurmSettingsOverlay(t *testing.T) {
	s, err := readSlurm(t, `
kubernetes: {anything: &shared lab}
slurm:
  allowed_clusters: [hpc]
  pricing: {cpu: 1}
  memory_flag: per-CPU
  gpu_partition_map: {h100: big, A100: [a, b]}
  sbatch_options:
    time: 12:00:00
    account: 007 # as written
    mail_type: END
    wckey: *shared
    exclusive: true
    qos: low
    nice: 5
  cluster_configs:
    hpc:
      workdir: $SCRATCH
      partition_configs: {big: {typo: 1, sbatch_options: {mail-type: null, nice: false}}}
`, `
slurm:
  workdir: /elsewhere
  provision_timeout: 0
  sbatch_options: {qos: high}
  cluster_configs: {hpc: {memory_flag: auto}}
`)
	require.NoError(t, err)
	require.Equal(t, []string{"slurm.cluster_configs.hpc.partition_configs.big.typo", "slurm.pricing"}, s.Unused)
	require.True(t, s.Allows("hpc"))
	require.False(t, s.Allows("other"))
	text := func(s string) SbatchValue { return SbatchValue{Given: true, Text: s} }
	require.Equal(t, SlurmSite{
		SbatchOptions: map[string]SbatchValue{
			"time": text("12:00:00"), "account": text("007"), "wckey": text("lab"), "qos": text("high"),
			"exclusive": {Given: true, Bare: true}, "mail-type": {}, "nice": {},
		},
		GPUPartitionMap: map[string]Names{"H100": {"big"}, "A100": {"a", "b"}}, Workdir: "$SCRATCH", ProvisionTimeout: new(0),
	}, s.Site("hpc", "big"))
	require.Equal(t, MemoryPerCPU, s.Site("other", "").MemoryFlag)

	s, err = readSlurm(t, "slurm: {allowed_clusters: []}", "slurm: {allowed_clusters: all}")
	require.NoError(t, err)
	require.True(t, s.Allows("any"))
}

func TestBadSlurmSettings(t *testing.T) {
	for section, want := range map[string]string{
		"{node_access: carrier}":                       "slurm.node_access",
		"{cluster_configs: {hpc: {workdir: scratch}}}": "slurm.cluster_configs.hpc.workdir",
		"{call_budget: {per_minute: -1}}":              "call_budget",
		"{sbatch_options: {qos: [a]}}":                 "one line of text",
		"{provision_timeout: soon}":                    "line 1",
	} {
		_, err := readSlurm(t, "slurm: "+section, "")
		require.ErrorContains(t, err, want)
		_, err = readSlurm(t, "", "slurm: "+section)
		require.ErrorContains(t, err, want)
	}
	_, err := readSlurm(t, "", "slurm: {typo: 1}")
	require.ErrorContains(t, err, "typo")
}
