package domain

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

// TaskStatus is where one task of a managed job is in its life.
type TaskStatus string

// A task goes PENDING → STARTING → RUNNING ⇄ RECOVERING → an end, or by CANCELLING to CANCELLED.
const (
	TaskPending          TaskStatus = "PENDING" // awaits admission, its turn, or a place with nodes
	TaskStarting         TaskStatus = "STARTING"
	TaskRunning          TaskStatus = "RUNNING" // setup included
	TaskRecovering       TaskStatus = "RECOVERING"
	TaskCancelling       TaskStatus = "CANCELLING"
	TaskSucceeded        TaskStatus = "SUCCEEDED"
	TaskCancelled        TaskStatus = "CANCELLED"
	TaskFailed           TaskStatus = "FAILED"
	TaskFailedSetup      TaskStatus = "FAILED_SETUP"
	TaskFailedPrechecks  TaskStatus = "FAILED_PRECHECKS"   // it can run nowhere
	TaskFailedNoResource TaskStatus = "FAILED_NO_RESOURCE" // it has run, and can now run nowhere
	TaskFailedController TaskStatus = "FAILED_CONTROLLER"  // an agent could not start its script, or a restore lost track of it
)

// TaskStatuses lists them all, the unfinished ones first.
var TaskStatuses = []TaskStatus{
	TaskPending, TaskStarting, TaskRunning, TaskRecovering, TaskCancelling,
	TaskSucceeded, TaskCancelled, TaskFailed, TaskFailedSetup, TaskFailedPrechecks, TaskFailedNoResource, TaskFailedController,
}

// Finished reports whether the status is final.
func (s TaskStatus) Finished() bool {
	return slices.Index(TaskStatuses, s) >= slices.Index(TaskStatuses, TaskSucceeded)
}

// ExitCode is what a command that follows a managed job in this status exits with.
func (s TaskStatus) ExitCode() int {
	switch {
	case s == TaskSucceeded:
		return ExitSucceeded
	case s == TaskCancelled:
		return ExitCancelled
	case s.Finished():
		return ExitFailed
	default:
		return ExitUnfinished
	}
}

// ScheduleState is where a managed job stands with admission.
type ScheduleState string

// A job that is LAUNCHING, ALIVE or ALIVE_BACKOFF counts against the limits.
const (
	ScheduleInactive  ScheduleState = "INACTIVE" // being checked
	ScheduleHeld      ScheduleState = "HELD"     // a member of a sweep whose turn has not come; it is shown as WAITING
	ScheduleWaiting   ScheduleState = "WAITING"
	ScheduleLaunching ScheduleState = "LAUNCHING"
	ScheduleAlive     ScheduleState = "ALIVE"
	ScheduleBackoff   ScheduleState = "ALIVE_BACKOFF" // every place was busy
	ScheduleDone      ScheduleState = "DONE"          // it has ended, and holds nothing
)

// ManagedJob is one or more tasks that Aloft sees through to their end.
type ManagedJob struct {
	ID        int
	UID       string // unlike ID, unique among installations
	Name      string
	Owner     User
	Workspace string
	Priority  int
	Parallel  bool // a job group; otherwise its tasks run in turn
	State     ScheduleState
	// Site is the one whose limit it counts against, as --infra spells it; empty if that is not known yet.
	Site string
	// Pool is the worker pool that it runs in, or zero. Such a job has no workflow: while it is WAITING, its pool hands it out.
	Pool          PoolRef
	HoldOnFailure time.Duration
	// Purged says that it is cancelled, and that nodes which cannot be given back are to be forgotten.
	Purged      bool
	Command     string
	SubmittedAt time.Time
	RequestID   string // of its submission
	Revision    int64  // grows whenever its workflow has something new to read
	Member      Member
	Tasks       []ManagedTask
}

// Log names the job's own log: its events, and the progress of its launches.
func (j ManagedJob) Log() LogID { return ManagedLog(j.ID) }

// ManagedLog names the log of the managed job with the given id.
func ManagedLog(id int) LogID { return LogID("managed/" + strconv.Itoa(id)) }

// Key names the job's folder in lasting storage.
func (j ManagedJob) Key() string { return AttemptClusterName(j.Name, j.ID, 0) + "-" + j.UID[:8] }

// TaskID is a task's SKYPILOT_TASK_ID, which is the same in all of its attempts.
func (j ManagedJob) TaskID(index int) string {
	name := j.Name
	if len(j.Tasks) > 1 {
		name += "_" + j.Tasks[index].Name
	}
	return fmt.Sprintf("sky-managed-%s_%s_%d-%d", Stamp(j.SubmittedAt), name, j.ID, index)
}

// Status is that of the job as a whole: an unfinished task's, or else the first primary one's that did not succeed.
func (j ManagedJob) Status() TaskStatus {
	for _, t := range j.Tasks {
		if !t.Status.Finished() {
			return t.Status
		}
	}
	status := TaskSucceeded
	for _, t := range slices.Backward(j.Tasks) {
		// A failure says more than the cancellations that it caused.
		if failed := t.Status.ExitCode() == ExitFailed; failed && (t.Primary || t.StartedAt.IsZero()) ||
			t.Primary && t.Status == TaskCancelled && status == TaskSucceeded {
			status = t.Status
		}
	}
	return status
}

// ManagedTask is one task of a managed job.
type ManagedTask struct {
	JobID, Index int
	Name         string
	SpecID       string
	Resources    string // as asked for
	Primary      bool   // in a job group; true for every other task
	// Linger is how long a task that is not primary may outlive those that are.
	Linger time.Duration
	Status TaskStatus
	// Attempt numbers its latest attempt, from 1; 0 before the first.
	Attempt    int
	Recoveries int
	Restarts   int // the recoveries that counted against max_restarts_on_errors
	Placement  *Placement
	// ClusterName is its latest attempt's, while that may hold nodes.
	ClusterName string
	StartedAt   time.Time // when it first ran
	ResumedAt   time.Time // when its latest attempt began to run
	EndedAt     time.Time
	Ran         time.Duration // in the attempts that are over
	Details     string        // what it waits for
	Failure     string
	ExitCode    *int
}

// Attempt is one try at a managed task: a cluster of its own, a launch, and if that succeeds a job.
type Attempt struct {
	JobID, Task, Number  int
	ClusterID, RequestID string
	Cause                string // why the one before was not the last
	Judged               bool   // its task's status reflects how it ended
	CreatedAt            time.Time
}

// JobEvent is a change in a managed task's status.
type JobEvent struct {
	JobID, Task, Attempt int
	Time                 time.Time
	Status               TaskStatus
	Code                 string // an [EndCause], or "exit_code"
	Reason               string
}

// EndCause says what ended a job from outside. It is empty if its scripts, or its user, did.
type EndCause string

// A job that was interrupted has the status FAILED_DRIVER, whatever its ranks exited with.
// One that used up its max_duration has FAILED.
const (
	CauseTerminated  EndCause = "terminated" // the scheduler signalled its agents: a preemption, a cancel, a drain
	CauseTimeLimit   EndCause = "time_limit" // its allocation was about to expire
	CauseSuperseded  EndCause = "superseded" // a later attempt has begun
	CauseLost        EndCause = "lost"       // its allocation ended with no word from the agent
	CauseMaxDuration EndCause = "max_duration"
)

// RecoveryPolicy says which of a task's own failures are not its end.
type RecoveryPolicy struct {
	RestartsLeft int   `json:"restarts_left,omitempty"`
	RecoverOn    []int `json:"recover_on,omitempty"` // exit codes that cost no restart
}

// exitKilled is the exit code of a rank that its agent ended.
const exitKilled = 137

// Judge returns the status that follows from how an attempt's job ended, and whether
// that spends a restart. The head agent and the server both ask, and must agree.
func (p RecoveryPolicy) Judge(end JobChange) (next TaskStatus, spends bool) {
	switch {
	case end.Status == JobSucceeded:
		return TaskSucceeded, false
	case end.Cause == CauseMaxDuration:
		return TaskFailed, false
	case end.Cause != "" || end.Status == JobCancelled:
		return TaskRecovering, false
	case end.ExitCode != nil && slices.Contains(p.RecoverOn, *end.ExitCode),
		// The other ranks were killed because of the first, so their 137 says nothing.
		slices.ContainsFunc(end.ExitCodes, func(code int) bool { return code != 0 && code != exitKilled && slices.Contains(p.RecoverOn, code) }):
		return TaskRecovering, false
	case p.RestartsLeft > 0:
		return TaskRecovering, true
	case end.Status == JobFailedSetup:
		return TaskFailedSetup, false
	case end.Status == JobFailedDriver:
		return TaskFailedController, false
	default:
		return TaskFailed, false
	}
}
