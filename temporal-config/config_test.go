package temporalconfig

import (
	"testing"
	"time"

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
