// Package domain holds the nouns that every other package shares: clusters,
// allocations, jobs, requests, their statuses and the errors that users see.
// It does no I/O and imports nothing of ours.
package domain

// ClusterStatus is where a cluster is in its life.
type ClusterStatus string

// A cluster goes INIT → UP ⇄ STOPPED. TERMINATED is ours alone: such a cluster
// is listed nowhere and its name is free, but its logs and events can be read.
const (
	ClusterInit       ClusterStatus = "INIT" // launching, or its nodes were lost
	ClusterUp         ClusterStatus = "UP"
	ClusterStopped    ClusterStatus = "STOPPED"
	ClusterTerminated ClusterStatus = "TERMINATED"
)

// JobStatus is where a job is in its cluster's queue.
type JobStatus string

// A job goes INIT → PENDING → SETTING_UP → RUNNING, and from any of these to an end.
const (
	JobInit         JobStatus = "INIT" // recorded; the head agent has not confirmed it
	JobPending      JobStatus = "PENDING"
	JobSettingUp    JobStatus = "SETTING_UP"
	JobRunning      JobStatus = "RUNNING"
	JobSucceeded    JobStatus = "SUCCEEDED"
	JobFailed       JobStatus = "FAILED"
	JobFailedSetup  JobStatus = "FAILED_SETUP"
	JobFailedDriver JobStatus = "FAILED_DRIVER" // its agent or its nodes went away
	JobCancelled    JobStatus = "CANCELLED"
)

// Finished reports whether the status is final.
func (s JobStatus) Finished() bool {
	switch s {
	case JobSucceeded, JobFailed, JobFailedSetup, JobFailedDriver, JobCancelled:
		return true
	default:
		return false
	}
}

// The exit codes by which a command reports on a job. They are SkyPilot's.
const (
	ExitSucceeded  = 0
	ExitFailed     = 100
	ExitUnfinished = 101
	ExitNotFound   = 102
	ExitCancelled  = 103
)

// ExitCode is what a command that follows a job in this status exits with.
func (s JobStatus) ExitCode() int {
	switch {
	case s == JobSucceeded:
		return ExitSucceeded
	case s == JobCancelled:
		return ExitCancelled
	case s.Finished():
		return ExitFailed
	default:
		return ExitUnfinished
	}
}

// RequestStatus is where an API request is in its life.
type RequestStatus string

// A request goes PENDING → RUNNING, and from either to an end.
const (
	RequestPending   RequestStatus = "PENDING"
	RequestRunning   RequestStatus = "RUNNING"
	RequestSucceeded RequestStatus = "SUCCEEDED"
	RequestFailed    RequestStatus = "FAILED"
	RequestCancelled RequestStatus = "CANCELLED"
)

// Finished reports whether the status is final.
func (s RequestStatus) Finished() bool {
	return s != RequestPending && s != RequestRunning
}
