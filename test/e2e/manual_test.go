package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/manual"
)

func TestTheREADMEsLocalCommands(t *testing.T) {
	needPrograms(t, "make")
	w := newWorld(t)
	for _, name := range []string{"Makefile", "examples"} {
		require.NoError(t, os.Symlink(filepath.Join(manual.Root(), name), filepath.Join(w.Dir, name)))
	}
	require.NoError(t, os.Symlink(harness.BinDir(t), filepath.Join(w.Dir, "bin")))
	// The binaries are built, and the tests are running.
	built := manual.Make.Commands(t, "make hello", "make --assume-old=build hello", "make test", "make --dry-run test")
	require.Subset(t, printed(w.RunLines(built...)), greetings)

	shown := w.RunLines(manual.Local.Commands(t)...)
	require.Subset(t, printed(shown), greetings)
	require.Subset(t, printed(shown), []string{"again", "Finished 20 steps", "1", "2", "3"})
	require.Regexp(t, `(?m)^dev .* UP`, shown)
	require.Regexp(t, `(?m)^http://127.0.0.1:\d+/\S+$`, shown)
	require.False(t, w.ServerRunning())
}

// internal/cli checks those of aloft.
func TestTheManualNamesRealCommandsAndFlagsOfTheServer(t *testing.T) {
	w := newWorld(t)
	// With --help at its end, aloftd reads a command and its flags, and then only prints its usage.
	try := func(words []string) harness.Result {
		for i := 1; i < len(words); i++ {
			if !strings.HasPrefix(words[i], "-") && (!strings.HasPrefix(words[i-1], "-") || words[0] == "restore") {
				words = words[:i] // a FILE, after which no flag is read
			}
		}
		return w.Spawn(w.Command("aloftd", append(words, "--help")...)).Wait()
	}
	require.NotZero(t, try([]string{"serve"}).Code)
	require.NotZero(t, try([]string{"worker", "--host", "127.0.0.1"}).Code)

	tried := map[string]bool{}
	for _, page := range manual.Pages(t) {
		for _, words := range page.Calls("aloftd") {
			if line := strings.Join(words, " "); !tried[line] {
				tried[line] = true
				r := try(words)
				assert.True(t, r.Code == 0 && strings.HasPrefix(r.Stdout, "Usage:"), "%s: %s", page.Path, r)
			}
		}
	}
	require.NotEmpty(t, tried)
}
