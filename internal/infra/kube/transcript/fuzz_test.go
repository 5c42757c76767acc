package transcript

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/agentapi"
)

// Any log comes back whole, though printed twice; and whatever else a pod prints, what is announced can be read.
func FuzzTranscript(f *testing.F) {
	f.Add([]byte("a line\n\xff\r\x00no end"), []byte("noise\njob-2@5 gap\njob-2@7=\"x\"\njournal@0 {\"v\":1,\"job\":2,\"log_size\":99}\n"))
	f.Add([]byte("job-1@0 a line like ours\n"), []byte("job-1@999999999999999999=\"\"\njournal@3 {\n"))
	f.Fuzz(func(t *testing.T, log, other []byte) {
		rebuilt := func(output []byte, job int) []byte {
			var all Transcript
			require.NoError(t, all.Read(bytes.NewReader(output), func() {}))
			records := all.Records("")
			changes, err := records.Poll(t.Context(), agentapi.Cursor{Logs: map[int]int64{job: 0}}, 0)
			require.NoError(t, err)
			r, err := records.ReadLog(t.Context(), job, 0, changes.LogSizes[job])
			require.NoError(t, err)
			data, err := io.ReadAll(r)
			require.NoError(t, err)
			require.Len(t, data, int(changes.LogSizes[job]))
			return data
		}
		printed := poddir.Piece{Job: 1, Data: log}.AppendLines(nil)
		require.Equal(t, string(log), string(rebuilt(slices.Concat(printed, printed), 1)))
		rebuilt(other, 2)
	})
}
