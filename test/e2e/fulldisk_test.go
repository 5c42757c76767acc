package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
)

// smallDisk mounts a file system in memory until the test ends.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=64m,mode=0700", "tmpfs", dir).CombinedOutput(); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "cannot mount a small disk: %v: %s", err, out)
		t.Skipf("cannot mount a small disk: %v: %s", err, out)
	}
	// Lazily: a process that has just been killed may still hold a file there.
	t.Cleanup(func() { require.NoError(t, exec.Command("umount", "--lazy", dir).Run()) })
	return dir
}

// fill takes all of a disk's free space, until the file that it returns is removed.
func fill(t *testing.T, dir string) string {
	file, err := os.CreateTemp(dir, "filler")
	require.NoError(t, err)
	defer file.Close()
	t.Cleanup(func() { _ = os.Remove(file.Name()) }) // in case the test fails before it does so
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	require.ErrorIs(t, err, syscall.ENOSPC)
	return file.Name()
}

// worldOnASmallDisk makes the test parallel, and gives it a home on a disk that can be filled.
func worldOnASmallDisk(t *testing.T) (w *harness.World, disk string) {
	t.Parallel()
	disk = smallDisk(t)
	w = harness.New(t)
	w.AloftHome = filepath.Join(disk, "aloft")
	w.Setenv("ALOFT_HOME", w.AloftHome)
	return w, disk
}

func TestFullDisk(t *testing.T) {
	w, disk := worldOnASmallDisk(t)
	note := func(word string) string { return "echo " + word + " >> " + w.Path("ledger") }

	filler := fill(t, disk)
	require.Regexp(t, "disk|space", w.Exits(1, "api", "start").Stderr)
	require.NoError(t, os.Remove(filler))

	g := newGate(w, "run")
	attached := w.Start(launch("dev", fmt.Sprintf("%s; echo before; %s; echo after; %s; exit 3", note("began"), g, note("ended")))...)
	attached.Expect("before")
	filler = fill(t, disk)

	w.Write("project/large", strings.Repeat("x", 4<<20))
	require.Regexp(t, "disk|space", w.Exits(1, "exec", "dev", "--workdir", "project", note("refused")).Stderr)
	reply := postAndWait(w, "/launch", object{"cluster_name": "other", "task": "# " + strings.Repeat("x", 900_000) + "\nrun: " + note("refused")})
	require.Equal(t, http.StatusInsufficientStorage, reply.Status, reply.Body)
	require.Contains(t, reply.Body, "disk is full")
	require.Equal(t, domain.ClusterUp, w.Cluster("dev").Status, "reading still works")
	g.open()
	w.Until("the job to end", func() bool { return len(fileLines(w.Path("ledger"))) == 2 })

	require.NoError(t, os.Remove(filler))
	r := attached.Exits(100)
	require.Contains(t, r.Stderr, "exit code 3")
	require.Equal(t, []string{"before", "after"}, printed(r.Stdout))
	w.Run("exec", "dev", "--workdir", "project", note("exec"))
	w.Run(launch("other", note("launch"))...)
	require.Equal(t, []string{"began", "ended", "exec", "launch"}, fileLines(w.Path("ledger")))
}

func TestDiskFillsDuringALaunch(t *testing.T) {
	t.Parallel()
	for _, phase := range []string{"git fetch", "submit", "teardown"} {
		t.Run(phase, func(t *testing.T) {
			w, disk := worldOnASmallDisk(t)
			tr := trialIn(w)
			phases[phase](tr)
			filler := fill(t, disk)
			tr.release()
			tr.gate.open()
			time.Sleep(6 * time.Second) // the outage outlasts a step's heartbeat and a workflow task
			require.NoError(t, os.Remove(filler))

			if r := tr.cli.Wait(); r.Code == 1 { // the launch may fail, if it says why and leaves nothing
				require.Regexp(t, "disk|space", r.Stderr)
				require.NoFileExists(t, w.Path("ledger"))
				requireNoClusters(w)
			} else {
				tr.verify(t)
			}
			w.Run(launch("next", "true")...)
		})
	}
}
