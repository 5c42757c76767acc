package domain

import (
	"strconv"
	"strings"
	"time"
)

// Job is one run of a task in a cluster's queue, on one allocation.
type Job struct {
	ClusterID    string
	ID           int // counts from 1 over the cluster's whole life
	AllocationID string
	RequestID    string // the launch or exec that submitted it
	ManagedJob   int    // whose attempt it is, on a pool's worker; otherwise 0
	Owner        User
	Name         string
	Resources    string
	SubmittedAt  time.Time
	StartedAt    time.Time // zero until it leaves the queue
	EndedAt      time.Time
	Status       JobStatus
	ExitCode     *int  // of the first rank that failed, or 0; nil if none exited
	ExitCodes    []int // by rank
	Reason       string
	Cause        EndCause
	// LogSize is the final size of its log, once it has finished.
	LogSize int64
	// LogStored is how much of its log the server holds.
	LogStored int64
}

// Log names the job's log.
func (j Job) Log() LogID { return LogID("jobs/" + j.ClusterID + "/" + strconv.Itoa(j.ID)) }

// Settled reports whether the job has finished and the server holds all of its log.
func (j Job) Settled() bool { return j.Status.Finished() && j.LogStored >= j.LogSize }

// JobChange is a step in a job's life, as its head agent journalled it.
type JobChange struct {
	Job       int
	Time      time.Time
	Status    JobStatus
	ExitCode  *int
	ExitCodes []int
	Reason    string
	Cause     EndCause
	LogSize   int64
}

// LogID names a log: a run of bytes that only grows.
type LogID string

// Segment is an immutable stretch of a log. Its bytes are in Data or, if many, in the blob Blob.
type Segment struct {
	Start int64
	Size  int64
	Data  []byte
	Blob  string
}

// Stamp writes a time as in SkyPilot's task ids.
func Stamp(t time.Time) string {
	return strings.Replace(t.UTC().Format("2006-01-02-15-04-05.000000"), ".", "-", 1)
}
