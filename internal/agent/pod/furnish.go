package pod

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agentapi"
)

// lastingName is our folder on a volume.
const lastingName = ".aloft-checkpoints"

// memoryEvents are where a container sees its own cgroup's count of OOM kills, under cgroup v2 and v1.
var memoryEvents = []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"}

// furnish returns the agent's configuration for this image, and its environment, which tasks inherit.
func furnish(call poddir.Call) (agentapi.Config, []string, error) {
	config, env := *call.Start, os.Environ()
	config.StateDir, config.Home, config.Listen = poddir.State, poddir.Home, ":0"
	// A user whom the image does not know gets "/".
	if home := filepath.Clean(os.Getenv("HOME")); filepath.IsAbs(home) && home != "/" && unix.Access(home, unix.R_OK|unix.X_OK) == nil {
		config.LoginHome = home
	}
	for _, volume := range call.Lasting {
		if dir := filepath.Join(volume, lastingName); os.MkdirAll(dir, 0o777) == nil && writable(dir) { // later attempts may run as another user
			config.Lasting = dir
			break
		}
	}
	for _, path := range memoryEvents {
		if unix.Access(path, unix.R_OK) == nil {
			config.MemoryEvents = path
			break
		}
	}
	if _, set := os.LookupEnv("TMPDIR"); !set && !writable("/tmp") {
		env = append(env, "TMPDIR="+poddir.Temp)
	}
	return config, env, os.MkdirAll(poddir.Temp, 0o700)
}

func writable(dir string) bool { return unix.Access(dir, unix.W_OK|unix.X_OK) == nil }
