package config

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func readSettings(t *testing.T, text string) (Settings, error) {
	home := Home(t.TempDir())
	require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte(text), 0o600))
	return home.Settings()
}

func TestSettingsThatWouldBeMisreadAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"auth:\n  initial_admin: “ann:hunter2”":               "line 2: a key or a value starts with a curly quote",
		"api_server:\n  service_account_token: hunter2\u00a0": "line 2: a key or a value holds a no-break",
		"jobs: {}\n---\nauth: {basic: false}":                 "line 3: a second YAML document",
		"auth:\n  initial_admin: ann:hunter2\x1a":             "line 2: found a control character",
		"limits: {jobs: 1.000}":                               "1.000 stands where a whole number is needed",
		"jobs:\n  sites:\n    local: 2.5 # why":               "2.5 stands where a whole number is needed",
		"limits: {jobs: '2.5'}":                               "stands where a whole number is needed",
		"```yaml\njobs: {}\n```":                              "line 1: this is a Markdown code fence",
		"jobs:\n\tmax_per_user: 1":                            "line 2: YAML takes no tab here",
		"api_server: {logs_retention_hours: 30d}":             "line 1: expected a number",
		"slurm: {cpu_partition: 007}":                         "YAML reads 007 as a number",
		"kubernetes:\n  allowed_contexts: [a, 1.30]":          "YAML reads 1.30 as a number",
		"auth:\n  basic: no":                                  "line 2: expected true or false",
		"local:\n  memory_gb: 16GB":                           "line 2: expected a number such as 2.5",
		"jobs:\n  max_per_user: 1,000":                        "line 2: expected a whole number",
	} {
		_, err := readSettings(t, text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter2")
	}

	// Unknown keys are allowed in SkyPilot's file, and these would be such.
	_, err := readSlurm(t, "slurm:\n\u00a0\u00a0allowed_clusters: [hpc]", "")
	require.ErrorContains(t, err, "line 2: a key or a value holds a no-break")
}

func TestSettingsAreTakenAsWritten(t *testing.T) {
	s, err := readSettings(t, "\ufeff# ours\r\n---\r\n"+`active_workspace: "007"
slurm: {cpu_partition: 12}
limits: {jobs: 3.0, gpus: 0.50}
api_server:
  service_account_token: '“a”'
auth:
  initial_admin: |- # why
    “b”
---
`)
	require.NoError(t, err)
	require.Equal(t, []string{"007", "12", "“a”", "“b”"}, []string{s.ActiveWorkspace, s.Slurm.CPUPartition, s.APIServer.Token, s.Auth.InitialAdmin})
	require.Equal(t, Limit{Jobs: new(3), GPUs: new(0.5)}, s.Limits.Limit)
}

func TestLayoutChangesNoSetting(t *testing.T) {
	const clean = `api_server:
  port: 46601
  logs_retention_hours: 1200
auth:
  basic: false
  initial_admin: ann:café pass
  allowed_hosts:
    - a.example.org
limits:
  gpus: 0.5
slurm:
  allowed_clusters: hpc
  sbatch_options:
    account: 007
    comment: a b
    exclusive: true
kubernetes:
  set_pod_resource_limits: 1.5
  allowed_contexts:
    - prod
`
	home := Home(t.TempDir())
	read := func(t require.TestingT, text string) Settings {
		require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte(text), 0o600))
		s, err := home.Settings()
		require.NoError(t, err, "%q", text)
		return s
	}
	want := read(t, clean)
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
		text, indent := one("", "\ufeff")+one("", "---\n", "# it's ours\n---\n", "\n"), one("  ", "    ")
		for line := range strings.Lines(clean) {
			line = strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "  ", indent)
			if key, value, found := strings.Cut(line, ": "); found {
				quote := ""
				if value != "true" && value != "false" {
					quote = one("", `"`, "'")
				}
				line = key + one(": ", ":   ", " : ", ":\t") + quote + value + quote
			}
			text += line + one("", "  ", "\t", " # it's: so", "\t# why") + one("\n", "\r\n", "\n\n", "\n  \n", "\n# off: 1\n")
		}
		require.Equal(t, want, read(t, text+one("", "...\n", "---\n")), "%q", text)
	})
}
