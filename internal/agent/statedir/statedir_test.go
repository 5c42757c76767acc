package statedir

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

func TestOneOfManyTwinsWins(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	var wins atomic.Int32
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			_, err := Alive(dir)
			assert.NoError(t, err)
			release, err := Claim(dir)
			if err != nil {
				assert.ErrorIs(t, err, ErrClaimed)
				return
			}
			wins.Add(1)
			t.Cleanup(release)
		})
	}
	wg.Wait()
	require.EqualValues(t, 1, wins.Load())
}

func TestJournalCutAnywhere(t *testing.T) {
	dir := t.TempDir()
	changes, err := Records(dir).Poll(t.Context(), agentapi.Cursor{Logs: map[int]int64{1: 0}}, 0)
	require.NoError(t, err)
	require.Equal(t, agentapi.Changes{LogSizes: map[int]int64{1: 0}}, changes)

	var whole []byte
	for job := range maxEvents + 100 {
		line, err := EncodeEvent(agentapi.Event{Job: job, Reason: "two\nlines"})
		require.NoError(t, err)
		whole = append(whole, line...)
	}
	rapid.Check(t, func(rt *rapid.T) {
		data := whole[:rapid.IntRange(0, len(whole)).Draw(rt, "size")]
		require.NoError(rt, os.WriteFile(JournalPath(dir), data, 0o600))
		jobs := 0
		changes := agentapi.Changes{More: true}
		for changes.More {
			changes, err = Records(dir).Poll(t.Context(), agentapi.Cursor{Journal: changes.Journal}, 0)
			require.NoError(rt, err)
			for _, e := range changes.Events {
				require.Equal(rt, jobs, e.Job)
				jobs++
			}
		}
		require.Equal(rt, bytes.Count(data, []byte("\n")), jobs)
		require.EqualValues(rt, bytes.LastIndexByte(data, '\n')+1, changes.Journal)
	})
}

func TestUnreadableJournals(t *testing.T) {
	dir := t.TempDir()
	for text, kind := range map[string]domain.ErrorKind{
		"\x00\x00\n{\"v\":1}\n": domain.ErrInternal,
		"{\"v\":2}\n":           domain.ErrNotSupported,
	} {
		require.NoError(t, os.WriteFile(JournalPath(dir), []byte(text), 0o600))
		_, err := Records(dir).Poll(t.Context(), agentapi.Cursor{}, 0)
		require.Equal(t, kind, domain.KindOf(err))
	}
}
