package temporalconfig

import (
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"
)

func TestNamespaceFileAgreesWithTheGoNames(t *testing.T) {
	spec, err := LoadNamespace()
	require.NoError(t, err)
	require.Equal(t, Namespace, spec.Name)
	require.ElementsMatch(t,
		[]string{UserKey.GetName(), ClusterKey.GetName(), JobKey.GetName(), InfraKey.GetName()}, spec.Keywords)
	require.GreaterOrEqual(t, spec.Retention, 24*time.Hour)
}

func TestOutsideDynamicConfigIsForItsNamespaceAndTurnsNothingOff(t *testing.T) {
	var settings map[string][]struct {
		Constraints map[string]string `yaml:"constraints"`
	}
	require.NoError(t, yaml.Unmarshal(OutsideDynamicConfig("ml: prod"), &settings))
	require.Equal(t, "ml: prod", settings["history.defaultWorkflowTaskTimeout"][0].Constraints["namespace"])
	require.Contains(t, settings, "history.transferProcessorMaxPollRPS")
	require.NotContains(t, settings, "frontend.enableBatcher")
	require.NotContains(t, settings, "history.hostLevelCacheMaxSize")
}
