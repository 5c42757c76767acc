package rest

import (
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// JobsLaunchBody is the body of POST /jobs/launch. The request checks that the job
// can run somewhere, may ask for a login, and results in [JobLaunched].
type JobsLaunchBody struct {
	Task string `json:"task"`
	TaskSource
	Name string `json:"name,omitempty"` // of the job; it wins over the file's
	Pool string `json:"pool,omitempty"` // the worker pool that it runs in
	// NumJobs or Sweep (ours), whose entries are spelled as --sweep, makes it a sweep. The result is then [SweepLaunched].
	NumJobs           *int     `json:"num_jobs,omitempty"`
	Sweep             []string `json:"sweep,omitempty"`
	MaxParallel       int      `json:"max_parallel,omitempty"` // ours; 0 is no limit
	EntrypointCommand string   `json:"entrypoint_command,omitempty"`
	// HoldOnFailure (ours) is for how many seconds a failed task keeps its nodes.
	HoldOnFailure float64 `json:"hold_on_failure,omitempty"`
}

// JobLaunched is the result of /jobs/launch.
type JobLaunched struct {
	JobID  int       `json:"job_id"`
	Handle *struct{} `json:"handle"` // always null
	// The rest are ours.
	Status domain.TaskStatus `json:"status"` // PENDING, or FAILED_PRECHECKS
	Reason string            `json:"reason,omitempty"`
}

// JobsQueueBody is the body of POST /jobs/queue/v2, which results in a [JobsPage], and
// of POST /jobs/queue, which results in its rows alone.
type JobsQueueBody struct {
	Refresh        bool     `json:"refresh,omitempty"` // the store is always current, so this changes nothing
	SkipFinished   bool     `json:"skip_finished,omitempty"`
	AllUsers       bool     `json:"all_users,omitempty"`
	JobIDs         []int    `json:"job_ids,omitempty"`
	Statuses       []string `json:"statuses,omitempty"`
	NameMatch      string   `json:"name_match,omitempty"`
	WorkspaceMatch string   `json:"workspace_match,omitempty"`
	PoolMatch      string   `json:"pool_match,omitempty"`
	UserMatch      string   `json:"user_match,omitempty"` // needs AllUsers
	Infra          string   `json:"infra,omitempty"`      // ours: where a task runs or last ran, as KIND[/SITE[/ZONE]]
	Fold           bool     `json:"fold,omitempty"`       // ours: one row for each sweep, unless JobIDs or Infra is given
	Fields         []string `json:"fields,omitempty"`
	Limit          *int     `json:"limit,omitempty"` // rows; nil is the most, 10,000
	Page           *int     `json:"page,omitempty"`  // from 1; needs Limit
	SortBy         string   `json:"sort_by,omitempty"`
	SortOrder      string   `json:"sort_order,omitempty"` // asc or desc
}

// JobsPage is one page of managed tasks. A client reads it with R = [ManagedTask].
type JobsPage[R any] struct {
	Jobs          []R                       `json:"jobs"`
	Total         int                       `json:"total"`
	TotalNoFilter int                       `json:"total_no_filter"`
	StatusCounts  map[domain.TaskStatus]int `json:"status_counts"` // of the rows that match all filters but Statuses
}

// ManagedTask is a row of /jobs/queue: one task of a job.
type ManagedTask struct {
	JobID                int                  `json:"job_id"`
	InnerJobID           int                  `json:"_job_id"`
	TaskID               int                  `json:"task_id"`
	JobName              string               `json:"job_name"`
	TaskName             string               `json:"task_name"`
	Status               domain.TaskStatus    `json:"status"`
	ScheduleState        domain.ScheduleState `json:"schedule_state"`
	Workspace            string               `json:"workspace"`
	UserName             string               `json:"user_name"`
	UserHash             string               `json:"user_hash"`
	SubmittedAt          float64              `json:"submitted_at"`
	StartAt              *float64             `json:"start_at"`
	EndAt                *float64             `json:"end_at"`
	LastRecoveredAt      *float64             `json:"last_recovered_at"`
	JobDuration          float64              `json:"job_duration"` // seconds of running, over all attempts
	RecoveryCount        int                  `json:"recovery_count"`
	Details              string               `json:"details"` // what it waits for, or why it failed
	FailureReason        *string              `json:"failure_reason"`
	Resources            string               `json:"resources"`
	ClusterResources     string               `json:"cluster_resources"`
	ClusterResourcesFull string               `json:"cluster_resources_full"`
	Cloud                string               `json:"cloud"`
	Region               string               `json:"region"`
	Zone                 string               `json:"zone"`
	Infra                string               `json:"infra"`
	Accelerators         map[string]float64   `json:"accelerators"`
	Priority             int                  `json:"priority"`
	CurrentClusterName   *string              `json:"current_cluster_name"` // while it may hold nodes; `aloft ssh` reaches it
	Pool                 *string              `json:"pool"`
	PoolHash             *string              `json:"pool_hash"`
	Entrypoint           string               `json:"entrypoint"`
	RunTimestamp         string               `json:"run_timestamp"`
	Execution            string               `json:"execution"` // serial or parallel
	IsJobGroup           bool                 `json:"is_job_group"`
	IsPrimary            *bool                `json:"is_primary_in_job_group"`
	// The rest are ours.
	Attempt  int  `json:"attempt"`
	ExitCode *int `json:"exit_code"`
	// A row with Sweep stands for a whole one, whose id it has.
	Sweep  *Sweep  `json:"sweep"`
	Member *Member `json:"member"`
}

// ManagedRef names a managed job: by id, or else the latest with the name, or else the
// caller's latest. One that does not exist is a 404 of type LookupError.
type ManagedRef struct {
	JobID *int   `json:"job_id,omitempty"`
	Name  string `json:"name,omitempty"`
}

// JobsCancelBody is the body of POST /jobs/cancel. It results, at once, in the ids of the
// jobs that were told to stop; finished ones are passed over. A name must be one unfinished job's.
type JobsCancelBody struct {
	JobIDs   []int  `json:"job_ids,omitempty"`
	Name     string `json:"name,omitempty"`
	All      bool   `json:"all,omitempty"`
	AllUsers bool   `json:"all_users,omitempty"`
	Pool     string `json:"pool,omitempty"` // every unfinished job in this worker pool
	Purge    bool   `json:"purge,omitempty"`
}

// JobsLogsBody is the body of POST /jobs/logs, which streams like /logs and names its job in
// [HeaderJobID]. The log is the output of every attempt of every task in turn, with a line
// that begins with [MarkAttempt] before each later attempt. Followed, it ends when the tasks have.
type JobsLogsBody struct {
	ManagedRef
	// Controller asks instead for the job's own log, which is marked like a request's.
	Controller bool     `json:"controller,omitempty"`
	Task       *TaskKey `json:"task,omitempty"`    // only this task
	Attempt    int      `json:"attempt,omitempty"` // ours: only this attempt
	Follow     *bool    `json:"follow"`            // nil is true
	Tail       int      `json:"tail,omitempty"`
	Offset     *int64   `json:"offset,omitempty"`
}

// MarkAttempt begins the line of ours between two attempts' output.
const MarkAttempt = "── "

// TaskKey is a task's name or index, written as a JSON string or number.
type TaskKey string

// UnmarshalJSON reads either.
func (t *TaskKey) UnmarshalJSON(data []byte) error {
	*t = TaskKey(strings.Trim(string(data), `"`)) // a task's name needs no escapes
	return nil
}

// JobsEventsBody is the body of POST /jobs/events, which results in a list of [JobEvent], newest first.
type JobsEventsBody struct {
	ManagedRef
	TaskID *int `json:"task_id,omitempty"`
	Limit  *int `json:"limit,omitempty"` // nil is 10
}

// JobEvent is a change in a task's status.
type JobEvent struct {
	JobID     int               `json:"spot_job_id"`
	TaskID    int               `json:"task_id"`
	NewStatus domain.TaskStatus `json:"new_status"`
	Code      *string           `json:"code"`
	Reason    string            `json:"reason"`
	Timestamp float64           `json:"timestamp"`
	Attempt   int               `json:"attempt"` // ours
}

// JobsWaitBody is the body of POST /jobs/wait. It answers when every task has finished, or after Timeout
// seconds (nil is never, 0 at once): with `Prefer: wait` by a [JobOutcome], and otherwise by a request whose result is the exit code.
type JobsWaitBody struct {
	ManagedRef
	Timeout *float64 `json:"timeout,omitempty"`
}

// JobOutcome is how a managed job stands as a whole.
type JobOutcome struct {
	JobID    int               `json:"job_id"`
	Status   domain.TaskStatus `json:"status"`
	ExitCode int               `json:"exit_code"` // for a command: 0, 100, 101 or 103
	Tasks    []ManagedTask     `json:"tasks"`
	Sweep    *Sweep            `json:"sweep,omitempty"` // if the id is a sweep's; Tasks is then its one row
}
