package slurm

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/shell"
)

// preflightText ends a script, with the cause, on a node where $agent does not run. It
// tries again after listing the folder, which makes NFS forget that a file was missing.
const preflightText = `if ! "$agent" version >/dev/null 2>&1 </dev/null; then
  ls "${agent%/*}" >/dev/null 2>&1; sleep 1
  if ! why=$("$agent" version 2>&1 </dev/null); then
    case $(uname -m) in x86_64) arch=amd64 ;; aarch64) arch=arm64 ;; *) arch=$(uname -m) ;; esac
    if [ ! -e "$agent" ]; then why="does not see $agent; $unshared"
    elif [ "$arch" != "$built" ]; then why="is $arch, but the login node is $built; choose a partition, or a constraint in slurm.sbatch_options, with nodes like it"
    else why="may not run programs in ${agent%/*} (is it mounted noexec?); set $setting to a shared folder where it may: $why"
    fi
    echo "$complaint$(uname -n) $why" >&2
    exit 1
  fi
fi
`

func (s *site) unsharedAdvice() string {
	return "set " + s.setting("workdir") + " to a folder that the login node shares with all nodes"
}

// preflight returns the start of a script for a compute node, after which $agent is known to run.
func (c *session) preflight(agent string) string {
	return fmt.Sprintf("agent=%s\nbuilt=%s\ncomplaint=%s\nsetting=%s\nunshared=%s\n", shell.Quote(agent), shell.Quote(c.relay.Info().Arch),
		shell.Quote(jobdir.Complaint), shell.Quote(c.setting("workdir")), shell.Quote(c.unsharedAdvice())) + preflightText
}

// batchScript holds no #SBATCH line, so no text of the user's is ever parsed as one.
func batchScript(preflight string, dir jobdir.Dir) string {
	return "#!/bin/sh\n" + preflight + fmt.Sprintf("export %s=%s\nexec \"$agent\" %s\n", jobdir.DirVar, shell.Quote(string(dir)), jobdir.LaunchArg)
}

// container is how a node's agent gets into a task's image. With no runtime, it stays on the host.
type container struct {
	runtime config.ContainerRuntime
	image   string
	gpu     string   // the model, if the job has GPUs
	folders []string // of the host, seen at the same paths inside
}

// step returns the end of the srun command that starts the agents.
func (c container) step(preflight string, dir jobdir.Dir) ([]string, error) {
	node := func(before ...string) []string {
		return []string{"/bin/sh", "-c", preflight + strings.TrimSpace("exec "+shell.Join(before...)) + ` "$agent" ` + jobdir.NodeArg}
	}
	if c.runtime == "" {
		return node(), nil
	}
	var mounts []string
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(c.folders))) {
		if strings.ContainsAny(folder, `,:\"`) {
			return nil, domain.Errorf(domain.ErrInvalid, "%s cannot be mounted in a container; choose a path without a comma, colon, backslash or quote", folder)
		}
		mounts = append(mounts, folder+":"+folder)
	}
	mounted := strings.Join(append(mounts, string(dir)+":"+jobdir.ContainerMount), ",")
	if c.runtime == config.Pyxis {
		return append([]string{"--container-image=" + enrootImage(c.image), "--container-mounts=" + mounted, "--container-writable"}, node()...), nil
	}
	argv := []string{string(c.runtime), "exec", "--bind", mounted}
	if strings.HasPrefix(strings.ToUpper(c.gpu), "MI") {
		argv = append(argv, "--rocm")
	} else if c.gpu != "" {
		argv = append(argv, "--nv")
	}
	return node(append(argv, apptainerImage(c.image))...), nil
}

// dockerName drops SkyPilot's prefix, or a URI's.
func dockerName(image string) string {
	return strings.TrimPrefix(strings.TrimPrefix(image, "docker://"), "docker:")
}

// enrootImage writes an image as Enroot does, with a # after the registry.
func enrootImage(image string) string {
	name := dockerName(image)
	registry, rest, nested := strings.Cut(name, "/")
	if nested && !strings.Contains(name, "#") && (strings.ContainsAny(registry, ".:") || registry == "localhost") {
		return registry + "#" + rest
	}
	return name
}

func apptainerImage(image string) string {
	name := dockerName(image)
	if path.IsAbs(name) || slices.ContainsFunc([]string{"library://", "oras://", "shub://"}, func(s string) bool { return strings.HasPrefix(name, s) }) {
		return name
	}
	return "docker://" + name
}
