package temporalserver

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTemporalsFilesKeepTheirStatements(t *testing.T) {
	for file, want := range map[string]string{mainFile: "*prepared.conn", visibilityFile: "*prepared.conn", "plugin.db": "*sqlite.conn"} {
		db, err := sql.Open("sqlite", "file:"+database(filepath.Join(t.TempDir(), file)).uriPath()+"?_time_format=sqlite")
		require.NoError(t, err)
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		require.NoError(t, conn.Raw(func(raw any) error {
			require.Equal(t, want, fmt.Sprintf("%T", raw))
			return nil
		}))
		require.NoError(t, conn.Close())
		require.NoError(t, db.Close())
	}
}
