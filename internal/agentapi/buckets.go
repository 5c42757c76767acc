package agentapi

import (
	"context"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
)

// These stages come before a job's scripts and after them, on every node. The agent does their work itself.
const (
	StageFetch Stage = "buckets"
	StageFlush Stage = "flush"
)

// Buckets is what a job has in object storage.
type Buckets struct {
	Mounts      []BucketMount     `json:"mounts,omitempty"` // in the order of their destinations
	Checkpoints *CheckpointBucket `json:"checkpoints,omitempty"`
}

// BucketMount is a bucket to copy or to mount. Dest is as in [Client.Sync].
type BucketMount struct {
	domain.BucketAccess
	Dest     string `json:"dest"`
	Mode     string `json:"mode"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// CheckpointBucket is where a managed task's checkpoints are saved, and how often.
type CheckpointBucket struct {
	domain.BucketAccess
	Every time.Duration `json:"every_ns"`
	// Earlier is how many of the job's tasks have ended before this one. It gets their checkpoints too.
	Earlier int `json:"earlier,omitempty"`
}

// Prepares reports whether the job has work on every node before its run.
func (j *Job) Prepares() bool {
	return j.Setup != "" || j.Buckets != nil && (len(j.Buckets.Mounts) > 0 || j.Buckets.Checkpoints != nil)
}

// KnowsBuckets fails if the agent is so old that it would overlook [Job.Buckets].
func (c *Client) KnowsBuckets(ctx context.Context) error {
	return send(ctx, c, wire.PathBuckets, struct{}{})
}
