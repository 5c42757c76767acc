package agentapi

import (
	"cmp"
	"strings"
	"syscall"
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

// Expiry says that an allocation is about to reach its time limit.
type Expiry struct {
	Grace  time.Duration `json:"grace_ns"`
	Reason string        `json:"reason,omitempty"` // in the scheduler's terms
}

// AttemptID is what locates an attempt in lasting storage.
type AttemptID struct {
	Key       string `json:"key"`
	TaskIndex int    `json:"task_index"`
	Attempt   int    `json:"attempt"`
}

// AttemptID returns those fields of m.
func (m *Managed) AttemptID() AttemptID {
	return AttemptID{Key: m.Key, TaskIndex: m.TaskIndex, Attempt: m.Attempt}
}

// Warning returns m.Signal in its plain form. With none set, that is TERM.
func (m *Managed) Warning() Signal {
	return cmp.Or(Signal(strings.TrimPrefix(strings.ToUpper(m.Signal), "SIG")), SignalTerm)
}

// Signal is a signal's name without SIG. Numbers differ between systems.
type Signal string

// SignalTerm is what schedulers send.
const SignalTerm Signal = "TERM"

var signals = map[Signal]syscall.Signal{
	SignalTerm: syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1,
	"USR2": syscall.SIGUSR2, "ALRM": syscall.SIGALRM, "URG": syscall.SIGURG, "XCPU": syscall.SIGXCPU,
	"ABRT": syscall.SIGABRT, "CONT": syscall.SIGCONT, "WINCH": syscall.SIGWINCH,
}

// Number is the signal's number on this system, or 0 if it cannot serve as a warning.
func (s Signal) Number() syscall.Signal { return signals[s] }

// Group is the tasks of a job that run at the same time.
type Group struct {
	Name  string   `json:"name"`
	Tasks []string `json:"tasks"` // their names, by index
}

// Chores counts the hooks and callbacks that a head has started, and waits for before it exits.
type Chores struct {
	Running int `json:"running"`
	Over    int `json:"over"`
}

// Hook is a script that runs on every node before the cluster loses it.
type Hook struct {
	Run     string        `json:"run"`
	Events  []string      `json:"events"` // of stop, preemption and down
	Timeout time.Duration `json:"timeout_ns"`
}
