package pod

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

func appendTo(t *testing.T, path, text string) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	require.NoError(t, err)
}

func eventLine(t *testing.T, job int, status domain.JobStatus) string {
	line, err := statedir.EncodeEvent(agentapi.Event{Kind: agentapi.EventJob, Job: job, Status: status})
	require.NoError(t, err)
	return string(line)
}

func TestPrinterFollowsTheRecords(t *testing.T) {
	dir, out := t.TempDir(), new(bytes.Buffer)
	p := newPrinter(dir, out)
	round := func() string {
		out.Reset()
		p.round()
		return out.String()
	}
	require.Empty(t, round())

	running, done := eventLine(t, 1, domain.JobRunning), eventLine(t, 1, domain.JobSucceeded)
	appendTo(t, statedir.JournalPath(dir), running+done[:10])
	appendTo(t, statedir.LogPath(dir, 1), "one\ntw")
	require.Equal(t, "job-1@0 one\njob-1@4=\"tw\"\njournal@0 "+running, round(), "half an event waits")
	require.Empty(t, round())

	appendTo(t, statedir.LogPath(dir, 1), strings.Repeat("x", maxBacklog)+"last\n")
	appendTo(t, statedir.JournalPath(dir), done[10:])
	printed := round()
	require.True(t, strings.HasPrefix(printed, `job-1@11="xxx`), "what the kubelet would drop is skipped")
	require.Regexp(t, `last\njournal@\d+ .*SUCCEEDED.*\n$`, printed[len(printed)-300:])
	require.Empty(t, p.logs)
}

func TestTheTerminationMessageBeginsWithTheLastEvent(t *testing.T) {
	dir := t.TempDir()
	for job := 1; job <= 200; job++ {
		appendTo(t, statedir.JournalPath(dir), eventLine(t, job, domain.JobSucceeded))
	}
	message := newPrinter(dir, new(bytes.Buffer)).finish()
	require.InDelta(t, maxMessage-100, len(message), 100)
	job := 200
	for line := range bytes.Lines(message) {
		piece, ok := poddir.ParseLine(line)
		require.True(t, ok, "%s", line)
		require.Equal(t, eventLine(t, job, domain.JobSucceeded), string(piece.Data))
		job--
	}
}

func TestADamagedAgentIsNotInstalled(t *testing.T) {
	path := t.TempDir() + "/agent.7"
	appendTo(t, path, "half")
	require.ErrorContains(t, install(path, strings.Repeat("0", 64)), "4 bytes came")
	require.NoFileExists(t, path)
}
