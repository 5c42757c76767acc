package domain

import (
	"fmt"
	"time"
)

// PoolRef names a worker pool. It is zero for none.
type PoolRef struct {
	ID   string // never reused, unlike Name
	Name string
}

// Log names the pool's own log: what became of its workers, and why.
func (p PoolRef) Log() LogID { return LogID("pools/" + p.ID) }

// WorkflowID is that of the pool's workflow.
func (p PoolRef) WorkflowID() string { return "worker-pool/" + p.Name + "/" + p.ID }

// WorkflowID is that of the workflow which tends the job: its pool's, if it has one.
func (j ManagedJob) WorkflowID() string {
	if j.Pool.ID != "" {
		return j.Pool.WorkflowID()
	}
	return JobWorkflowID(j.ID, j.Name, j.UID)
}

// Requests for worker pools are carried out as inquiries are. Their Names are the pools.
const (
	RequestWorkerPoolApply RequestName = "sky.jobs.pool_apply"
	RequestWorkerPoolDown  RequestName = "sky.jobs.pool_down"
)

// WorkerPool is a set of clusters that have run one setup, and that managed jobs share.
type WorkerPool struct {
	PoolRef
	Owner     User
	Workspace string
	TaskID    string // what its workers are launched with
	RequestID string // of the latest apply
	Version   int    // grows with each change to that task
	Resources string // as asked for
	// Shapes are the placements that a worker of this version may get.
	Shapes  []Placement
	Scaling Scaling
	// BlueGreen has an update keep every old worker until all the new ones are ready.
	BlueGreen bool
	Course    Course
	// Closing says that it is being taken down; Purged, that nodes which cannot be given back are to be forgotten.
	Closing, Purged bool
	Revision        int64 // grows whenever its workflow has something new to read
	Stirred         bool  // its workflow has yet to read this revision
	CreatedAt       time.Time
	EndedAt         time.Time
}

// MaxWorkers is the most that a pool may have.
const MaxWorkers = 1000

// Scaling says how many workers a pool has.
type Scaling struct {
	Min int `json:"min"`
	Max int `json:"max"`
	// It grows once more than Threshold jobs have waited for Up, and shrinks once fewer have for Down.
	Threshold int           `json:"threshold,omitempty"`
	Up        time.Duration `json:"up_ns,omitempty"`
	Down      time.Duration `json:"down_ns,omitempty"`
}

func (s Scaling) String() string {
	switch {
	case s.Min < s.Max:
		return fmt.Sprintf("%d to %d workers, by the queue's length", s.Min, s.Max)
	case s.Max == 1:
		return "1 worker"
	}
	return fmt.Sprintf("%d workers", s.Max)
}

// Course is what a pool remembers from one decision to the next.
type Course struct {
	Target int `json:"target"`
	// The queue has been long, or short, without a break since then. Zero is not now.
	LongSince  time.Time `json:"long_since,omitzero"`
	ShortSince time.Time `json:"short_since,omitzero"`
	// Failures counts the tries in a row at which no worker became ready, and Losses the workers in a row that were lost young.
	Failures  int       `json:"failures,omitempty"`
	Losses    int       `json:"losses,omitempty"`
	SetbackAt time.Time `json:"setback_at,omitzero"` // the last of either
	Failure   string    `json:"failure,omitempty"`   // the last one's reason
}

// MaxPoolFailures is the number of failures at which a pool stops launching workers.
const MaxPoolFailures = 3

// GaveUp reports whether the pool launches no more workers.
func (c Course) GaveUp() bool { return c.Failures >= MaxPoolFailures }

// WorkerState is where a worker is in its life. It only moves forward.
type WorkerState string

// The states of a worker, in order.
const (
	WorkerStarting WorkerState = "STARTING" // getting nodes, or running the setup
	WorkerReady    WorkerState = "READY"
	WorkerDraining WorkerState = "DRAINING" // its jobs go on, and it gets no more
	WorkerLeaving  WorkerState = "LEAVING"  // its cluster has been ordered down
	WorkerGone     WorkerState = "GONE"
)

// WorkerFailure is how a worker failed to become ready, in SkyPilot's words.
type WorkerFailure string

// A worker fails in its launch or in its setup.
const (
	WorkerFailedLaunch WorkerFailure = "FAILED_PROVISION"
	WorkerFailedSetup  WorkerFailure = "FAILED"
)

// Worker is one cluster of a pool, with what the other rows say of it.
type Worker struct {
	Number    int // from 1, and never reused in its pool
	Version   int
	State     WorkerState
	Failure   WorkerFailure
	Reason    string // why it drains or leaves
	CreatedAt time.Time
	Cluster   Cluster
	// Launch is the status of its launch; LaunchError is set if that failed.
	Launch      RequestStatus
	LaunchError *Error
	// Ordered says that its cluster has an unfinished order.
	Ordered bool
	// Setup is the status of the job that runs its setup, or empty if there is none.
	Setup       JobStatus
	SetupCause  EndCause
	SetupReason string
	// Loans are its borrowed attempts that have not been judged.
	Loans []Loan
}

// HasNodes reports whether the worker's agents run, as far as is known.
func (w Worker) HasNodes() bool {
	return w.Cluster.Allocation != nil && w.Cluster.Allocation.State == AllocationRunning
}

// TakesJobs reports whether the worker may be given a job now.
func (w Worker) TakesJobs() bool {
	return w.State == WorkerReady && !w.Ordered && w.HasNodes() && w.Cluster.Allocation.Notice == ""
}

// Need is what a job takes of a worker. All but Nodes is for each node.
type Need struct {
	Nodes    int     `json:"nodes"`
	CPUs     float64 `json:"cpus,omitempty"`
	MemoryGB float64 `json:"memory_gb,omitempty"`
	GPUs     float64 `json:"gpus,omitempty"` // a whole number, or a fraction of one GPU
}

// JobSize reads like "2x[H100:8]", given the model of the GPUs.
func JobSize(n Need, gpu string) string {
	if n.GPUs > 0 {
		return fmt.Sprintf("%dx[%s:%s]", n.Nodes, gpu, Number(n.GPUs))
	}
	return fmt.Sprintf("%dx[CPU:%s]", n.Nodes, Number(n.CPUs))
}

// Slot is a job's place on one node of a cluster.
type Slot struct {
	Node int   `json:"node"`
	GPUs []int `json:"gpus,omitempty"` // indices among the node's GPUs
}

// Share is the part of a worker that an attempt has: a slot for each rank.
type Share struct {
	Need
	Slots []Slot `json:"slots"`
}

// Loan is an attempt that borrows a worker's allocation.
type Loan struct {
	Attempt
	Share Share
	Run   Job // on the worker's cluster
	// Cancelling says that its task has been told to stop, and Purged that this is not to be waited for.
	Cancelling, Purged bool
}
