package rest

import (
	"cmp"
	"encoding/json"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// The ways in which an update replaces a pool's workers.
const (
	ModeRolling   = "rolling"
	ModeBlueGreen = "blue_green"
)

// WorkerPoolApplyBody is the body of POST /jobs/pool_apply. The request checks that
// a worker can run somewhere, may ask for a login, and results in [WorkerPoolApplied].
type WorkerPoolApplyBody struct {
	PoolName string `json:"pool_name"`
	// Task is the text of the pool's file. Without it, Workers is needed.
	Task string `json:"task,omitempty"`
	TaskSource
	Workers *int   `json:"workers,omitempty"` // a fixed number, in place of the file's
	Mode    string `json:"mode,omitempty"`    // empty is rolling
}

// WorkerPoolApplied is the result of /jobs/pool_apply.
type WorkerPoolApplied struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
}

// Notices returns what lists the notices of the job's file.
func (b JobsLaunchBody) Notices() func(*task.File) []task.Notice {
	if b.Pool != "" {
		return (*task.File).PoolJobNotices
	}
	return (*task.File).JobNotices
}

// Names is a list of names, which may also be written as one JSON string.
type Names []string

// UnmarshalJSON reads either.
func (p *Names) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*p = Names{""}
		return json.Unmarshal(data, &(*p)[0])
	}
	return json.Unmarshal(data, (*[]string)(p))
}

// WorkerPoolDownBody is the body of POST /jobs/pool_down. The request ends when the pools are gone.
type WorkerPoolDownBody struct {
	PoolNames Names `json:"pool_names,omitempty"`
	All       bool  `json:"all,omitempty"` // of the caller's
	// Purge cancels unfinished jobs, and forgets the nodes that cannot be given back.
	Purge bool `json:"purge,omitempty"`
}

// WorkerPoolStatusBody is the body of POST /jobs/pool_status, which results in a list of [WorkerPool].
type WorkerPoolStatusBody struct {
	PoolNames Names `json:"pool_names,omitempty"` // none is all of the caller's
	AllUsers  bool  `json:"all_users,omitempty"`  // ours
}

// The logs of a pool.
const (
	TargetController = "controller"
	TargetWorker     = "replica"
)

// WorkerPoolLogsBody is the body of POST /jobs/pool_logs, which streams like /logs. A worker's log is its launch and
// then its setup, and ends with those. The controller's says what became of each worker, and ends with the pool.
type WorkerPoolLogsBody struct {
	PoolName string `json:"pool_name"`
	Target   string `json:"target,omitempty"`    // empty is a worker
	WorkerID int    `json:"worker_id,omitempty"` // 0 is the latest
	Follow   *bool  `json:"follow"`              // nil is true
	Tail     int    `json:"tail,omitempty"`
	Offset   *int64 `json:"offset,omitempty"`
}

// WorkerPoolDownloadBody is the body of POST /jobs/pool_sync-down-logs, whose result names a folder for /download.
type WorkerPoolDownloadBody struct {
	PoolName  string `json:"pool_name"`
	Targets   Names  `json:"targets,omitempty"`    // none is both
	WorkerIDs []int  `json:"worker_ids,omitempty"` // none is those that are not gone
	Tail      int    `json:"tail,omitempty"`
}

// WorkerPoolStatus is how a worker pool stands, in SkyPilot's words.
type WorkerPoolStatus string

// A pool is READY as soon as one worker is.
const (
	WorkerPoolStarting     WorkerPoolStatus = "REPLICA_INIT"
	WorkerPoolReady        WorkerPoolStatus = "READY"
	WorkerPoolEmpty        WorkerPoolStatus = "NO_REPLICA"
	WorkerPoolFailed       WorkerPoolStatus = "FAILED"
	WorkerPoolShuttingDown WorkerPoolStatus = "SHUTTING_DOWN"
)

// WorkerStatus is how a worker stands, in SkyPilot's words. It may also be a [domain.WorkerFailure].
type WorkerStatus string

// A worker that drains is SHUTTING_DOWN, and one that is out of contact NOT_READY.
const (
	WorkerProvisioning WorkerStatus = "PROVISIONING"
	WorkerStarting     WorkerStatus = "STARTING"
	WorkerReady        WorkerStatus = "READY"
	WorkerNotReady     WorkerStatus = "NOT_READY"
	WorkerShuttingDown WorkerStatus = "SHUTTING_DOWN"
)

// WorkerPool is a row of /jobs/pool_status.
type WorkerPool struct {
	Name                string           `json:"name"`
	Status              WorkerPoolStatus `json:"status"`
	Version             int              `json:"version"`
	ActiveVersions      []int            `json:"active_versions"` // of the workers that are ready
	Uptime              int64            `json:"uptime"`          // when it was made, in seconds since the epoch
	Policy              string           `json:"policy"`
	RequestedResources  string           `json:"requested_resources_str"`
	TargetWorkers       int              `json:"target_num_replicas"`
	Workers             []Worker         `json:"replica_info"`
	Pool                bool             `json:"pool"`                  // always true
	Endpoint            *string          `json:"endpoint"`              // always null
	LoadBalancingPolicy *string          `json:"load_balancing_policy"` // always null
	// The rest are ours.
	Hash        string `json:"pool_hash"`
	UserName    string `json:"user_name"`
	Workspace   string `json:"workspace"`
	WaitingJobs int    `json:"waiting_jobs"`
	Failure     string `json:"failure,omitempty"` // why its last worker did not come up
}

// Worker is one of a pool's workers.
type Worker struct {
	ID               int          `json:"replica_id"`
	Name             string       `json:"name"` // of its cluster
	Status           WorkerStatus `json:"status"`
	Version          int          `json:"version"`
	LaunchedAt       int64        `json:"launched_at"`
	Infra            string       `json:"infra"`
	ResourcesStr     string       `json:"resources_str"`
	ResourcesStrFull string       `json:"resources_str_full"`
	UsedBy           []int        `json:"used_by"` // managed jobs
	Handle           *struct{}    `json:"handle"`  // always null
	Details          string       `json:"details"` // ours
}

// WorkerPoolRow returns a row of /jobs/pool_status. Only with details does it hold the words of sites and scripts.
func WorkerPoolRow(p domain.WorkerPool, workers []domain.Worker, waiting int, details bool) WorkerPool {
	row := WorkerPool{
		Name: p.Name, Status: WorkerPoolEmpty, Version: p.Version, ActiveVersions: []int{}, Uptime: p.CreatedAt.Unix(), Policy: p.Scaling.String(),
		RequestedResources: p.Resources, TargetWorkers: p.Course.Target, Workers: []Worker{}, Pool: true,
		Hash: p.ID, UserName: p.Owner.Name, Workspace: p.Workspace, WaitingJobs: waiting,
	}
	for _, w := range workers {
		worker := workerRow(w)
		if n := len(row.ActiveVersions); worker.Status == WorkerReady && (n == 0 || row.ActiveVersions[n-1] != w.Version) {
			row.ActiveVersions = append(row.ActiveVersions, w.Version)
		}
		if !details {
			worker.Details = ""
		}
		row.Workers = append(row.Workers, worker)
	}
	switch {
	case p.Closing:
		row.Status = WorkerPoolShuttingDown
	case len(row.ActiveVersions) > 0:
		row.Status = WorkerPoolReady
	case p.Course.GaveUp():
		row.Status = WorkerPoolFailed
	case p.Course.Target > 0:
		row.Status = WorkerPoolStarting
	}
	if details {
		row.Failure = p.Course.Failure
	}
	return row
}

func workerRow(w domain.Worker) Worker {
	row := Worker{ID: w.Number, Name: w.Cluster.Name, Version: w.Version, LaunchedAt: w.Cluster.LaunchedAt.Unix(), UsedBy: []int{}, Details: w.Reason}
	if p := w.Cluster.Placement; p != nil {
		row.Infra, row.ResourcesStr, row.ResourcesStrFull = p.Infra(), p.Size(), p.Size()
	}
	for _, loan := range w.Loans {
		row.UsedBy = append(row.UsedBy, loan.JobID)
	}
	if held := w.Cluster.Allocation; held != nil && row.Details == "" {
		row.Details = cmp.Or(held.Notice, held.Reason)
	}
	switch {
	case w.Failure != "":
		row.Status = WorkerStatus(w.Failure)
	case w.TakesJobs():
		row.Status = WorkerReady
	case w.State == domain.WorkerReady:
		row.Status = WorkerNotReady
	case w.State != domain.WorkerStarting:
		row.Status = WorkerShuttingDown
	case w.HasNodes():
		row.Status = WorkerStarting
	default:
		row.Status, row.Details = WorkerProvisioning, cmp.Or(row.Details, w.Cluster.LastEvent)
	}
	return row
}
