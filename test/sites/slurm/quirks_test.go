//go:build sites

package slurm

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/test/sites/site"
)

// attend gives the context a user who never answers, and counts the times that they are asked.
func (w *world) attend() *atomic.Int32 {
	var asked atomic.Int32
	w.ctx = link.WithTerminal(w.ctx, func(context.Context) (io.ReadWriteCloser, error) {
		asked.Add(1)
		return nil, errors.New("nobody is there")
	})
	return &asked
}

func (w *world) check(name string) domain.Site {
	sites, err := w.provider.Check(w.ctx, admin)
	require.NoError(w.t, err)
	return sites[slices.IndexFunc(sites, func(s domain.Site) bool { return s.Name == name })]
}

func TestSitesThatNeedALoginOrAreDownAreSkipped(t *testing.T) {
	w := sharingWorld(t)
	w.hosts(map[string]int{"hpc": site.PortKey, "guarded": site.PortTOTP, "closed": 2299})
	w.write(".sky/config.yaml", "aws: {vpc_name: x}\nslurm: {pricing: {cpu: 1}}")
	found := w.check("hpc")
	require.True(t, found.Enabled, found.Detail)
	require.Regexp(t, `Slurm \d+\.\d+.*main \(default\).*A100:2, H100:4`, found.Detail)
	require.Contains(t, w.logged(), "slurm.pricing has no effect")
	require.Empty(t, w.Exec("login", "squeue", "-h", "-t", "all", "-u", w.user.Name))

	asked := w.attend()
	require.Contains(t, w.check("hpc").Detail, "which the nodes share")
	require.Equal(t, "needs login: run `aloft login guarded`", w.check("guarded").Detail)
	require.EqualValues(t, 2, asked.Swap(0), "each check asks once")
	offers, err := w.offers("name: anywhere")
	require.NoError(t, err)
	require.Equal(t, "slurm/hpc/main", offers[0].Infra())
	require.Contains(t, w.logged(), "Skipping slurm/guarded")
	require.Contains(t, w.logged(), "Skipping slurm/closed")
	require.Zero(t, asked.Load())

	_, err = w.offers("resources: {accelerators: V100}")
	require.Equal(t, domain.ErrNeedsLogin, domain.KindOf(err))
	require.EqualValues(t, 1, asked.Load())

	for allowed, want := range map[string]domain.ErrorKind{
		"[hpc, closed]": "", "[closed]": "", "[guarded]": domain.ErrNeedsLogin, "[hpc]": domain.ErrUnavailable, "[other]": domain.ErrUnavailable,
	} {
		w.settings("{allowed_clusters: " + allowed + "}")
		_, err = w.offers("resources: {accelerators: V100}")
		require.Error(t, err)
		require.Equal(t, want, domain.KindOf(err), "%s: %v", allowed, err)
	}
	w.settings("{allowed_clusters: [closed]}")
	_, err = w.provider.Survey(w.ctx, admin, "")
	require.Equal(t, domain.ErrUnavailable, domain.KindOf(err))
}

func TestSurveyCountsWhatEachNodeHasInUse(t *testing.T) {
	w := newWorld(t)
	w.asUser(`sbatch -w c2 -n 1 --gpus-per-task=1 -o /dev/null --wrap 'sleep 1000'`)
	require.Eventually(t, func() bool { return w.queue("%T") == "RUNNING" }, patience, 50*time.Millisecond)
	w.Exec("login", "scontrol", "update", "NodeName=c3", "State=DRAIN", "Reason=test")
	t.Cleanup(func() { w.Exec("login", "scontrol", "update", "NodeName=c3", "State=RESUME") })
	nodes, err := w.provider.Survey(w.ctx, admin, "")
	require.NoError(t, err)
	require.Len(t, nodes, 3)
	require.Equal(t, domain.Capacity{
		Site: "hpc", Node: "c2", Zones: []string{"main", "gpu", "scavenge"}, State: "mix", CPUs: 32, MemoryGB: 64,
		GPUs: []domain.GPUStock{{Name: "H100", Total: 4, Free: 3}},
	}, nodes[1])
	require.Equal(t, []domain.GPUStock{{Name: "A100", Total: 2}}, nodes[2].GPUs)
	require.Equal(t, "drain", nodes[2].State)
	require.True(t, nodes[2].Down)

	o := w.launch("{resources: {accelerators: 'H100:2'}, run: 'echo gpus=$CUDA_VISIBLE_DEVICES'}")
	require.Contains(t, w.output(o), "gpus=1,2")
	require.Contains(t, w.logged(), "--gres=gpu:h100:2")
	w.down(o)

	w.asUser(`sbatch -w c1 -c 5 -o /dev/null --wrap 'sleep 1000'`)
	require.Eventually(t, func() bool { return strings.Count(w.queue("%T"), "RUNNING") == 2 }, patience, 50*time.Millisecond)
	nodes, err = w.provider.Survey(w.ctx, admin, "")
	require.NoError(t, err)
	require.Equal(t, new(27.0), nodes[0].FreeCPUs, "a node without GPUs is measured in CPUs")
}

func TestUnfitFoldersAreNamed(t *testing.T) {
	w := sharingWorld(t)
	w.attend()
	const setting = "slurm.cluster_configs.hpc.workdir"
	failure := func(yaml string) string {
		o := w.reach(w.create(w.order(yaml)), domain.AllocationEnded)
		w.down(o)
		return o.Reason
	}
	w.settings("{workdir: /tmp/$USER}")
	t.Cleanup(func() { w.Exec("login", "rm", "-rf", "/tmp/"+w.user.Name) })
	require.Contains(t, w.check("hpc").Detail, "does not see")
	require.Regexp(t, "c[1-3] wrote nothing to /tmp/.*"+setting, failure("name: unshared"))

	// Only the second node has the folder without leave to run programs.
	w.settings("{workdir: ~/scratch}")
	scratch := w.user.Home + "/scratch"
	w.asUser("mkdir scratch")
	w.Exec("c2", "mount", "--bind", "-o", "noexec", scratch, scratch)
	t.Cleanup(func() { w.Exec("c2", "umount", "-l", scratch) })
	require.Regexp(t, "c2 may not run programs.*noexec.*"+setting, failure("{num_nodes: 2, config: {slurm: {sbatch_options: {nodelist: 'c[1-2]'}}}}"))

	w.wrap("uname", `if [ "$1" = -m ] && [ -n "$SLURM_JOB_ID" ]; then echo ppc64le; else exec $real "$@"; fi`)
	require.Contains(t, failure("config: {slurm: {sbatch_options: {nodelist: c2}}}"), "c2 is ppc64le, but the login node is")
}

// enter stands in for a container runtime: enter MOUNTS IMAGE COMMAND… has a root of its own, with the image's name in /image.
const enter = `mounts=$1 image=$2; shift 2
exec unshare -rm bash -ec 'root=$(mktemp -d); mount -t tmpfs none $root; echo "$1" >$root/image
	for m in /usr:/usr /bin:/bin /lib:/lib /lib64:/lib64 /dev:/dev /proc:/proc ${0//,/ }; do
		[ ! -e ${m%:*} ] || { mkdir -p $root${m#*:}; mount --rbind ${m%:*} $root${m#*:}; }
	done
	shift; exec /usr/sbin/chroot $root "$@"' "$mounts" "$image" "$@"`

func TestImages(t *testing.T) {
	const yaml = "{num_nodes: 2, resources: {image_id: 'docker:nvcr.io/nvidia/pytorch:24'}, run: 'echo in $(cat /image)'}"
	w := sharingWorld(t)
	w.wrap("enter", enter)
	w.wrap("apptainer", `[ "$1" != --version ] || exec echo apptainer version 1.3.0; shift 2; exec enter "$@"`)
	o := w.launch(yaml)
	require.Contains(t, w.output(o), "in docker://nvcr.io/nvidia/pytorch:24")
	w.down(o)

	pyxis := `[ "$1" != --help ] || exec echo "--container-image=IMAGE"
	while [[ $1 == --* ]]; do
		case $1 in --container-image=*) image=${1#*=} ;; --container-mounts=*) mounts=${1#*=} ;; --container-*) ;; *) own+=("$1") ;; esac
		shift
	done
	`
	w.wrap("srun", pyxis+`exec $real "${own[@]}" enter "$mounts" "$image" "$@"`)
	w.restart()
	o = w.launch(yaml)
	require.Contains(t, w.output(o), "in nvcr.io#nvidia/pytorch:24")
	w.down(o)

	w.wrap("srun", pyxis+`exec $real "${own[@]}" "$@"`) // as when the nodes lack the plugin
	require.Contains(t, w.reach(w.create(w.order(yaml)), domain.AllocationEnded).Reason, "will not run the task on the host")
}
