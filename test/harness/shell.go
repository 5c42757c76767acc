package harness

import (
	"os/exec"
	"strings"
)

// Shell prepares a line as a person would type it into bash, with the binaries on their PATH.
func (w *World) Shell(line string) *exec.Cmd {
	return w.Command("bash", "-c", `PATH=$0:$PATH; `+line, BinDir(w.T))
}

// RunLines runs lines of [World.Shell] in turn, each of which must succeed, and returns all of their standard output.
func (w *World) RunLines(lines ...string) string {
	w.T.Helper()
	var output strings.Builder
	for _, line := range lines {
		output.WriteString(w.Spawn(w.Shell(line)).Exits(0).Stdout)
	}
	return output.String()
}
