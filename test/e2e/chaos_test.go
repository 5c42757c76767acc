package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

var (
	chaosSeed  = flag.Uint64("chaos.seed", 1, "the seed of TestChaos's jobs and faults")
	chaosJobs  = flag.Int("chaos.jobs", 200, "how many jobs TestChaos submits")
	chaosKills = flag.Int("chaos.kills", 4, "how often TestChaos kills the server")
)

// A rank holds a lock while it runs, so a second copy finds it taken. It records its start and its end.
const chaosTask = `
num_nodes: %d
resources: {job_recovery: {max_restarts_on_errors: %d}}
run: |
  ledger=%s.$SKYPILOT_NODE_RANK
  exec 9>> $ledger
  flock -n 9 || echo overlap >&9
  echo start >&9
  sleep %.2f
  code=0
  if [ $SKYPILOT_NODE_RANK = 0 ] && [ $(grep -c '^end' $ledger) -lt %d ]; then code=7; fi
  echo "rank $SKYPILOT_NODE_RANK ends with $code"
  echo end $code >&9
  exit $code
`

// victim is a job of the chaos test, and what was done to it.
type victim struct {
	name                      string
	nodes, failures, restarts int
	launch                    *harness.Process
	cancelled                 bool
	losses                    int
}

type chaos struct {
	*harness.World
	rand    *rand.Rand
	victims []*victim
}

// TestChaos kills and freezes the server, cancels jobs, kills their nodes and terminates their workflows while jobs are
// submitted. The seed fixes the jobs and the order of the faults; where each one lands depends on the machine.
func TestChaos(t *testing.T) {
	needLinux(t)
	c := chaos{World: newWorld(t), rand: rand.New(rand.NewPCG(*chaosSeed, 0))}
	c.Patience = 5 * time.Minute
	c.StartServer()
	kills := c.rand.Perm(*chaosJobs)[:*chaosKills]
	for i := range *chaosJobs {
		if i >= 4 {
			c.victims[i-4].launch.Exits(0)
		}
		c.submit(i)
		time.Sleep(time.Duration(c.rand.IntN(100)) * time.Millisecond)
		if slices.Contains(kills, i) {
			c.KillServer()
			time.Sleep(time.Duration(c.rand.IntN(1000)) * time.Millisecond)
			c.StartServer()
		}
		if i == *chaosJobs/2 {
			c.freeze()
		}
		c.strike(c.rand.IntN(10), c.rand.Int())
	}
	for _, v := range c.victims {
		v.launch.Exits(0)
	}
	c.Until("every job to be done", func() bool { return len(c.queue(true)) == 0 })

	tasks, tally := c.queue(false), map[string]int{}
	require.Len(t, tasks, len(c.victims), "a row for each submission")
	for _, task := range tasks {
		v := c.victim(task)
		c.verify(t, v, task)
		tally[string(task.Status)]++
		tally["recoveries"] += task.RecoveryCount
		tally["nodes killed"] += v.losses
	}
	t.Logf("seed %d: %v", *chaosSeed, tally)
	for _, what := range []string{"SUCCEEDED", "FAILED", "CANCELLED", "recoveries"} {
		require.Positive(t, tally[what], what)
	}
	requireNoClusters(c.World)
	require.Len(t, c.Processes(), 1, "only the server is left")
}

// freeze stops the server for longer than a heartbeat may take, so that the steps under way get twins.
func (c *chaos) freeze() {
	pid := c.Server().PID
	require.NoError(c.T, syscall.Kill(pid, syscall.SIGSTOP))
	time.Sleep(6 * time.Second)
	require.NoError(c.T, syscall.Kill(pid, syscall.SIGCONT))
}

func (c *chaos) submit(i int) {
	v := &victim{name: "j" + strconv.Itoa(i), nodes: 1 + c.rand.IntN(8)/7, failures: c.rand.IntN(4) / 3, restarts: c.rand.IntN(2)}
	file := c.Write(v.name+".yaml", fmt.Sprintf(chaosTask, v.nodes, v.restarts, c.Path(v.name), 3*c.rand.Float64()*c.rand.Float64(), v.failures))
	args := managed("-d", "-n", v.name, file)
	if i%12 < 2 && v.nodes == 1 { // these wait for one another
		args = append(args, "--gpus", "A100")
	}
	v.launch = c.Start(args...)
	c.victims = append(c.victims, v)
}

func (c *chaos) queue(open bool) []rest.ManagedTask {
	return harness.Ask[rest.JobsPage[rest.ManagedTask]](c.World, "/jobs/queue/v2", rest.JobsQueueBody{SkipFinished: open}).Jobs
}

func (c *chaos) victim(task rest.ManagedTask) *victim {
	return c.victims[slices.IndexFunc(c.victims, func(v *victim) bool { return v.name == task.JobName })]
}

// strike does something, or nothing, to an unfinished job.
func (c *chaos) strike(fault, pick int) {
	open := c.queue(true)
	if fault >= 3 { // a job that awaits admission has neither nodes nor a workflow
		open = slices.DeleteFunc(open, func(task rest.ManagedTask) bool { return task.CurrentClusterName == nil })
	}
	if len(open) == 0 {
		return
	}
	task := open[pick%len(open)]
	switch v := c.victim(task); fault {
	case 0, 1, 3:
		v.cancelled = true
		harness.Ask[[]int](c.World, "/jobs/cancel", rest.JobsCancelBody{JobIDs: []int{task.JobID}})
	case 4, 5:
		if loseNode(c.World, *task.CurrentClusterName, pick%v.nodes) {
			v.losses++
		}
	case 6:
		if found := runs(c.World, fmt.Sprintf("AloftJob='%d' AND ExecutionStatus='Running'", task.JobID)); len(found) > 0 {
			run := found[pick%len(found)]
			c.Call(http.MethodPost, run.path()+"/terminate?execution.runId="+run.Execution.RunID, struct{}{}) // it may just have ended
		}
	}
}

// verify holds a job's result against the ranks' own record.
func (c *chaos) verify(t *testing.T, v *victim, task rest.ManagedTask) {
	ledgers := make([]string, v.nodes)
	for rank := range ledgers {
		data, _ := os.ReadFile(fmt.Sprint(c.Path(v.name), ".", rank)) // missing if it never started
		ledgers[rank] = string(data)
	}
	events := harness.Ask[[]rest.JobEvent](c.World, "/jobs/events", rest.JobsEventsBody{ManagedRef: rest.ManagedRef{JobID: &task.JobID}})
	about := fmt.Sprintf("%+v\nledgers: %q\nevents: %+v", *v, ledgers, events)
	want, runs := domain.TaskSucceeded, v.failures+1
	if v.failures > v.restarts {
		want, runs = domain.TaskFailed, 1
	}
	for _, ledger := range ledgers {
		require.NotContains(t, ledger, "overlap", about)
		require.LessOrEqual(t, strings.Count(ledger, "start"), task.Attempt, about)
		require.LessOrEqual(t, task.Attempt, runs+v.losses, "an attempt without a cause: %s", about)
	}
	switch task.Status {
	case domain.TaskCancelled:
		require.True(t, v.cancelled, about)
		return
	case domain.TaskSucceeded:
		for _, ledger := range ledgers {
			require.True(t, strings.HasSuffix(ledger, "start\nend 0\n"), about)
		}
	default:
		require.Equal(t, domain.TaskFailed, task.Status, about)
		require.True(t, strings.HasSuffix(ledgers[0], "start\nend 7\n"), about)
	}
	if v.losses == 0 { // a node may be lost between a rank's record of its failure and its exit
		require.Equal(t, want, task.Status, about)
		require.Equal(t, runs, strings.Count(ledgers[0], "start"), about)
	}
	log := c.Call(http.MethodPost, "/jobs/logs", rest.JobsLogsBody{ManagedRef: rest.ManagedRef{JobID: &task.JobID}, Attempt: task.Attempt}, rest.HeaderPrefer, rest.PreferWait)
	require.Equal(t, 1, strings.Count(log.Body, fmt.Sprintf("rank 0 ends with %d", *task.ExitCode)), "%s\nlog: %s", about, log.Body)
}
