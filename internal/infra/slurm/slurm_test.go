package slurm

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func newProvider(t *testing.T, settings string) *Provider {
	home := config.Home(t.TempDir())
	require.NoError(t, os.WriteFile(home.Path("config.yaml"), []byte("slurm: {"+settings+"}"), 0o600))
	return New(Options{Home: home, UserHome: string(home), Log: zap.NewNop()})
}

func node(name string, cpus, memoryMB int, gres string) slurmtext.NodeGroup {
	return slurmtext.NodeGroup{Names: []string{name}, State: "idle", CPUs: cpus, MemoryMB: memoryMB, GPUs: slurmtext.ParseGRES(gres)}
}

var hpc = &facts{config: slurmtext.Config{TracksMemory: true}, runtime: config.NoRuntime, partitions: []slurmtext.Partition{
	{Name: "cpu", Default: true, State: "up", Groups: []slurmtext.NodeGroup{node("c1", 1, 1, ""), node("c2", 8, 1, "")}},
	{Name: "gpu", State: "up", MaxTime: slurmtext.Limit(time.Hour), Groups: []slurmtext.NodeGroup{
		node("g1", 6, 65536, "gpu:nvidia_h100_80gb_hbm3:2"), node("g2", 32, 65536, "gpu:H100:2"),
	}},
	{Name: "old", State: "drain", Groups: []slurmtext.NodeGroup{node("o1", 8, 8192, "gpu:k80:8")}},
	{Name: "plain", State: "up", Groups: []slurmtext.NodeGroup{node("p1", 32, 65536, "gpu:2")}},
}}

// commands returns, for each offer of hpc, the options that differ from job to job.
func commands(t *testing.T, settings, yaml string) ([]string, error) {
	s := newProvider(t, settings).site("me", "hpc")
	all, err := s.provider.readSettings()
	require.NoError(t, err)
	file, err := taskfile.Parse("task.yaml", []byte(yaml), task.Overrides{})
	require.NoError(t, err)
	want := &file.Tasks[0]
	offers, err := demand{site: "hpc", settings: all, task: want, want: want.Candidates[0]}.place(hpc)
	var lines []string
	for _, place := range offers {
		r, set := request{place: place}, s.settings(place.Zone)
		r.partition, _ = hpc.partition(place.Zone)
		r.gres, err = gresFor(place, r.partition, set)
		require.NoError(t, err)
		r.options, _, err = userOptions(set, want)
		require.NoError(t, err)
		line := strings.Join(r.argv(s.memoryFlags(r, hpc)[0]), " ")
		lines = append(lines, strings.NewReplacer("sbatch ", "", "--job-name= ", "", " --no-requeue --wait-all-nodes=1 --export=ALL", "", "--", "").Replace(line))
	}
	return lines, err
}

func TestOffersAndTheirCommands(t *testing.T) {
	for _, c := range []struct {
		settings, yaml string
		want           []string
	}{
		{"", "resources: {accelerators: 'h100:2'}", []string{
			"partition=gpu nodes=1 cpus-per-task=8 mem=32768M gres=gpu:H100:2 time=01:00:00",
			"partition=gpu nodes=1 cpus-per-task=6 mem=24576M gres=gpu:nvidia_h100_80gb_hbm3:2 time=01:00:00",
		}},
		{"", "resources: {accelerators: H100-80GB, infra: slurm/hpc/GPU, cpus: 8}", []string{
			"partition=gpu nodes=1 cpus-per-task=8 mem=32768M gres=gpu:H100:1 time=01:00:00",
		}},
		{"", "{num_nodes: 2, resources: {accelerators: 'GPU:2'}}", []string{"partition=gpu nodes=2 cpus-per-task=6 mem=24576M gres=gpu:2 time=01:00:00"}},
		{"gpu_partition_map: {L4: plain}", "resources: {accelerators: 'l4:0.5'}", []string{"partition=plain nodes=1 cpus-per-task=4 mem=16384M gres=gpu:1"}},
		{"sbatch_options: {time: 90}", "resources: {cpus: 0.5, memory: 0.5}", []string{
			"time=90 partition=cpu nodes=1 cpus-per-task=1", "time=90 partition=plain nodes=1 cpus-per-task=1 mem=512M",
		}},
		{"cpu_partition: plain, memory_flag: per-cpu, sbatch_options: {qos: low, comment: true}",
			"{resources: {cpus: 8}, config: {slurm: {sbatch_options: {qos: null, ntasks_per_node: 4, nodes: 9}}}}",
			[]string{"comment no-requeue ntasks-per-node=4 partition=plain nodes=1 cpus-per-task=2 mem-per-cpu=1024M"}},
		{"cpu_partition: plain, sbatch_options: {tasks_per_node: 4}", "resources: {cpus: 8}",
			[]string{"tasks-per-node=4 partition=plain nodes=1 cpus-per-task=2 mem=8192M"}},
		{"sbatch_options: {ntasks_per_gpu: 2}", "resources: {infra: slurm/hpc/plain, accelerators: 'GPU:2', cpus: 8}",
			[]string{"ntasks-per-gpu=2 partition=plain nodes=1 cpus-per-task=2 mem=32768M gres=gpu:2"}},
	} {
		got, err := commands(t, c.settings, c.yaml)
		require.NoError(t, err, c.yaml)
		require.Equal(t, c.want, got, c.yaml)
	}

	_, err := commands(t, "", "resources: {accelerators: K80}")
	require.Equal(t, domain.ErrUnavailable, domain.KindOf(err))
	for _, part := range []string{"old is in state drain", "plain has 1 node (32 CPUs, 64 GB, GPU:2)", "gpu_partition_map"} {
		require.ErrorContains(t, err, part)
	}
}

func TestRefusalsNameANextStep(t *testing.T) {
	for words, step := range map[string]string{
		"Memory specification can not be satisfied; Requested node configuration is not available": "--memory",

		"Invalid feature specification": "`constraint`", "Invalid wckey specification": "`wckey`", "Requested reservation is invalid": "`reservation`",
	} {
		require.Contains(t, advice(words), step)
	}
}

func TestVariablesThatSpoilACommand(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"srun", "SLURM_SACK_SOCKET"}: false, {"srun", "SLURM_CONF_SERVER"}: false, {"srun", "SLURM_JWT"}: false,
		{"srun", "SLURM_LABELIO"}: true, {"srun", "SRUN_EXPORT_ENV"}: true,
		{"sbatch", "SBATCH_ACCOUNT"}: false, {"sbatch", "SBATCH_WAIT"}: true, {"sbatch", "SLURM_CLUSTERS"}: true,
		{"squeue", "SQUEUE_FORMAT2"}: true, {"sinfo", "SINFO_FUTURE"}: true, {"scancel", "SCANCEL_INTERACTIVE"}: true,
	} {
		require.Equal(t, want, spoils(pair[0], pair[1]), pair)
	}
}

func TestWithNoSites(t *testing.T) {
	p, user := newProvider(t, ""), domain.User{Role: domain.RoleAdmin}
	sites, err := p.Check(t.Context(), user)
	require.NoError(t, err)
	require.Equal(t, []domain.Site{{Kind: task.Slurm, Detail: errNoSites.Error()}}, sites)
	offers, err := p.Offers(t.Context(), user, &task.Task{}, task.Resources{})
	require.NoError(t, err)
	require.Empty(t, offers)
	_, err = p.Offers(t.Context(), user, &task.Task{}, task.Resources{Infra: task.Infra{Provider: task.Slurm}})
	require.ErrorContains(t, err, "~/.slurm/config")
}

func TestBudgetHoldsBackCallsAndLooks(t *testing.T) {
	p := newProvider(t, "call_budget: {per_minute: 0.1, burst: 2}")
	defer p.Close()
	s := p.site("me", "hpc")
	_, err := s.currentKeeper(t.Context())
	require.NoError(t, err)
	now := []time.Time{time.Now()}
	require.NoError(t, s.spend(t.Context()))
	require.Equal(t, now[0], s.nextLook(now))
	require.NoError(t, s.spend(t.Context()))
	require.Greater(t, time.Until(s.nextLook(now)), 5*time.Minute)
}

func TestALastingDoubtCostsFewLooks(t *testing.T) {
	event, looks := time.Now(), 0
	for last := event.Add(-time.Second); last.Sub(event) < time.Hour; looks++ {
		last = lookAfter(event, last, doubtLook)
	}
	require.Less(t, looks, 15)
}

func TestAnImageIsOneWordOfTheStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		image := "/" + rapid.StringMatching("[a-z '\"$`;\\\\\n*-]{0,12}").Draw(t, "image")
		step, err := container{runtime: config.Apptainer, image: image}.step(`agent=A; exec() { printf '%s|' "$@"; }; `, "/d")
		require.NoError(t, err)
		words, err := exec.Command("bash", step[1:]...).Output()
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("apptainer|exec|--bind|/d:/aloft-job|%s|A|slurm-node|", image), string(words))
	})
}

func TestTheCauseOfAFailureIsNotCrowdedOut(t *testing.T) {
	const (
		runtime = "WARNING: no passwd file\nFATAL:   no such image\n"
		srun    = "srun: error: c3: task 1: Exited with exit code 255\nsrun: launch/slurm: _step_signal: Terminating StepId=15.0\n" +
			"srun: error: c2: task 0: Exited with exit code 255\nsrun: error: c[4-9]: tasks 2-7: Terminated\n"
		ours = jobdir.Complaint + "the agents did not start\nlater\n"
	)
	require.Equal(t, "FATAL: no such image; the agents did not start", causeIn(runtime+runtime+srun+ours))
	require.Equal(t, "srun: error: c3: task 1: Exited with exit code 255; the agents did not start", causeIn(srun+ours))
	require.Empty(t, causeIn(""))
}
