package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

var (
	escapes    = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")
	attachHint = regexp.MustCompile(`Attach: aloft ([^\r\n]+)`)
)

// attachArgs is the command that a detached CLI suggests.
func attachArgs(t *testing.T, screen string) []string {
	hint := attachHint.FindStringSubmatch(escapes.ReplaceAllString(screen, ""))
	require.NotNil(t, hint, screen)
	return strings.Fields(hint[1])
}

func TestLaunchOnATerminal(t *testing.T) {
	w := newWorld(t)
	w.Write("project/file", "text")
	g := newGate(w, "run")
	args := []string{"launch", "-c", "dev", "--num-nodes", "2", "--workdir", "project", "echo before; " + g.String() + "; echo after"}

	cli := w.StartOnTerminal(args...)
	cli.Expect("About to launch")
	cli.Send("n\r")
	cli.Exits(1)
	requireNoClusters(w)

	cli = w.StartOnTerminal(args...)
	cli.Expect("About to launch")
	cli.Send("y\r")
	cli.Expect("before")
	cli.Expect("before")
	cli.Send("\x03")
	screen := cli.Exits(130).Stdout
	plain := escapes.ReplaceAllString(screen, "")
	for _, phase := range []string{"Uploaded", "Cluster dev is up", "Synced", "Job 1 submitted"} {
		require.Regexp(t, `✓ `+phase+`[^\n]*\(\d+\.\d+s\)`, plain)
	}
	colours := regexp.MustCompile("(\x1b\\[[0-9;]+m)\\((?:head|worker1), rank").FindAllStringSubmatch(screen, -1)
	require.Len(t, colours, 2, screen)
	require.NotEqual(t, colours[0][1], colours[1][1], "each rank has its colour")

	require.Equal(t, domain.JobRunning, w.Job("dev", 1).Status)
	g.open()
	require.ElementsMatch(t, []string{"before", "before", "after", "after"}, printed(w.Run(attachArgs(t, screen)...).Stdout))
}

func TestCtrlCBeforeTheJobIsQueued(t *testing.T) {
	w := newWorld(t)
	w.Run(launch("holder", "--gpus", "A100:1")...)
	cli := w.StartOnTerminal(launch("dev", "--gpus", "A100:1", "--retry-until-up", "true")...)
	cli.Expect("Trying again")
	cli.Send("\x03")
	again := w.Start(attachArgs(t, cli.Exits(130).Stdout)...)
	w.Run("down", "holder")
	require.Contains(t, again.Exits(0).Stdout, "Job 1 submitted")
	w.AwaitJob("dev", 1, domain.JobSucceeded)
}

func TestCompletion(t *testing.T) {
	w := newWorld(t)
	script := w.Write("aloft.bash", w.Run("completion", "bash").Stdout)
	w.Spawn(w.Command("bash", "-n", script)).Exits(0)
	w.Run("__complete", "down", "")
	require.NoFileExists(t, filepath.Join(w.AloftHome, "aloft.db"), "completing starts no server")

	w.Run(launch("dev", "true")...)
	require.Regexp(t, `(?m)^dev\b`, w.Run("__complete", "down", "d").Stdout)
	require.Regexp(t, `(?m)^1\b`, w.Run("__complete", "logs", "dev", "").Stdout)
}
