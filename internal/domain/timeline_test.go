package domain

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAnEndedTimelineHasNoGapsWhateverTheClocksSay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := func() time.Time { return time.Unix(rapid.Int64Range(1, 20).Draw(t, "time"), 0) }
		perhaps := func() time.Time { return rapid.SampledFrom([]time.Time{{}, moment()}).Draw(t, "perhaps") }
		job := ManagedJob{SubmittedAt: moment(), Tasks: []ManagedTask{{Status: TaskCancelled, EndedAt: moment()}}}
		var attempts []AttemptRecord
		for i := range rapid.IntRange(0, 4).Draw(t, "attempts") {
			attempts = append(attempts, AttemptRecord{
				Attempt: Attempt{Number: i + 1, CreatedAt: moment()}, AskedAt: moment(), NodesAt: perhaps(), StartedAt: perhaps(), EndedAt: perhaps(),
			})
		}
		at := job.SubmittedAt
		for _, story := range job.Timeline(0, attempts) {
			for _, p := range story.Phases {
				require.Equal(t, at, p.Start)
				require.False(t, p.End.Before(p.Start))
				at = p.End
			}
		}
	})
}

func TestAPipelinesTaskIsQueuedFromItsTurn(t *testing.T) {
	submitted, turn := time.Unix(1, 0), time.Unix(9, 0)
	job := ManagedJob{SubmittedAt: submitted, Tasks: []ManagedTask{{Status: TaskSucceeded, EndedAt: turn}, {Status: TaskPending}, {Status: TaskPending}}}
	require.Equal(t, []Phase{{Kind: PhaseQueued, Start: turn}}, job.Timeline(1, nil)[0].Phases)
	require.Empty(t, job.Timeline(2, nil))
	job.Parallel = true
	require.Equal(t, []Phase{{Kind: PhaseQueued, Start: submitted}}, job.Timeline(2, nil)[0].Phases)
}
