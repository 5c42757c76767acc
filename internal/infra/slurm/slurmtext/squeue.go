package slurmtext

import (
	"fmt"
	"regexp"
	"strings"
)

// Squeue is the command whose output [ParseJobs] reads: the user's own jobs, also
// those in hidden partitions and those that have just ended. The name may hold
// any character, so it comes last.
var Squeue = []string{"squeue", "--me", "--all", "--local", "--states=all", "--sort=i", "--format=" + mark + "%A|%T|%B|%r|%j"}

const squeueColumns = 5

// Job is one line of squeue.
type Job struct {
	ID     string
	State  string
	Host   string // where its script runs or ran; empty before that
	Reason string // empty if Slurm gives none
	Name   string
}

// ParseJobs reads the output of [Squeue].
func ParseJobs(output string) ([]Job, error) {
	table, err := rows(output, squeueColumns)
	if err != nil {
		return nil, err
	}
	jobs := make([]Job, len(table))
	for i, row := range table {
		jobs[i] = Job{ID: row[0], State: row[1], Host: row[2], Reason: row[3], Name: row[4]}
		if row[2] == "n/a" {
			jobs[i].Host = ""
		}
		if row[3] == "None" {
			jobs[i].Reason = ""
		}
	}
	return jobs, nil
}

// Phase is what a job's state means to one who waits for it.
type Phase int

// The phases of a job, in order.
const (
	Waiting Phase = iota // it holds no nodes
	Active               // it holds nodes
	Ending               // it is over, but its processes may not be, and the state hides how it ended
	Ended
)

// Phase sorts the job's state. One that we do not know is Active: it is no evidence of an end.
func (j Job) Phase() Phase {
	switch j.State {
	case "PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING":
		return Waiting
	case "COMPLETING", "STAGE_OUT":
		return Ending
	case "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "LAUNCH_FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
		"PREEMPTED", "RECONFIG_FAIL", "REVOKED", "TIMEOUT":
		return Ended
	default: // RUNNING, CONFIGURING, POWER_UP_NODE, RESIZING, SIGNALING, STOPPED, SUSPENDED, UPDATE_DB
		return Active
	}
}

// hopeless matches the reasons that concern the request itself, and not what else is running.
// For some of them squeue prints a sentence in place of the name.
//
// PartitionNodeLimit is not among them: Slurm also gives it while nodes are down. Nor is
// InvalidAccount: sbatch refuses a wrong account, and a controller that has no list of accounts gives it to any job.
var hopeless = regexp.MustCompile(`^(PartitionTimeLimit|PartitionConfig|BadConstraints|InvalidQOS|(Account|QOS)NotAllowed|` +
	`DependencyNeverSatisfied|Reservation(Deleted|Invalid)|MaxMemPerLimit|QOSMin\w+|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|` +
	`Reservation .+ (was deleted|is invalid)|(Job's (account|QOS)|uid \d+) not .* use this partition .*)$`)

// Hopeless reports whether the job waits for a reason that waiting will not clear.
func (j Job) Hopeless() bool { return j.Phase() == Waiting && hopeless.MatchString(j.Reason) }

// killNotice matches what slurmstepd writes into the output of a job that Slurm ends.
var killNotice = regexp.MustCompile(`\*\*\* (?:JOB|STEP) (\d+)\S* ON \S+ (?:CANCELLED|FAILED)[^*\n]*\*\*\*`)

// KilledAs returns the state that a job's output foretells for it, or "".
func KilledAs(output, jobID string) string {
	state := ""
	for _, m := range killNotice.FindAllStringSubmatch(output, -1) {
		switch {
		case m[1] != jobID:
		case strings.Contains(m[0], "DUE TO TIME LIMIT"):
			return "TIMEOUT"
		case strings.Contains(m[0], "DUE TO PREEMPTION"):
			return "PREEMPTED"
		case strings.Contains(m[0], "DUE TO NODE FAILURE"):
			return "NODE_FAIL"
		case strings.HasPrefix(m[0], "*** JOB") && strings.Contains(m[0], " CANCELLED "): // a step is also cancelled when its srun gives up
			state = "CANCELLED"
		}
	}
	return state
}

// String reads like "job 12 is PENDING (Resources)".
func (j Job) String() string {
	verb := "is"
	if j.Phase() == Ended {
		verb = "ended as"
	}
	if j.Reason == "" {
		return fmt.Sprintf("job %s %s %s", j.ID, verb, j.State)
	}
	return fmt.Sprintf("job %s %s %s (%s)", j.ID, verb, j.State, j.Reason)
}
