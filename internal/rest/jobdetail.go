package rest

import "github.com/aloft-run/aloft/internal/domain"

// JobDetail (ours) is the result of POST /jobs/detail, whose body is a [ManagedRef].
type JobDetail struct {
	JobID  int               `json:"job_id"`
	Status domain.TaskStatus `json:"status"` // of the job as a whole
	Tasks  []TaskDetail      `json:"tasks"`
	Now    float64           `json:"now"` // the server's time, up to which an open phase has lasted
	// WorkflowPath leads to its workflow in Temporal's UI. It is for admins, and null until the job has been admitted.
	WorkflowPath *string `json:"workflow_path"`
}

// TaskDetail is a task with its latest attempts, in order.
type TaskDetail struct {
	ManagedTask
	Attempts []AttemptDetail `json:"attempts"`
}

// AttemptDetail is how an attempt went. One with the number 0 is the wait for the first.
type AttemptDetail struct {
	Number      int             `json:"number"`
	ClusterHash string          `json:"cluster_hash"`
	Phases      []AttemptPhase  `json:"phases"`
	Infra       string          `json:"infra"`
	Handle      string          `json:"handle"` // the site's name for its allocation, such as a Slurm job id
	Nodes       []string        `json:"nodes"`  // by rank
	Ending      string          `json:"ending"` // why it is over
	Cause       domain.EndCause `json:"cause"`  // what ended it from outside, if anything did
	ExitCodes   []int           `json:"exit_codes"`
}

// AttemptPhase is a stretch of an attempt.
type AttemptPhase struct {
	Kind  domain.PhaseKind `json:"kind"`
	Start float64          `json:"start"`
	End   *float64         `json:"end"` // null while it lasts
}

// JobTaskFile (ours) is the result of POST /jobs/task_file, whose body is a [ManagedRef].
type JobTaskFile struct {
	Text string `json:"text"` // with its secrets hidden; empty once it has expired
}
