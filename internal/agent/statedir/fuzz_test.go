package statedir

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// Whatever follows a sound event, that event is read, and the cursor stops after a whole line for each event.
func FuzzJournal(f *testing.F) {
	sound, err := EncodeEvent(agentapi.Event{Kind: agentapi.EventJob, Job: 7, Status: domain.JobFailed})
	require.NoError(f, err)
	for _, seed := range []string{"", string(sound), string(sound[:9]), "\x00\x00\n", "damaged\n" + string(sound), `{"v":1,"job":"x"}` + "\n", `{"v":2}` + "\n"} {
		f.Add([]byte(seed))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, tail []byte) {
		journal := append(bytes.Clone(sound), tail...)
		require.NoError(t, os.WriteFile(JournalPath(dir), journal, 0o600))
		changes, err := Records(dir).Poll(t.Context(), agentapi.Cursor{}, 0)
		if err != nil {
			require.Equal(t, domain.ErrNotSupported, domain.KindOf(err), "only a newer version hides sound events")
			return
		}
		require.Equal(t, 7, changes.Events[0].Job)
		read := journal[:changes.Journal]
		require.Equal(t, len(changes.Events), bytes.Count(read, []byte("\n")))
		require.True(t, bytes.HasSuffix(read, []byte("\n")))
		if next, err := Records(dir).Poll(t.Context(), agentapi.Cursor{Journal: changes.Journal}, 0); !changes.More {
			require.NoError(t, err)
			require.Empty(t, next.Events)
		}
	})
}
