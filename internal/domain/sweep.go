package domain

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// Sweep is managed jobs, its members, that were submitted as one: they share their tasks, and differ in some variables.
// Its ID comes from the same count as the jobs', and those of its first members follow it.
type Sweep struct {
	ID   int
	Grid Grid
	// MaxParallel bounds the members that have been let go and are not done. Zero is no bound.
	MaxParallel   int
	HoldOnFailure time.Duration
	// Counts are of its members by status. One that has been retried counts as its latest job.
	Counts map[TaskStatus]int
	// Details says what the next member to start waits for.
	Details            string
	StartedAt, EndedAt time.Time
}

// Status is that of the sweep as a whole. It is final once that of every member is, and then a failure outweighs a cancellation.
func (s Sweep) Status() TaskStatus {
	for _, status := range []TaskStatus{TaskRunning, TaskRecovering, TaskStarting, TaskPending, TaskCancelling} {
		if s.Counts[status] > 0 {
			return status
		}
	}
	failures := slices.DeleteFunc(Failures(), func(status TaskStatus) bool { return s.Counts[status] == 0 })
	switch {
	case len(failures) == 1:
		return failures[0]
	case len(failures) > 1:
		return TaskFailed
	case s.Counts[TaskCancelled] > 0:
		return TaskCancelled
	}
	return TaskSucceeded
}

// Failures lists the statuses of a task that has failed.
func Failures() []TaskStatus {
	return slices.DeleteFunc(slices.Clone(TaskStatuses), func(s TaskStatus) bool { return s.ExitCode() != ExitFailed })
}

// Member is a job's place in a sweep. It is zero for a job that is in none.
type Member struct {
	Sweep, Rank int
	RetryOf     int // the job that had this place before, or 0
}

// Grid is the members of a sweep: each combination of its axes' values, Repeats times in a row. The last axis changes fastest.
// The zero Grid has one member, with no values.
type Grid struct {
	Axes    []Axis `json:"axes,omitempty"`
	Repeats int    `json:"repeats,omitempty"`
}

// Axis is a variable and its values.
type Axis struct {
	Name  string `json:"name"`
	Spans []Span `json:"spans"`
}

// Span is one text or, if Count is not 0, that many integers, each padded with zeros to Width.
type Span struct {
	Text  string `json:"text,omitempty"`
	First int64  `json:"first,omitempty"`
	Step  int64  `json:"step,omitempty"`
	Count int    `json:"count,omitempty"`
	Width int    `json:"width,omitempty"`
}

func (s Span) value(index int) string {
	if s.Count == 0 {
		return s.Text
	}
	return fmt.Sprintf("%0*d", s.Width, s.First+int64(index)*s.Step)
}

// Len is the number of its values.
func (a Axis) Len() (n int) {
	for _, span := range a.Spans {
		n += max(span.Count, 1)
	}
	return n
}

// Value returns the value at an index below Len.
func (a Axis) Value(index int) string {
	for _, span := range a.Spans {
		if index < max(span.Count, 1) {
			return span.value(index)
		}
		index -= max(span.Count, 1)
	}
	return ""
}

// All lists its values.
func (a Axis) All() (values []string) {
	for _, span := range a.Spans {
		for i := range max(span.Count, 1) {
			values = append(values, span.value(i))
		}
	}
	return values
}

// Size is the number of members.
func (g Grid) Size() int {
	size := max(g.Repeats, 1)
	for _, axis := range g.Axes {
		size *= axis.Len()
	}
	return size
}

// Names lists the variables, in the order of the axes.
func (g Grid) Names() []string {
	names := make([]string, len(g.Axes))
	for i, axis := range g.Axes {
		names[i] = axis.Name
	}
	return names
}

// Values returns a member's value for each variable.
func (g Grid) Values(rank int) map[string]string {
	values := make(map[string]string, len(g.Axes))
	rank /= max(g.Repeats, 1)
	for _, axis := range slices.Backward(g.Axes) {
		n := axis.Len()
		values[axis.Name], rank = axis.Value(rank%n), rank/n
	}
	return values
}

// Envs returns a task's envs as a member has them.
func (g Grid) Envs(rank int, shared map[string]string) map[string]string {
	envs := g.Values(rank)
	envs["SKYPILOT_JOB_RANK"], envs["SKYPILOT_NUM_JOBS"] = strconv.Itoa(rank), strconv.Itoa(g.Size())
	all := make(map[string]string, len(shared)+len(envs))
	maps.Copy(all, shared)
	maps.Copy(all, envs)
	return all
}
