//go:build linux

package main

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// ordinary is a user with no privilege.
const ordinary = 61234

func TestHostLimitsInADelegatedCgroup(t *testing.T) {
	t.Parallel()
	plan := cgroup.Own().Plan("aloft-test-" + rand.Text())
	if os.Getuid() != 0 || len(plan) != 2 || filepath.Base(plan.MemoryEvents()) != "memory.oom_control" {
		t.Skip("needs root and cgroup v1, to make a cgroup for an ordinary user")
	}
	t.Cleanup(func() {
		for _, dir := range plan.Dirs() {
			require.NoError(t, cgroup.Remove(dir))
		}
	})
	_, err := plan.Make(cgroup.Limits{CPUs: 0.95, Memory: 1 << 29})
	require.NoError(t, err)
	h := poolHostAs(t, ordinary)
	bare := h.stock()
	require.Empty(t, bare.Enforced)
	require.Contains(t, bare.Unenforced, "ann may make no cgroup")

	script := ""
	for _, dir := range plan.Dirs() {
		require.NoError(t, os.Chown(dir, ordinary, -1))
		require.NoError(t, os.Chown(filepath.Join(dir, "cgroup.procs"), ordinary, -1))
		script += "echo $$ >" + dir + "/cgroup.procs; "
	}
	h.before = []string{"/bin/sh", "-ec", script + `exec "$@"`, "login"}
	stock := h.stock()
	require.Equal(t, []string{"cpu", "memory"}, stock.Enforced)
	require.Empty(t, stock.Unenforced)
	require.Equal(t, []float64{0.95, 0.5}, []float64{stock.CPUs, stock.MemoryGB})

	s := h.order()
	s.CPUs, s.MemoryGB = 0.9, 0.07
	c := h.start(s)
	groups := func(file string) (found []string) {
		for _, dir := range plan.Dirs() {
			matches, _ := filepath.Glob(filepath.Join(dir, "aloft-*", file))
			found = append(found, matches...)
		}
		return found
	}
	require.Equal(t, "90000\n", read(t, groups("cpu.cfs_quota_us")[0]))
	// None of these is large.
	hog := c.result(c.submit(agentapi.Job{Run: `for i in {1..30}; do (printf -v x %3000000s; sleep 600; :) & done; wait -n`}))
	require.Contains(t, hog.Reason, "OOMKilled")
	require.Equal(t, 2, strings.Count(c.succeed(c.submit(agentapi.Job{Run: "cat /proc/self/cgroup"})), filepath.Base(filepath.Dir(groups("tasks")[0]))))

	h.stop(s)
	require.Empty(t, groups("tasks"))
}

func TestHostUsesSystemdOnlyWhereTheUserLingers(t *testing.T) {
	h := newPoolHost(t)
	h.env = append(h.env, "XDG_SESSION_ID=7")
	h.program("loginctl", "echo Linger=no")
	h.program("busctl", `printf 'b true\nas 0\nas 1 "root"\n'`)
	h.program("systemctl", "")
	h.program("systemd-run", `while [ "$1" != -- ]; do shift; done; shift; [ "$1" = /bin/sh ] || exec "$@"; echo cpu memory pids`)
	start := func() hostapi.Start {
		s := h.order()
		s.CPUs, s.MemoryGB = 0.5, 1
		h.call(hostapi.Call{Start: &s})
		return s
	}
	require.Regexp(t, "KillUserProcesses.*loginctl enable-linger ann", h.stock().Warnings)
	h.stop(start())
	h.awaitNoProcess()
	require.NoFileExists(t, filepath.Join(h.shared, "systemd-run"))

	h.program("loginctl", "echo Linger=yes")
	stock := h.stock()
	require.Equal(t, []string{"cpu", "memory"}, stock.Enforced)
	require.NotContains(t, strings.Join(stock.Warnings, ""), "KillUserProcesses")
	scoped := start()
	set := strings.Fields(h.runsOf("systemctl"))
	require.Equal(t, []string{"CPUQuota=50%", "MemoryMax=1073741824", "MemorySwapMax=0"}, set[4:])
	require.Contains(t, h.runsOf("systemd-run"), "--unit="+set[3]+" --property=Delegate=yes -- "+h.agent())
	require.NoError(t, syscall.Kill(h.processes()[hostapi.NodeArg][0], syscall.SIGKILL))
	h.stop(scoped)
	require.Contains(t, h.runsOf("systemctl"), "kill --signal=SIGKILL "+set[3])

	h.program("systemd-run", "echo 'Failed to connect to bus' >&2; exit 1")
	start()
	if stock = h.stock(); len(stock.Enforced) < 2 {
		require.Contains(t, stock.Unenforced, "Failed to connect to bus")
	}
}

// engineScript stands in for Docker and Podman. Its image has the variable IMAGE, and none of the login's.
const engineScript = `case $1 in
info) echo "$INFO" ;;
image) exit 1 ;;
run)
	while [ "$1" != -- ]; do case $1 in --entrypoint=*) agent=${1#*=} ;; esac; shift; done
	case $2 in
	*missing) echo "pull access denied for $2" >&2; exit 125 ;;
	*slow) : >"$SHARED/pulling"; until [ -e "$SHARED/gate" ]; do sleep 0.02; done ;;
	esac
	exec env -i PATH="$PATH" IMAGE="$2" "$agent" "$3" ;;
esac`

func TestHostRunsImagesUnderEngines(t *testing.T) {
	for name, test := range map[string]struct {
		runtime, info, image string
		flags, absent        []string
	}{
		"docker": {"docker", `{"MemoryLimit":true,"CpuCfsQuota":true}`, "lab/img:1",
			[]string{`--gpus="device=1,3"`, "--cpus=1.50", "--memory=2147483648", "--shm-size=2147483648"}, []string{"--userns"}},
		"rootless docker": {"docker", `{"ServerVersion":"29.5.0","MemoryLimit":true,"SecurityOptions":["name=rootless"]}`, "lab/img:1",
			[]string{"--user=0:0"}, []string{"--cpus"}},
		"remapped docker": {"docker", `{"ServerVersion":"24.0.7","SecurityOptions":["name=userns"]}`, "lab/img:1", []string{"--userns=host"}, nil},
		"rootless podman": {"podman", `{"host":{"cgroupControllers":[],"security":{"rootless":true},"ociRuntime":{"name":"crun"}}}`, "docker.io/lab/img:1",
			[]string{"--userns=keep-id", "--device=nvidia.com/gpu=1 --device=nvidia.com/gpu=3"}, []string{"--gpus", "--memory"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newPoolHost(t)
			h.env = append(h.env, "INFO="+test.info)
			h.program(test.runtime, engineScript)
			s := h.order(domain.Device{Index: "1", Vendor: "nvidia"}, domain.Device{Index: "3", Vendor: "nvidia"})
			s.Image, s.Runtime, s.CPUs, s.MemoryGB, s.RunOptions = "docker:lab/img:1", test.runtime, 1.5, 2, []string{"-v /data:/data", "--net host"}
			c := h.start(s)
			require.Contains(t, c.succeed(c.submit(agentapi.Job{GPUs: 2, Run: `echo "$IMAGE $CUDA_VISIBLE_DEVICES $USER <$INFO>"`})), test.image+" 0,1 ann <>")
			h.stop(s)
			runs := h.runsOf(test.runtime)
			for _, flag := range append(test.flags, "-v /data:/data", "--network=host", "--volume="+h.dir.Checkpoints()+":", "--volume="+h.dir.Cluster(s.Node.Cluster)+":") {
				require.Contains(t, runs, flag)
			}
			for _, flag := range append(test.absent, "--net host") {
				require.NotContains(t, runs, flag)
			}
			require.Regexp(t, `--rm --name=aloft-\w+ .*-v /data:/data.* --rm --name=aloft-`, runs)
			require.Regexp(t, `\nrm --force --volumes aloft-\w+\n$`, runs)
		})
	}
}

func TestHostPassesOverAnOldRootlessDocker(t *testing.T) {
	h := newPoolHost(t)
	h.env = append(h.env, `INFO={"ServerVersion":"28.5.1","SecurityOptions":["name=rootless"]}`)
	h.program("docker", `[ "$1" != version ] || echo " rootlesskit:"; `+engineScript)
	h.program("podman", "")
	stock := h.stock()
	require.Equal(t, []string{"podman"}, stock.Runtimes)
	require.Regexp(t, "rootless Docker before 29.5", stock.Warnings)
	s := h.order()
	s.Image, s.Runtime = "docker:lab/img", "docker"
	h.refusal(s, domain.ErrUnavailable, "rootless Docker before 29.5")
}

func TestHostPullsImages(t *testing.T) {
	h := newPoolHost(t)
	h.env = append(h.env, "INFO={}")
	h.program("docker", engineScript)
	order := func(image string) hostapi.Start {
		s := h.order()
		s.Image, s.Runtime = image, "docker"
		return s
	}
	h.refusal(order("docker:--privileged"), domain.ErrInvalid, "not the name of an image")
	missing := order("docker:$(id) missing")
	for range 2 {
		h.refusal(missing, domain.ErrInvalid, "pull access denied for $(id) missing")
	}

	// A pull outlives its call, is not taken for an end, and can be stopped.
	c, pulling := &cluster{t: t, shared: h.shared}, filepath.Join(h.shared, "pulling")
	stopped, slow := order("slow"), order("slow")
	for _, s := range []hostapi.Start{stopped, slow} {
		call := h.command(hostapi.Call{Start: &s})
		require.NoError(t, call.Start())
		c.eventually(func() bool { return os.Remove(pulling) == nil })
		require.NoError(t, call.Process.Kill())
		require.Error(t, call.Wait())
		sight := h.look(hostapi.Clock{}, s)
		require.Zero(t, len(sight.Ended)+len(sight.Unknown))
	}
	h.stop(stopped)
	c.open()
	h.start(slow)
	h.refusal(stopped, domain.ErrUnavailable, "does not start again")
}

func TestHostRunsImagesUnderApptainer(t *testing.T) {
	h := newPoolHost(t)
	h.program("apptainer", `shift $(($# - 2)); exec "$@"`)
	s := h.order(domain.Device{Index: "3", Vendor: "nvidia"})
	s.Image, s.Runtime = "docker:lab/img", "apptainer"
	c := h.start(s)
	require.Contains(t, c.succeed(c.submit(agentapi.Job{GPUs: 1, Run: `echo "<$CUDA_VISIBLE_DEVICES>"`})), "<3>")
	require.Regexp(t, "^exec --cleanenv .* --nv docker://lab/img ", h.runsOf("apptainer"))
}
