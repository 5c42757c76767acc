package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
)

func TestHostEntriesCarryTheEndpointAndNoToken(t *testing.T) {
	f := newFake(t)
	t.Setenv("ALOFT_TOKEN", "sky_secret")
	reply(f, "/status", []rest.Cluster{{Name: "dev", ClusterHash: "hash", ClusterEverUp: true}})
	reply(f, rest.PathSSHAccess, rest.SSHAccess{ClusterName: "dev", ClusterHash: "hash", Nodes: 1})
	require.Empty(t, run(t, "status").stderr)
	text := writtenHosts(t)
	require.Contains(t, text, "--endpoint=http://127.0.0.1:")
	require.NotContains(t, text, "sky_secret")

	// Another server's listing leaves the entry alone, and its names stay out of the file unless they are safe.
	home := os.Getenv("HOME")
	other := newFake(t)
	t.Setenv("HOME", home)
	const unsafe = "x\n  User y"
	reply(other, "/status", []rest.Cluster{{Name: unsafe, ClusterHash: "h", ClusterEverUp: true}})
	for _, name := range []string{"x", unsafe} {
		reply(other, rest.PathSSHAccess, rest.SSHAccess{ClusterName: name, ClusterHash: "h", Nodes: 1})
		run(t, "status")
		require.Equal(t, text, writtenHosts(t))
	}
}

func writtenHosts(t *testing.T) string {
	data, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), ".aloft", "ssh_config"))
	require.NoError(t, err)
	return string(data)
}
