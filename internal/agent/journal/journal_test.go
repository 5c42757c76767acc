package journal

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/statedir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// fillingFile takes only half of each write while it is full.
type fillingFile struct {
	file
	full atomic.Bool
}

func (f *fillingFile) WriteAt(p []byte, offset int64) (int, error) {
	if f.full.Load() {
		n, _ := f.file.WriteAt(p[:len(p)/2], offset)
		return n, syscall.ENOSPC
	}
	return f.file.WriteAt(p, offset)
}

func TestFullDiskRefusesCommitsAndDelaysRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		j, err := Create(dir)
		require.NoError(t, err)
		disk := &fillingFile{file: j.file}
		j.file = disk

		disk.full.Store(true)
		j.Record(agentapi.Event{Job: 1})
		require.Equal(t, domain.ErrDiskFull, domain.KindOf(j.Commit(agentapi.Event{Job: 2})))
		j.Record(agentapi.Event{Job: 3})
		changes, err := j.Poll(t.Context(), agentapi.Cursor{}, time.Minute)
		require.NoError(t, err)
		require.Empty(t, changes.Events)

		disk.full.Store(false)
		changes, err = j.Poll(t.Context(), agentapi.Cursor{}, time.Minute)
		require.NoError(t, err)
		require.Len(t, changes.Events, 2)
		require.Equal(t, []int{1, 3}, []int{changes.Events[0].Job, changes.Events[1].Job})

		require.NoError(t, j.Close())
		left, err := statedir.Records(dir).Poll(t.Context(), agentapi.Cursor{}, 0)
		require.NoError(t, err)
		require.Equal(t, changes, left)
	})
}
