// Package agentapi is the protocol of aloft-agent and its client. The server
// uses it to drive a cluster's agents, and the head agent to drive its peers.
// It holds no code of the daemon.
//
// A cluster's life, as its server sees it:
//
//	start one agent per node, each with a [Config]
//	[Connect] to each, and [Client.Sync] files to it
//	[Client.Join] on the head
//	[Client.Submit], [Client.Cancel], and follow the [Records] on the head
//	[Client.Shutdown] on the head, unless autostop came first
package agentapi

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// Version is the version of the protocol.
const Version = 1

// Config is what `aloft-agent serve` reads, as JSON, on its standard input.
type Config struct {
	// Seed is the cluster's secret, [SeedSize] bytes. The agent neither stores it nor shows it to tasks.
	Seed []byte `json:"seed"`
	// StateDir holds the journal and the logs. It serves one agent, once.
	StateDir string `json:"state_dir"`
	// Home is the tasks' $HOME.
	Home string `json:"home"`
	// LoginHome is the user's own home, whose entries are linked into Home. Empty means none.
	LoginHome string `json:"login_home,omitempty"`
	// Rank is the node's place in the cluster. The head has 0.
	Rank int `json:"rank"`
	// Listen is a TCP address. Port 0 picks a free one.
	Listen string `json:"listen"`

	// These make up SKYPILOT_CLUSTER_INFO.
	ClusterName string `json:"cluster_name"`
	Cloud       string `json:"cloud"`
	Region      string `json:"region,omitempty"`
	Zone        string `json:"zone,omitempty"`
	// Lasting is a folder that outlives the cluster and that the site's other clusters see. Empty means none.
	Lasting string `json:"lasting,omitempty"`
	// OneMachine says that the site is this machine alone, with no scheduler.
	OneMachine bool `json:"one_machine,omitempty"`
	// MemoryEvents is the cgroup file that counts the node's OOM kills, if the node has a cgroup to itself.
	MemoryEvents string `json:"memory_events,omitempty"`
	// SpareAgent makes the kernel kill a script's processes before the agent when memory runs out.
	SpareAgent bool `json:"spare_agent,omitempty"`
}

// Node is one member of a cluster.
type Node struct {
	Addr string   `json:"addr"` // where the head dials its agent
	IP   string   `json:"ip"`   // what tasks see in SKYPILOT_NODE_IPS
	CPUs float64  `json:"cpus"`
	GPUs []string `json:"gpus,omitempty"` // device ids for CUDA_VISIBLE_DEVICES
}

// Job is a unit of work in a cluster's queue.
type Job struct {
	ID       int               `json:"id"` // positive; the server assigns it
	Name     string            `json:"name,omitempty"`
	TaskID   string            `json:"task_id"` // SKYPILOT_TASK_ID
	User     string            `json:"user,omitempty"`
	NumNodes int               `json:"num_nodes"`
	CPUs     float64           `json:"cpus"` // per node
	GPUs     float64           `json:"gpus"` // per node: a whole number, or a fraction of one GPU
	Setup    string            `json:"setup,omitempty"`
	Run      string            `json:"run,omitempty"`
	Envs     map[string]string `json:"envs,omitempty"`
	Secrets  map[string]string `json:"secrets,omitempty"`
	// Request is the id of the one that submitted it, for the agents' logs.
	Request string `json:"request,omitempty"`
	// Slots, unless empty, are the nodes and GPUs that it is to run on, by rank. It is then one of many that borrow a pool's worker.
	Slots []domain.Slot `json:"slots,omitempty"`
	// Buckets is set if the job has some, or may write to those that its cluster has mounted.
	Buckets *Buckets `json:"buckets,omitempty"`
	// Managed is set for an attempt at a managed task.
	Managed *Managed `json:"managed,omitempty"`
}

// Submission queues a job, sets autostop, or does both at once, so that an idle
// time of 0 cannot release the cluster before its job arrives.
type Submission struct {
	Job      *Job             `json:"job,omitempty"`
	Autostop *domain.Autostop `json:"autostop,omitempty"` // nil leaves the setting alone
	// Hooks replace the cluster's, unless nil. They run with the variables of the submission's job.
	Hooks []Hook `json:"hooks"`
	// Grace is set for a pool's worker: the managed jobs that it gets later are warned of a time limit that long before.
	Grace *time.Duration `json:"grace_ns,omitempty"`
}

// Warning returns how long before a time limit the cluster is to be told of it, if at all.
func (s Submission) Warning() (grace time.Duration, wanted bool) {
	switch {
	case s.Grace != nil:
		return *s.Grace, true
	case s.Job != nil && s.Job.Managed != nil:
		return s.Job.Managed.Grace, true
	}
	return 0, false
}

// EventKind says what an [Event] records. Readers skip kinds that they do not know.
type EventKind string

// The kinds of event.
const (
	EventJob      EventKind = "job"      // a job has a new status
	EventReleased EventKind = "released" // autostop gave the cluster up
	EventSignal   EventKind = "signal"   // the agent was sent the signal named in Reason
)

// Event is one line of an agent's journal.
type Event struct {
	Time   time.Time        `json:"time"`
	Kind   EventKind        `json:"kind"`
	Job    int              `json:"job,omitempty"`
	Status domain.JobStatus `json:"status,omitempty"`
	// ExitCodes are those of the job's last stage, by rank. A rank that the agent ended has 137.
	ExitCodes []int `json:"exit_codes,omitempty"`
	// ExitCode is the first failure's own code, or 0 for success. It is nil for a
	// job that is unfinished, was cancelled or could not be started.
	ExitCode *int   `json:"exit_code,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// LogSize is the final size of the job's log, on an event that finishes it.
	LogSize int64 `json:"log_size,omitempty"`
	// Down says that a released cluster's files are to be deleted too.
	Down bool `json:"down,omitempty"`
	// Cause says what ended a job from outside.
	Cause domain.EndCause `json:"cause,omitempty"`
}

// Cursor says how much of an agent's records a reader has, in bytes.
type Cursor struct {
	Journal int64         `json:"journal"`
	Logs    map[int]int64 `json:"logs,omitempty"` // by job; only these logs are watched
}

// Changes is what lies past a [Cursor].
type Changes struct {
	Events   []Event       `json:"events,omitempty"`
	Journal  int64         `json:"journal"`             // the offset after Events
	LogSizes map[int]int64 `json:"log_sizes,omitempty"` // for every job in the cursor, measured after Events were read
	More     bool          `json:"more,omitempty"`      // further events are ready
}

// Records reads an agent's journal and logs: through a [Client] while the
// agent lives, and from its state directory afterwards.
type Records interface {
	// Poll returns as soon as the journal or one of the cursor's logs is past
	// the cursor, and with no news after wait, or sooner.
	Poll(ctx context.Context, cursor Cursor, wait time.Duration) (Changes, error)
	// ReadLog returns up to length bytes of a job's log: fewer only if the log
	// ends first. A job that has no log yet has an empty one.
	ReadLog(ctx context.Context, job int, offset, length int64) (io.ReadCloser, error)
}

// NoRecords are those of an agent that never ran, or whose node cannot be read.
type NoRecords struct{}

// Poll implements [Records].
func (NoRecords) Poll(_ context.Context, cursor Cursor, _ time.Duration) (Changes, error) {
	return Changes{Journal: cursor.Journal}, nil
}

// ReadLog implements [Records].
func (NoRecords) ReadLog(context.Context, int, int64, int64) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("")), nil
}
