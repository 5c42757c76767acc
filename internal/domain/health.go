package domain

import (
	"fmt"
	"strings"
	"time"
)

// Check is one thing that a process tests of itself.
type Check struct {
	Name string `json:"name"`
	// Cause says why it fails, in words that anyone may read. It is empty if it passes.
	Cause string `json:"cause,omitempty"`
}

// WorkerReport is what a worker last said of itself.
type WorkerReport struct {
	ID        string    `json:"id"`
	Host      string    `json:"host"`
	PID       int       `json:"pid"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	Checks    []Check   `json:"checks"`
}

// Queue is work that waits.
type Queue struct {
	Depth  int
	Oldest time.Time // zero if there is none
}

// Age is how long the oldest has waited.
func (q Queue) Age() time.Duration {
	if q.Depth == 0 {
		return 0
	}
	return max(0, time.Since(q.Oldest))
}

// Backlog is what an installation has accepted and not finished.
type Backlog struct {
	Requests Queue // that wait for nothing but a worker
	Jobs     Queue // that await admission
	Tasks    map[TaskStatus]int
}

// ClusterWorkflowID names the workflow of a cluster.
func ClusterWorkflowID(name, id string) string { return "cluster/" + name + "/" + id }

// JobWorkflowID names the workflow of a managed job.
func JobWorkflowID(id int, name, uid string) string {
	return fmt.Sprintf("job/%d-%s/%s", id, name, uid)
}

// WorkflowID names the workflow of a request that is no order.
func (r Request) WorkflowID() string {
	switch r.Name {
	case RequestPoolUp:
		return "pool/up/" + r.ID
	case RequestPoolDown:
		return "pool/down/" + r.ID
	}
	_, name, _ := strings.Cut(string(r.Name), ".")
	return "inquiry/" + name + "/" + r.ID
}
