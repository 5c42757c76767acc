package config

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAllowedNodePools(t *testing.T) {
	home := Home(t.TempDir())
	read := func(sky, ours string) PoolSettings {
		require.NoError(t, os.WriteFile(home.Path("sky.yaml"), []byte(sky), 0o600))
		require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte(ours), 0o600))
		s, err := home.ReadPools(home.Path("sky.yaml"))
		require.NoError(t, err)
		return s
	}
	const sky = "ssh: {allowed_node_pools: [lab], provision_timeout: 5}"
	require.True(t, read("", "").Allows("any"))
	require.True(t, read(sky, "").Allows("lab"))
	require.False(t, read(sky, "").Allows("other"))
	require.Equal(t, []string{"ssh.provision_timeout"}, read(sky, "").Unused)
	require.True(t, read(sky, "ssh: {allowed_node_pools: all}").Allows("other"))
	require.False(t, read(sky, "ssh: {allowed_node_pools: []}").Allows("lab"))
}
