package agentapi

import (
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// Managed makes a job one attempt at a managed task.
type Managed struct {
	JobID     int    `json:"job_id"`
	TaskIndex int    `json:"task_index"`
	TaskName  string `json:"task_name"`
	// TaskIDs holds the SKYPILOT_TASK_ID of each of the job's tasks.
	TaskIDs []string `json:"task_ids"`
	// Key names the job's folder in lasting storage. It is one path element, the same in every attempt.
	Key string `json:"key"`
	// Attempt counts from 1. One that sees a higher number beside its checkpoints ends itself.
	Attempt int `json:"attempt"`
	// Signal, such as "USR1", goes to every rank Grace before the allocation's time limit.
	Signal string        `json:"signal"`
	Grace  time.Duration `json:"grace_ns"`
	// MaxDuration is what is left of the task's running time; 0 is no limit.
	MaxDuration time.Duration         `json:"max_duration_ns,omitempty"`
	Policy      domain.RecoveryPolicy `json:"policy"`
	// Hold keeps the nodes for this long after a failure that is the task's end, whatever autostop says.
	Hold time.Duration `json:"hold_ns,omitempty"`
	// Callback is the task's event_callback, to run on the head.
	Callback string `json:"callback,omitempty"`
	Group    *Group `json:"group,omitempty"`
}

// Group is the tasks of a job that run at the same time.
type Group struct {
	Name  string   `json:"name"`
	Tasks []string `json:"tasks"` // their names, by index
}

// Hook is a script that runs on every node before the cluster loses it.
type Hook struct {
	Run     string        `json:"run"`
	Events  []string      `json:"events"` // of stop, preemption and down
	Timeout time.Duration `json:"timeout_ns"`
}
