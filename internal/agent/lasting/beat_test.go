package lasting

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyALockThatWouldShowProvesDeath(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	h := heartbeat{path: filepath.Join(t.TempDir(), "beat-1-0")}
	beats := func() bool { return listener{time.Now(), map[string]reading{}}.beats(h.path) }
	require.NoError(t, h.pulse())
	require.True(t, beats())
	require.NoError(t, h.lock.Close()) // as when its processes are killed
	require.False(t, beats())

	for _, text := range []string{"", "7\n", "7 \n", "7 another-kernel/8:1\n", "7 " + h.reach[:len(h.reach)-1]} {
		require.NoError(t, os.WriteFile(h.path, []byte(text), 0o600))
		require.True(t, beats(), "%q has to be watched", text)
	}
}

func TestReach(t *testing.T) {
	const fdinfo, root = "pos:\t0\nflags:\t0100002\nmnt_id:\t41\nino:\t9\n", "4 1 8:1 / / rw - nfs4 a:/ rw,local_lock=none\n"
	for system, want := range map[string]string{
		"nfs4 filer:/home rw,vers=4.2,local_lock=none,addr=10.0.0.1": everywhere,
		"nfs filer:/home rw,vers=3,local_lock=posix":                 everywhere,
		"lustre 10.0.0.1@tcp:/scratch rw,flock,lazystatfs":           everywhere,
		"nfs filer:/home rw,vers=3,local_lock=flock":                 "boot/0:52",
		"nfs filer:/home rw,vers=3,nolock,local_lock=all":            "boot/0:52",
		"lustre 10.0.0.1@tcp:/scratch rw,localflock":                 "boot/0:52",
		"gpfs home rw": "boot/0:52",
		"ext4":         "",
	} {
		require.Equal(t, want, reachOf(fdinfo, root+"41 4 0:52 / /my\\040home rw shared:7 - "+system+"\n", "boot"), system)
	}
	require.Empty(t, reachOf(fdinfo, "41 4 0:52 / / rw - ext4 /dev/sda rw\n", ""))
	require.Empty(t, reachOf("", root, "boot"))
}
