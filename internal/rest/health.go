package rest

import (
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// All in this file is ours.
const (
	PathLive      = "/livez"
	PathReady     = "/readyz"
	PathDebugDump = "/debug/dump"
	PathOpenAPI   = "/openapi.json"

	// HeaderCallID is on every reply, and marks the log lines of the call. If that makes a request, it is the request's id.
	HeaderCallID = "X-Request-ID"
)

// Probe is the reply of [PathLive] and [PathReady], with the status 200 or 503.
type Probe struct {
	OK     bool           `json:"ok"`
	Checks []domain.Check `json:"checks"`
}

// Work says whether accepted work is being picked up.
type Work struct {
	Workers int `json:"workers"`
	// Unstarted counts the requests that wait for nothing but a worker.
	Unstarted     int     `json:"unstarted_requests"`
	OldestSeconds float64 `json:"oldest_unstarted_seconds"`
	Problem       string  `json:"problem,omitempty"`
	// Slow says that the workers seem well, and the problem shows only in the wait.
	Slow bool `json:"-"`
}

// DebugDumpBody is the body of POST [PathDebugDump], which answers with a zip archive.
type DebugDumpBody struct {
	ClusterNames []string `json:"cluster_names,omitempty"`
	JobIDs       []int    `json:"job_ids,omitempty"`
	RequestIDs   []string `json:"request_ids,omitempty"` // unique prefixes will do
	// RecentMinutes adds what is unfinished, or was at work within that time. With nothing named, it is 60 by default.
	RecentMinutes float64 `json:"recent_minutes,omitempty"`
	AllUsers      bool    `json:"all_users,omitempty"` // for admins: others' recent objects too
}

// Inspection is the result of the request by which a debug dump asks a worker what only that knows.
type Inspection struct {
	Workflows []Workflow `json:"workflows"`
	Log       string     `json:"log,omitempty"` // the worker's last lines, for an admin
}

// Workflow is how the latest run of a workflow stands.
type Workflow struct {
	ID            string         `json:"id"`
	Error         string         `json:"error,omitempty"` // why nothing more is known
	RunID         string         `json:"run_id,omitempty"`
	Type          string         `json:"type,omitempty"`
	Status        string         `json:"status,omitempty"`
	StartedAt     time.Time      `json:"started_at,omitzero"`
	ClosedAt      time.Time      `json:"closed_at,omitzero"`
	HistoryLength int64          `json:"history_length,omitempty"`
	TaskAttempt   int32          `json:"pending_task_attempt,omitempty"` // above 1, its workflow task keeps failing
	Steps         []WorkflowStep `json:"pending_steps,omitempty"`
	Children      []string       `json:"pending_children,omitempty"`
}

// WorkflowStep is an activity that a workflow waits for.
type WorkflowStep struct {
	Type        string `json:"type"`
	State       string `json:"state"`
	Attempt     int32  `json:"attempt"`
	LastFailure string `json:"last_failure,omitempty"`
}
