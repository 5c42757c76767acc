package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecorded(t *testing.T) {
	version, commit := recorded(&debug.BuildInfo{
		Main:     debug.Module{Version: "v1.2.3"},
		Settings: []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: "abc123"}},
	})
	require.Equal(t, "1.2.3", version)
	require.Equal(t, "abc123", commit)

	version, commit = recorded(&debug.BuildInfo{Main: debug.Module{Version: "(devel)"}})
	require.Empty(t, version)
	require.Empty(t, commit)
}

func TestDefaults(t *testing.T) {
	require.Regexp(t, `^\d+\.\d+\.\d+`, Version)
	require.NotEmpty(t, Commit)
}
