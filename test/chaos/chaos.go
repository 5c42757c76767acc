// Package chaos submits managed jobs on local while it cancels them, kills their nodes and terminates their
// workflows, and while its caller does what it likes to the server. Then it holds each job to its ranks' own record.
package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// A rank holds a lock while it runs, so a second copy finds it taken. It records its start and its end.
const script = `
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

// victim is a job of the run, and what was done to it.
type victim struct {
	name                      string
	nodes, failures, restarts int
	launch                    *harness.Process
	cancelled                 bool
	losses                    int
}

type run struct {
	*harness.World
	rand    *rand.Rand
	victims []*victim
}

// Run needs a world with one A100. The seed of random fixes the jobs and the order of the faults; where each one lands
// depends on the machine. fault is called after each submission, and leaves the API and Temporal answering.
func Run(w *harness.World, random *rand.Rand, jobs int, fault func(submitted int)) {
	c := run{World: w, rand: random}
	for i := range jobs {
		if i >= 4 {
			c.victims[i-4].launch.Exits(0)
		}
		c.submit(i)
		time.Sleep(time.Duration(c.rand.IntN(100)) * time.Millisecond)
		fault(i)
		c.strike(c.rand.IntN(10), c.rand.Int())
	}
	for _, v := range c.victims {
		v.launch.Exits(0)
	}
	c.Until("every job to be done", func() bool { return len(c.queue(true)) == 0 })

	tasks, tally := c.queue(false), map[string]int{}
	require.Len(w.T, tasks, len(c.victims), "a row for each submission")
	for _, task := range tasks {
		v := c.victim(task)
		c.verify(v, task)
		tally[string(task.Status)]++
		tally["recoveries"] += task.RecoveryCount
		tally["nodes killed"] += v.losses
	}
	w.T.Logf("%v", tally)
	for _, what := range []string{"SUCCEEDED", "FAILED", "CANCELLED", "recoveries"} {
		require.Positive(w.T, tally[what], what)
	}
}

func (c *run) submit(i int) {
	v := &victim{name: "j" + strconv.Itoa(i), nodes: 1 + c.rand.IntN(8)/7, failures: c.rand.IntN(4) / 3, restarts: c.rand.IntN(2)}
	file := c.Write(v.name+".yaml", fmt.Sprintf(script, v.nodes, v.restarts, c.Path(v.name), 3*c.rand.Float64()*c.rand.Float64(), v.failures))
	args := []string{"jobs", "launch", "-y", "--infra", "local", "-d", "-n", v.name, file}
	if i%12 < 2 && v.nodes == 1 { // these wait for one another
		args = append(args, "--gpus", "A100")
	}
	v.launch = c.Start(args...)
	c.victims = append(c.victims, v)
}

func (c *run) queue(open bool) []rest.ManagedTask {
	return harness.Ask[rest.JobsPage[rest.ManagedTask]](c.World, "/jobs/queue/v2", rest.JobsQueueBody{SkipFinished: open}).Jobs
}

func (c *run) victim(task rest.ManagedTask) *victim {
	return c.victims[slices.IndexFunc(c.victims, func(v *victim) bool { return v.name == task.JobName })]
}

// strike does something, or nothing, to an unfinished job.
func (c *run) strike(fault, pick int) {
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
		if c.LoseNode(*task.CurrentClusterName, pick%v.nodes) {
			v.losses++
		}
	case 6:
		c.terminate(task.JobID, pick)
	}
}

// terminate ends one of a job's workflows, as an admin could in Temporal's UI.
func (c *run) terminate(job, pick int) {
	const workflows = "/temporal/api/v1/namespaces/aloft/workflows"
	query := url.QueryEscape(fmt.Sprintf("AloftJob='%d' AND ExecutionStatus='Running'", job))
	found := harness.Decode[struct {
		Executions []struct {
			Execution struct{ WorkflowID, RunID string }
		}
	}](c.T, c.Call(http.MethodGet, workflows+"?query="+query, nil)).Executions
	if len(found) > 0 {
		one := found[pick%len(found)].Execution
		c.Call(http.MethodPost, workflows+"/"+url.PathEscape(one.WorkflowID)+"/terminate?execution.runId="+one.RunID, struct{}{}) // it may just have ended
	}
}

// verify holds a job's result against the ranks' own record.
func (c *run) verify(v *victim, task rest.ManagedTask) {
	t := c.T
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
