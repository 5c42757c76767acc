package poolhost

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	docker      = "docker"
	podman      = "podman"
	apptainer   = "apptainer"
	singularity = "singularity"
)

var allRuntimes = []string{docker, podman, apptainer, singularity}

// runtimes returns those that work for this user, best first, and a warning of one that only seems to.
func (h host) runtimes(ctx context.Context) (working []string, warning string) {
	working = make([]string, len(allRuntimes))
	var trials sync.WaitGroup
	for i, name := range allRuntimes {
		trials.Go(func() {
			if _, err := exec.LookPath(name); err != nil {
				return
			}
			if err := h.try(ctx, name); err == nil {
				working[i] = name
			} else if errors.Is(err, errSecluded) { // only Docker's trial
				warning = err.Error()
			}
		})
	}
	trials.Wait()
	return slices.DeleteFunc(working, func(name string) bool { return name == "" }), warning
}

func (h host) try(ctx context.Context, runtime string) (err error) {
	switch runtime {
	case docker:
		var said string
		said, err = ask(ctx, docker, "version") // which asks the daemon, and is quicker than info
		if err == nil && strings.Contains(said, "rootlesskit") {
			_, err = askEngine(ctx, docker)
		}
	case podman:
		_, err = ask(ctx, podman, "info")
	default: // only a container shows whether the user may have namespaces, and an empty folder will do for its image
		var self string
		if self, err = os.Executable(); err == nil {
			_ = os.Mkdir(h.path(trialName), 0o700) // or the runtime will say that it is missing
			_, err = ask(ctx, runtime, "exec", "--cleanenv", "--bind", self+":/agent:ro", h.path(trialName), "/agent", "version")
		}
	}
	return err
}

// inEngine reports whether the node runs under Docker or Podman.
func inEngine(s hostapi.Start) bool {
	return s.Image != "" && (s.Runtime == docker || s.Runtime == podman)
}

// container is how a node's agent gets into a task's image.
type container struct {
	hostapi.Start
	name    string
	program string // the runtime's path
	image   string // without SkyPilot's prefix
	agent   string
	mounts  []string // as SOURCE:DESTINATION[:ro]
}

// newContainer checks what a task asks for. The folders, but for empty ones, show at the same paths inside.
func newContainer(s hostapi.Start, name, agent string, folders ...string) (c container, err error) {
	c = container{Start: s, name: name, agent: agent, image: strings.TrimPrefix(strings.TrimPrefix(s.Image, "docker://"), "docker:")}
	if c.image == "" || c.image[0] == '-' || strings.ContainsFunc(c.image, unicode.IsControl) {
		return c, domain.Errorf(domain.ErrInvalid, "%q is not the name of an image; write image_id as docker:IMAGE", s.Image)
	}
	if c.program, err = exec.LookPath(s.Runtime); err != nil || !slices.Contains(allRuntimes, s.Runtime) {
		return c, domain.Errorf(domain.ErrNotSupported, "the host has no container runtime %q on the login's PATH; install it and run `aloft ssh up`, or drop image_id", s.Runtime)
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(append(folders, agent)))) {
		switch {
		case strings.ContainsAny(path, `,:\"`):
			return c, domain.Errorf(domain.ErrInvalid, "%s cannot be mounted in a container; choose a path without a comma, colon, backslash or quote", path)
		case path == agent:
			c.mounts = append(c.mounts, path+":"+path+":ro")
		case path != "" && path != "/":
			c.mounts = append(c.mounts, path+":"+path)
		}
	}
	return c, nil
}

// apptainerCommand is Singularity's too. Both share the host's network, processes and /dev by themselves.
func (c container) apptainerCommand() []string {
	argv := []string{c.program, "exec", "--cleanenv", "--pwd", "/", "--bind", strings.Join(c.mounts, ",")}
	if len(indices(c.GPUs, amd)) > 0 {
		argv = append(argv, "--rocm")
	} else if len(c.GPUs) > 0 {
		argv = append(argv, "--nv")
	}
	image := c.image
	if !filepath.IsAbs(image) && !strings.Contains(image, "://") {
		image = "docker://" + image
	}
	return append(argv, image, c.agent, AgentArg)
}

// loginVariables are those that a container gets of the login: who the user is, and the way to the internet.
func loginVariables() map[string]string {
	env := map[string]string{}
	for _, name := range []string{"USER", "LOGNAME", "TZ", "http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	return env
}
