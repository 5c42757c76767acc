package domain

import "time"

// AttemptRecord is an attempt with what became of it. A time that has not come is zero.
type AttemptRecord struct {
	Attempt
	// These are of its latest allocation, if it has had one.
	Placement        *Placement
	Handle           string
	Nodes            []Node
	AskedAt, NodesAt time.Time
	// These are of its job, if that has reached the nodes.
	StartedAt, EndedAt time.Time
	EndCause           EndCause
	ExitCodes          []int
}

// PhaseKind is what an attempt was doing for a while.
type PhaseKind string

// The first attempt is queued until it has nodes, and a later one is recovering.
const (
	PhaseQueued     PhaseKind = "queued"
	PhaseRecovering PhaseKind = "recovering"
	PhaseStarting   PhaseKind = "starting"
	PhaseRunning    PhaseKind = "running"
)

// Phase is a stretch of an attempt. End is zero while it lasts.
type Phase struct {
	Kind       PhaseKind
	Start, End time.Time
}

// AttemptStory is how an attempt went. Its phases follow one another, and those of the attempt before, without a gap.
type AttemptStory struct {
	AttemptRecord
	Phases []Phase
	// Ending says why it is over, once that has been judged.
	Ending string
}

// Timeline tells how a task's attempts went, given the latest of them in order.
// Before its first attempt, a task whose turn has come has a story with the number 0.
func (j ManagedJob) Timeline(index int, attempts []AttemptRecord) []AttemptStory {
	task, at := j.Tasks[index], j.SubmittedAt
	if index > 0 && !j.Parallel {
		before := j.Tasks[index-1]
		if before.Status != TaskSucceeded {
			return nil
		}
		at = before.EndedAt
	}
	if len(attempts) == 0 {
		attempts = []AttemptRecord{{}}
	} else if attempts[0].Number > 1 {
		at = attempts[0].CreatedAt
	}
	stories := make([]AttemptStory, len(attempts))
	for i, a := range attempts {
		story, end := AttemptStory{AttemptRecord: a}, task.EndedAt
		switch {
		case i+1 < len(attempts):
			story.Ending, end = attempts[i+1].Cause, attempts[i+1].CreatedAt
		case task.Status.Finished() || a.Judged:
			story.Ending = task.Details
		}
		if !a.EndedAt.IsZero() {
			end = a.EndedAt
		}
		story.Phases = a.phases(at, end)
		last := story.Phases[len(story.Phases)-1]
		if at = last.End; i+1 == len(attempts) && a.Judged && task.Status == TaskRecovering && !at.IsZero() { // the pause before the next
			story.Phases = append(story.Phases, Phase{Kind: PhaseRecovering, Start: at})
		}
		stories[i] = story
	}
	return stories
}

// phases divides the time from start to end. The nodes' clocks may differ from ours, so no phase is let run backward.
func (a AttemptRecord) phases(start, end time.Time) []Phase {
	phases := []Phase{{Kind: PhaseQueued, Start: start}}
	if a.Number > 1 {
		phases[0].Kind = PhaseRecovering
	}
	finish := func(at time.Time) time.Time {
		last := &phases[len(phases)-1]
		if last.End = at; at.Before(last.Start) {
			last.End = last.Start
		}
		return last.End
	}
	given := a.NodesAt
	if a.Handle == "" && !given.IsZero() { // a site with no queue was starting it from the moment that it was asked
		given = a.AskedAt
	}
	// A server that was away learns of the nodes only after the job has begun on them.
	if !given.IsZero() && (a.StartedAt.IsZero() || given.Before(a.StartedAt)) {
		began := finish(given)
		phases = append(phases, Phase{Kind: PhaseStarting, Start: began})
	}
	if !a.StartedAt.IsZero() {
		began := finish(a.StartedAt)
		phases = append(phases, Phase{Kind: PhaseRunning, Start: began})
	}
	if !end.IsZero() {
		finish(end)
	}
	return phases
}
