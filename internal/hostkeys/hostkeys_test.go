package hostkeys

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/hostkeys/hostkeystest"
)

// lend returns a copy to which ssh has appended text.
func lend(t *testing.T, record Record, text string) *File {
	f, err := Lend(t.Context(), record, filepath.Join(t.TempDir(), "known_hosts"))
	require.NoError(t, err)
	old, err := os.ReadFile(f.Path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(f.Path, append(old, text...), 0o600))
	return f
}

func TestTheFirstKeyBindsEveryCopy(t *testing.T) {
	record := new(hostkeystest.Record)
	first, same, other := lend(t, record, "[Hpc]:2 t one\ntorn t ke"), lend(t, record, "[hpc]:2 t one\n"), lend(t, record, "[hpc]:2 t two\n")
	require.NoError(t, first.Collect(t.Context()))
	require.NoError(t, same.Collect(t.Context()))
	err := other.Collect(t.Context())
	require.Equal(t, domain.ErrForbidden, domain.KindOf(err))
	require.ErrorContains(t, err, "`aloft host-keys forget '[hpc]:2'`")

	next := lend(t, record, "")
	text, err := os.ReadFile(next.Path)
	require.NoError(t, err)
	require.Equal(t, "[hpc]:2 t one\n", string(text))
	require.ErrorContains(t, next.Objection("Host key for [hpc]:2 has changed and you have requested strict checking."), "forget '[hpc]:2'")
	require.NoError(t, next.Objection("Host key for theirs has changed and you have requested strict checking."))

	record.Replace()
	require.NoError(t, next.Collect(t.Context()))
	keys, err := record.HostKeys(t.Context())
	require.NoError(t, err)
	require.Empty(t, keys, "an old copy does not bring a forgotten key back")
}
