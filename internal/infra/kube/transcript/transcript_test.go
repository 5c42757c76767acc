package transcript

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

func recordsOf(t require.TestingT, output []byte, killed string) agentapi.Records {
	var said Transcript
	require.NoError(t, said.Read(bytes.NewReader(output), func() {}))
	return said.Records(killed)
}

func poll(t require.TestingT, r agentapi.Records, journal int64, logs map[int]int64) agentapi.Changes {
	changes, err := r.Poll(context.Background(), agentapi.Cursor{Journal: journal, Logs: logs}, 0)
	require.NoError(t, err)
	return changes
}

// restOf reads job 1's log as a collector does that has some of it.
func restOf(t require.TestingT, r agentapi.Records, had int64) string {
	size := poll(t, r, 0, map[int]int64{1: had}).LogSizes[1]
	log, err := r.ReadLog(context.Background(), 1, had, size-had)
	require.NoError(t, err)
	data, err := io.ReadAll(log)
	require.NoError(t, err)
	require.Len(t, data, int(size-had))
	return string(data)
}

func journalOf(t require.TestingT, events ...agentapi.Event) poddir.Piece {
	var journal poddir.Piece
	for _, e := range events {
		e.Kind = agentapi.EventJob
		line, err := statedir.EncodeEvent(e)
		require.NoError(t, err)
		journal.Data = append(journal.Data, line...)
	}
	return journal
}

func TestAnyLogSurvivesBeingPrinted(t *testing.T) {
	chunk := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.SampledFrom([]string{
		"\n", "text\n", "\r\n", "é", "job-1@0 a task's own\n", strings.Repeat("é", poddir.MaxPiece) + "\n",
	}), func(s string) []byte { return []byte(s) }))
	rapid.Check(t, func(t *rapid.T) {
		var log, output []byte
		for _, data := range rapid.SliceOf(chunk).Draw(t, "chunks") {
			output = poddir.Piece{Job: 1, Offset: int64(len(log)), Data: data}.AppendLines(output)
			output, log = append(output, "level=INFO msg=listening\n"...), append(log, data...)
		}
		require.True(t, utf8.Valid(output))
		had := rapid.IntRange(0, len(log)).Draw(t, "had")
		twice := slices.Repeat(output, rapid.IntRange(1, 2).Draw(t, "readings"))
		require.Equal(t, string(log[had:]), restOf(t, recordsOf(t, twice, ""), int64(had)))
	})
}

func TestWhatKubernetesDroppedIsCounted(t *testing.T) {
	output := journalOf(t, agentapi.Event{Job: 1, Status: domain.JobSucceeded, LogSize: 2000}).AppendLines([]byte("orn line\njob-1@1000 kept\n"))
	r := recordsOf(t, output, "")
	log := restOf(t, r, 100)
	require.Regexp(t, `^aloft: 900 bytes of output are missing.*\nkept\naloft: 995 bytes of output are missing.*\n$`, log)
	require.Empty(t, restOf(t, r, int64(100+len(log))), "the next round finds no more")
}

func TestAKilledPodFailsTheJobsThatRan(t *testing.T) {
	journal := journalOf(t, agentapi.Event{Job: 1, Status: domain.JobSucceeded}, agentapi.Event{Job: 2, Status: domain.JobRunning})
	r := recordsOf(t, journal.AppendLines(nil), "OOMKilled")
	begun := map[int]int64{1: 0, 2: 0, 3: 0} // the events of job 3 were rotated away
	first := poll(t, r, 0, begun)
	require.Len(t, first.Events, 2)
	require.Equal(t, journal.End(), first.Journal)

	second := poll(t, r, first.Journal, begun)
	require.Len(t, second.Events, 2)
	require.Greater(t, second.Journal, first.Journal)
	for i, e := range second.Events {
		require.Equal(t, i+2, e.Job)
		require.Equal(t, domain.JobFailed, e.Status)
		require.Equal(t, "OOMKilled", e.Reason)
		require.Empty(t, e.Cause, "or a managed job would be recovered")
	}
	require.Empty(t, poll(t, r, second.Journal, begun).Events)
}
