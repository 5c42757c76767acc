package rest

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// ClusterRef names the cluster that a read is about. A name means the cluster
// that has it now, or else the last one that had it; a hash (ours) wins over a name.
type ClusterRef struct {
	ClusterName string `json:"cluster_name"`
	ClusterHash string `json:"cluster_hash,omitempty"`
}

// QueueBody is the body of POST /queue, which results in a list of [Job], newest first.
type QueueBody struct {
	ClusterRef
	SkipFinished bool  `json:"skip_finished,omitempty"`
	AllUsers     bool  `json:"all_users,omitempty"`
	JobIDs       []int `json:"job_ids,omitempty"` // ours; nil is all
}

// Job is a row of /queue.
type Job struct {
	JobID       int              `json:"job_id"`
	JobName     string           `json:"job_name"`
	Username    string           `json:"username"`
	UserHash    string           `json:"user_hash"`
	SubmittedAt float64          `json:"submitted_at"`
	StartAt     *float64         `json:"start_at"`
	EndAt       *float64         `json:"end_at"`
	Resources   string           `json:"resources"`
	Status      domain.JobStatus `json:"status"`
	LogPath     string           `json:"log_path"`
	Metadata    struct{}         `json:"metadata"`
	// The rest are ours.
	ExitCode  *int   `json:"exit_code"`            // of the first rank that failed, or 0
	ExitCodes []int  `json:"exit_codes,omitempty"` // by rank
	Reason    string `json:"reason,omitempty"`     // why it did not succeed
}

// JobsBody is the body of POST /job_status, which results in a map from id to
// status (null for an unknown job), and of POST /download_logs, which results in
// a map from id to a path for GET that serves the log. No ids means the latest job.
type JobsBody struct {
	ClusterRef
	JobIDs []JobID `json:"job_ids"`
}

// CancelBody is the body of POST /cancel, which results in null once the jobs have
// ended. With neither ids nor a flag it means the latest unfinished job.
type CancelBody struct {
	ClusterName string `json:"cluster_name"`
	JobIDs      []int  `json:"job_ids"`
	All         bool   `json:"all,omitempty"`
	AllUsers    bool   `json:"all_users,omitempty"`
}

// LogsBody is the body of POST /logs, whose reply is the log's text. With Follow the
// reply ends cleanly only when the job has ended and its log is whole. An unknown job
// is a 404 of type LookupError. Without `Prefer: wait` the call is also a request,
// whose result is the exit code.
type LogsBody struct {
	ClusterRef
	JobID  *int   `json:"job_id"`           // nil is the latest
	Follow *bool  `json:"follow"`           // nil is true
	Tail   int    `json:"tail,omitempty"`   // lines from the end; 0 is all
	Offset *int64 `json:"offset,omitempty"` // ours: resume here; wins over Tail
}

// ProvisionLogsBody is the body of POST /provision_logs, whose reply is the log of
// the cluster's latest launch or start. GET /api/stream takes the same last three
// fields in its query, beside request_id.
type ProvisionLogsBody struct {
	ClusterRef
	Follow *bool  `json:"follow"`
	Tail   int    `json:"tail,omitempty"`
	Offset *int64 `json:"offset,omitempty"`
}

// JobID is a job's number, which SkyPilot's client sends as a string on some routes.
type JobID int

// UnmarshalJSON reads a number, quoted or not.
func (id *JobID) UnmarshalJSON(data []byte) error {
	n, err := strconv.Atoi(strings.Trim(string(data), `"`))
	if err != nil {
		return fmt.Errorf("job id %s is not a whole number", data)
	}
	*id = JobID(n)
	return nil
}
