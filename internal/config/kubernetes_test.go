package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func readKube(t *testing.T, sky, ours string) (KubeSettings, error) {
	home := Home(t.TempDir())
	skyFile := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(skyFile, []byte(sky), 0o600))
	require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte(ours), 0o600))
	return home.ReadKubernetes(skyFile)
}

func TestKubernetesSettingsAreOverlaid(t *testing.T) {
	s, err := readKube(t, `
aws: {vpc_name: x}
kubernetes:
  allowed_contexts: all
  namespace: sky
  networking: nodeport
  pod_config: {spec: {priorityClassName: low}}
  context_configs: {prod: {namespace: prod, kueue: {local_queue_name: q}}}`,
		"kubernetes: {namespace: ours, ports: PodIP, set_pod_resource_limits: true, custom_metadata: {labels: {a: b}}}")
	require.NoError(t, err)
	require.Equal(t, []string{"kubernetes.networking"}, s.Unused)
	require.Equal(t, []string{"prod", "dev"}, s.Contexts([]string{"ssh-pool", "dev", "prod"}, "prod"))
	require.Equal(t, []string{"dev"}, KubeSettings{}.Contexts([]string{"dev", "prod"}, "dev"))
	require.Equal(t, "ours", s.Context("dev").Namespace)

	prod := s.Context("prod")
	require.Equal(t, []string{"prod", "q", "podip"}, []string{prod.Namespace, prod.Kueue.Queue, string(prod.Ports)})
	require.EqualValues(t, 1, *prod.Limits)
	require.Len(t, prod.Patches, 2)
	require.JSONEq(t, `{"spec": {"priorityClassName": "low"}}`, string(prod.Patches[0].Pod))
}

func TestBadKubernetesSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"namespace: My_Team":                      "kubernetes.namespace",
		"context_configs: {a: {ports: nodeport}}": "context_configs.a.ports",
		"set_pod_resource_limits: 0.5":            "from 1 to 1000",
		"gpu_resource: gpu":                       "nvidia.com/gpu",
		"pod_config: [a]":                         "line 1",
		"provision_timeout: 99999999999999":       "provision_timeout",
		"allowed_context: [a]":                    "allowed_context",
	} {
		_, err := readKube(t, "", "kubernetes: {"+text+"}")
		require.ErrorContains(t, err, want)
	}
}
