package poolhost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
)

// sharedMemory is the size of /dev/shm for a node without a memory limit. The engines' own 64 MB break PyTorch and NCCL.
const sharedMemory = 8 * gigabyte

// engine is what Docker or Podman says of itself.
type engine struct {
	podman, rootless bool
	cpu, memory      bool // it can limit these
	crun             bool
	remapped         bool // Docker's userns-remap
	secluded         bool // what it calls the host's network is RootlessKit's, where nobody could reach the agent
}

// parseEngine goes by the answer and not by the name, since `docker` may be Podman.
func parseEngine(said string) (engine, error) {
	var info struct {
		ServerVersion            string
		SecurityOptions          []string
		MemoryLimit, CPUCfsQuota bool
		ServerErrors             []string
		Host                     *struct { // Podman's
			CgroupControllers []string
			Security          struct{ Rootless bool }
			OCIRuntime        struct{ Name string }
		}
	}
	if err := json.Unmarshal(gpu.JSONIn(said), &info); err != nil || len(info.ServerErrors) > 0 {
		return engine{}, fmt.Errorf("it says: %s", cmp.Or(strings.Join(info.ServerErrors, "; "), lastWords(said)))
	}
	if h := info.Host; h != nil {
		return engine{
			podman: true, rootless: h.Security.Rootless, crun: h.OCIRuntime.Name == "crun",
			cpu: slices.Contains(h.CgroupControllers, cgroup.CPU), memory: slices.Contains(h.CgroupControllers, cgroup.Memory),
		}, nil
	}
	var major, minor int
	_, _ = fmt.Sscanf(info.ServerVersion, "%d.%d", &major, &minor) // a build without a number is taken for a new one
	rootless := slices.Contains(info.SecurityOptions, "name=rootless")
	return engine{
		rootless: rootless, remapped: slices.Contains(info.SecurityOptions, "name=userns"), cpu: info.CPUCfsQuota, memory: info.MemoryLimit,
		secluded: rootless && major > 0 && cmp.Or(cmp.Compare(major, 29), cmp.Compare(minor, 5)) < 0,
	}, nil
}

var errSecluded = errors.New("rootless Docker before 29.5 cannot give a container the host's network; upgrade it, or install Podman or Apptainer")

// askEngine fails for one that cannot run a node.
func askEngine(ctx context.Context, program string) (engine, error) {
	said, err := ask(ctx, program, "info", "--format", "{{json .}}")
	if err != nil {
		return engine{}, err
	}
	e, err := parseEngine(said)
	if e.secluded {
		return e, errSecluded
	}
	return e, err
}

// engineCommand runs the agent under Docker or Podman, which pulls the image if it has not got it.
func (c container) engineCommand(ctx context.Context) (argv []string, limited bool, err error) {
	options, err := runOptions(c.RunOptions)
	if err != nil {
		return nil, false, err
	}
	if filepath.IsAbs(c.image) {
		return nil, false, domain.Errorf(domain.ErrInvalid, "%s cannot run the file %s; write image_id as docker:IMAGE, or set the pool's container_runtime to apptainer", c.Runtime, c.image)
	}
	e, err := askEngine(ctx, c.program)
	if err != nil {
		return nil, false, domain.Errorf(domain.ErrUnavailable, "%s does not work on the host: %v", c.Runtime, err)
	}
	image := c.image
	if e.podman {
		if _, err := ask(ctx, c.program, "image", "exists", image); err != nil {
			image = onDockerHub(image)
		}
	}
	// Of two settings the later counts, so the task's options go between what they may change and what they may not.
	// A stray word among them is taken for the image, and even that container must not be left behind.
	findable := []string{"--rm", "--name=" + c.name}
	argv = slices.Concat([]string{c.program, "run"}, findable, []string{"--security-opt=label=disable", "--no-healthcheck"}, e.userFlags(), c.deviceFlags(e))
	limits := limitsOf(c.Start)
	if !hasOption(options, "--ipc") {
		argv = append(argv, fmt.Sprintf("--shm-size=%d", cmp.Or(limits.Memory, sharedMemory)))
	}
	for _, mount := range c.mounts {
		argv = append(argv, "--volume="+mount)
	}
	argv = append(argv, options...)
	if e.cpu && limits.CPUs > 0 {
		argv = append(argv, fmt.Sprintf("--cpus=%.2f", max(limits.CPUs, 0.01)))
	}
	if limited = e.memory && limits.Memory > 0; limited {
		argv = append(argv, fmt.Sprintf("--memory=%d", limits.Memory), fmt.Sprintf("--memory-swap=%d", limits.Memory))
	}
	if e.podman { // its own limit of 2,048 threads is soon reached on a large machine
		argv = slices.Insert(argv, 2, "--pids-limit=0")
	}
	argv = append(argv, findable...)
	return append(argv, "--interactive", "--network=host", "--workdir=/", "--entrypoint="+c.agent, "--", image, AgentArg), limited, nil
}

// userFlags make the container's files the user's.
func (e engine) userFlags() []string {
	user := fmt.Sprintf("--user=%d:%d", os.Getuid(), os.Getgid())
	switch {
	case e.rootless && !e.podman:
		return []string{"--user=0:0"} // which is the user outside
	case e.rootless && e.crun:
		return []string{user, "--userns=keep-id", "--group-add=keep-groups"}
	case e.rootless:
		return []string{user, "--userns=keep-id"}
	}
	flags := []string{user}
	if e.remapped { // or it would be another user outside, and be refused the host's network
		flags = append(flags, "--userns=host")
	}
	groups, _ := os.Getgroups()
	for _, gid := range groups {
		flags = append(flags, "--group-add="+strconv.Itoa(gid))
	}
	return flags
}

func (c container) deviceFlags(e engine) []string {
	ours := indices(c.GPUs, nvidia)
	if len(ours) > 0 && !e.podman {
		return []string{`--gpus="device=` + strings.Join(ours, ",") + `"`} // Docker reads this as CSV
	}
	// CUDA's images ask for all, and get them where NVIDIA's runtime is the default.
	flags := []string{"--env=NVIDIA_VISIBLE_DEVICES=void"}
	for _, index := range ours {
		flags = append(flags, "--device=nvidia.com/gpu="+index)
	}
	if len(indices(c.GPUs, amd)) > 0 {
		flags = append(flags, "--device="+amdDevice, "--device=/dev/dri")
	}
	return flags
}

// onDockerHub spells out the registry that Docker assumes, and Podman would ask about.
func onDockerHub(image string) string {
	if first, _, nested := strings.Cut(image, "/"); nested && (strings.ContainsAny(first, ".:") || first == "localhost") {
		return image
	}
	return "docker.io/" + image
}

// removeContainer kills it, if it is there.
func removeContainer(program, name string) error {
	if _, err := ask(context.Background(), program, "kill", name); err != nil && isAbsent(err) {
		return nil
	}
	if _, err := ask(context.Background(), program, "rm", "--force", "--volumes", name); err != nil && !isAbsent(err) {
		return err
	}
	return nil
}

func isAbsent(err error) bool {
	return strings.Contains(strings.ToLower(err.Error()), "no such container")
}
