//go:build linux

package main

import (
	"encoding/base64"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/poolhost"
	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

func TestHostStock(t *testing.T) {
	h := newPoolHost(t)
	old := filepath.Join(filepath.Dir(h.agent()), "aloft-agent-ffffffffffffffff")
	write(t, old, "")
	plain := h.stock()
	require.Equal(t, "10.2.2.2", plain.IP)
	require.Positive(t, plain.CPUs*plain.MemoryGB)
	require.Empty(t, plain.Runtimes)
	require.NoFileExists(t, old)
	require.FileExists(t, h.agent())

	h.program("amd-smi", "echo 'Driver not initialized' >&2; exit 1")
	h.program("rocm-smi", `echo '{"card0": {"Card Series": "AMD Instinct MI300X"}}'`)
	h.program("docker", "echo 'permission denied' >&2; exit 1")
	h.program("podman", "")
	h.program("singularity", "")
	s := h.stock()
	require.Equal(t, []domain.Device{{Index: "0", Model: "AMD Instinct MI300X", Vendor: "amd"}}, s.GPUs)
	require.Equal(t, []string{"podman", "singularity"}, s.Runtimes)
	require.Equal(t, plain.Boot, s.Boot)

	h.program("nvidia-smi", "echo 'Unable to determine the device handle for GPU0'; echo '1, NVIDIA L4'; exit 15")
	s = h.stock()
	require.Equal(t, []domain.Device{{Index: "1", Model: "NVIDIA L4", Vendor: "nvidia"}}, s.GPUs)
	require.Regexp(t, "nvidia-smi failed: Unable to determine.*only NVIDIA's", strings.Join(s.Warnings, " "))
}

func TestHostsOnOneKernelDifferInBoot(t *testing.T) {
	h := newPoolHost(t)
	unshare, _ := exec.LookPath("unshare")
	own := h.stock().Boot
	h.before = []string{unshare, "--pid", "--fork", "--mount-proc"}
	if exec.Command(unshare, append(h.before[1:], "true")...).Run() != nil {
		t.Skip("this user may make no PID namespace")
	}
	first := h.stock().Boot
	require.NotEqual(t, own, first)
	time.Sleep(20 * time.Millisecond) // the kernel counts a start in hundredths of a second
	require.NotEqual(t, first, h.stock().Boot)
}

func TestHostNodesSeeOnlyTheirOwn(t *testing.T) {
	h := newPoolHost(t)
	h.env = append(h.env, "CUDA_VISIBLE_DEVICES=0,1,2,3", "HIP_VISIBLE_DEVICES=5")
	const show = `echo "<$CUDA_VISIBLE_DEVICES|$ROCR_VISIBLE_DEVICES|$HIP_VISIBLE_DEVICES|$CUDA_DEVICE_ORDER|$SSH_CONNECTION$SSH_AUTH_SOCK>"; env`
	for want, gpus := range map[string][]domain.Device{
		"<|||PCI_BUS_ID|>":       nil,
		"<1,3|||PCI_BUS_ID|>":    {{Index: "1", Vendor: "nvidia"}, {Index: "3", Vendor: "nvidia"}},
		"<0,1|2,3||PCI_BUS_ID|>": {{Index: "2", Vendor: "amd"}, {Index: "3", Vendor: "amd"}},
	} {
		s := h.order(gpus...)
		c := h.start(s)
		log := c.succeed(c.submit(agentapi.Job{Run: show, GPUs: float64(len(gpus))}))
		require.Contains(t, log, want)
		require.Contains(t, log, " HOME="+h.dir.Home(s.Node.Cluster)+"\n")
		require.NoError(t, filepath.WalkDir(h.dir.Cluster(s.Node.Cluster), func(path string, e fs.DirEntry, err error) error {
			if err == nil && e.Type().IsRegular() {
				require.NotContains(t, read(t, path), base64.StdEncoding.EncodeToString(s.Agent.Seed))
			}
			return err
		}))
	}
}

func TestHostStartsANodeOnce(t *testing.T) {
	h := newPoolHost(t)
	s := h.order()
	require.Equal(t, []string{s.Node.Allocation}, h.look(hostapi.Clock{}, s).Unknown)
	replies := make([]hostapi.Reply, 4)
	var twins sync.WaitGroup
	for i := range replies {
		twins.Go(func() { replies[i] = h.try(hostapi.Call{Start: &s}) })
	}
	twins.Wait()
	for _, reply := range replies {
		require.Equal(t, hostapi.Reply{Port: replies[0].Port}, reply)
	}
	c := h.startJob(s, stubborn)
	require.Len(t, h.processes()[poolhost.AgentArg], 1)
	require.Empty(t, h.why(s))

	h.stop(s)
	require.True(t, c.stubbornGone())
	require.Contains(t, h.why(s), "as it was told")
	require.NotContains(t, c.story(), "1 FAILED")
	h.refusal(s, domain.ErrUnavailable, "does not start again")

	h.call(hostapi.Call{Clear: &hostapi.Clear{Cluster: s.Node.Cluster}})
	require.DirExists(t, h.dir.Home(s.Node.Cluster))
	require.NoDirExists(t, h.dir.State(s.Node))
	h.call(hostapi.Call{Clear: &hostapi.Clear{Cluster: s.Node.Cluster, Files: true}})
	overtaken := h.order()
	h.stop(overtaken)
	for _, late := range []hostapi.Start{s, overtaken} {
		h.refusal(late, domain.ErrUnavailable, "does not start again")
		require.NoDirExists(t, h.dir.Cluster(late.Node.Cluster))
	}
	h.awaitNoProcess()
}

func TestHostRefusesWhatCannotWork(t *testing.T) {
	h := newPoolHost(t)
	s := h.order()
	s.Agent.Lasting = filepath.Join(h.agent(), "shared")
	h.refusal(s, domain.ErrInvalid, "cannot keep checkpoints in "+s.Agent.Lasting)
	s = h.order()
	s.Agent.Listen = "127.0.0.1:none"
	h.refusal(s, domain.ErrInternal, "the agent did not start: aloft-agent: listen")
	s.Node.Cluster.Name = "../.."
	h.refusal(s, domain.ErrInvalid, "cannot name a folder")
}

func TestHostSaysWhyANodeEnded(t *testing.T) {
	for _, victim := range []string{hostapi.NodeArg, poolhost.AgentArg} {
		t.Run(victim, func(t *testing.T) {
			h := newPoolHost(t)
			s := h.order()
			c := h.startJob(s, yielding)
			require.NoError(t, syscall.Kill(h.processes()[victim][0], syscall.SIGKILL))
			require.Equal(t, "lost its agent", h.awaitEnd(s))
			require.True(t, c.stubbornGone())
			require.NotContains(t, c.story(), "1 FAILED")
		})
	}
	t.Run("autostop", func(t *testing.T) {
		h := newPoolHost(t)
		s := h.order()
		h.start(s).submitWith(agentapi.Submission{Autostop: &domain.Autostop{Enabled: true}}, agentapi.Job{Run: "true"})
		require.Contains(t, h.awaitEnd(s), "in good order")
	})
	t.Run("reboot", func(t *testing.T) {
		h := newPoolHost(t)
		s := h.order()
		write(t, filepath.Join(h.dir.State(s.Node), "keeper.json"), `{"boot":"an earlier one","pid":4194304,"port":4000}`)
		require.Equal(t, "rebooted", h.why(s))
		h.refusal(s, domain.ErrUnavailable, "rebooted")
	})
}

func TestHostLease(t *testing.T) {
	h := newPoolHost(t)
	s := h.order()
	s.Lease = time.Hour
	c := h.startJob(s, yielding)
	lease := func() string { return read(t, filepath.Join(h.dir.State(s.Node), "lease")) }
	first, heard := lease(), h.look(hostapi.Clock{}, s).Clock
	h.look(hostapi.Clock{Boot: "another", Since: heard.Since}, s)
	require.Equal(t, first, lease())
	h.look(heard, s)
	renewed := lease()
	require.Greater(t, renewed, first)
	h.look(heard, s)
	require.Equal(t, renewed, lease(), "a renewal counts from what the server has heard")
	require.False(t, c.stubbornGone())

	unreadable := h.order()
	require.NoError(t, os.MkdirAll(filepath.Join(h.dir.State(unreadable.Node), "keeper.json"), 0o700))
	defer os.RemoveAll(h.dir.State(unreadable.Node))
	sight := h.call(hostapi.Call{Look: &hostapi.Look{Nodes: []hostapi.Node{unreadable.Node, s.Node}, Heard: h.look(heard, s).Clock}}).Sight
	require.Zero(t, len(sight.Ended)+len(sight.Unknown))
	require.Greater(t, lease(), renewed)
}

func TestHostEndsANodeWhoseLeaseRunsOut(t *testing.T) {
	h := newPoolHost(t)
	s := h.order()
	s.Lease = 4 * time.Second
	renewing, renewed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(renewed)
		for look := (hostapi.Look{Nodes: []hostapi.Node{s.Node}}); ; {
			if sight := h.try(hostapi.Call{Look: &look}).Sight; sight != nil {
				look.Heard = sight.Clock
			}
			select {
			case <-renewing:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	silence := sync.OnceFunc(func() { close(renewing); <-renewed })
	defer silence()
	c := h.startJob(s, stubborn)
	silence()

	require.Contains(t, h.awaitEnd(s), "lease ran out")
	require.True(t, c.stubbornGone())
	require.NotContains(t, c.story(), "1 FAILED")
	require.NotEmpty(t, h.look(h.look(hostapi.Clock{}, s).Clock, s).Ended)
	h.refusal(s, domain.ErrUnavailable, "lease ran out")
}

func TestHostsLeaveNothing(t *testing.T) {
	h := newPoolHost(t)
	other, s := h.sibling("h2"), h.order()
	write(t, filepath.Join(h.home, "data", "mine"), "kept")
	saved := filepath.Join(h.dir.Checkpoints(), "saved")
	write(t, saved, "")
	h.stock()
	c := h.startJob(s, yielding)
	require.NoError(t, os.Chmod(filepath.Join(h.dir.Home(s.Node.Cluster), "sky_workdir"), 0o500))

	h.call(hostapi.Call{Leave: &hostapi.Leave{}})
	require.True(t, c.stubbornGone())
	h.awaitNoProcess()
	require.NoDirExists(t, string(h.dir))
	require.FileExists(t, saved)

	write(t, filepath.Join(filepath.Dir(other.agent()), ".nfs0001"), "what NFS keeps of the relay's program")
	other.call(hostapi.Call{Leave: &hostapi.Leave{}})
	c.eventually(func() bool {
		left, err := os.ReadDir(h.home)
		return err == nil && len(left) == 1
	})
	require.Equal(t, "kept", read(t, filepath.Join(h.home, "data", "mine")))
}

func TestHostLeavesWhoseFolderWasNeverMade(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	agent := filepath.Join(home, ".aloft", "bin", "aloft-agent-0123456789abcdef")
	require.NoError(t, os.MkdirAll(filepath.Dir(agent), 0o700))
	require.NoError(t, os.Link(binary, agent))
	leave := exec.Command(agent, hostapi.CallArg)
	leave.Stdin = strings.NewReader(`{"Dir": "` + binary + `/aloft-lab/h1", "Leave": {}}`)
	said, err := leave.CombinedOutput()
	require.NoError(t, err, "%s", said)
	require.JSONEq(t, "{}", string(said))
	require.NoDirExists(t, filepath.Join(home, ".aloft"))
}

func TestHostLeavesAWorkdirAndStrangersAlone(t *testing.T) {
	h := newPoolHost(t)
	workdir := filepath.Join(h.home, "scratch")
	elsewhere := *h
	elsewhere.dir = hostapi.Dir(filepath.Join(workdir, "aloft-lab", "h1"))
	elsewhere.deliver()
	elsewhere.call(hostapi.Call{Leave: &hostapi.Leave{}})
	left, err := os.ReadDir(workdir)
	require.NoError(t, err)
	require.Empty(t, left)

	stranger := filepath.Join(string(h.dir), "notes")
	write(t, stranger, "")
	h.call(hostapi.Call{Leave: &hostapi.Leave{}})
	require.FileExists(t, stranger)
}
