package ranks

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/shell"
)

// A shell's only argument is one of these. It reads a preamble from descriptor 3
// and runs it, and the preamble's last act is to put the user's script in the
// same variable. So neither script nor secrets are in a file or in `ps`, no size
// limit applies, and the shell's messages have the script's own line numbers.
const (
	evalTwice   = ` || exit; exec 3<&-; eval "$aloft_script"; eval "unset aloft_script; $aloft_script"`
	bashCommand = `aloft_script=$(</dev/fd/3)` + evalTwice
	shCommand   = `aloft_script=$(cat <&3)` + evalTwice
)

// exitSignal plus a signal's number is how a shell reports death by that signal.
const exitSignal = 128

// command returns what runs spec's script in h. Warnings go to log.
func command(h home.Home, spec agentapi.RankSpec, log io.Writer) (proc.Command, error) {
	c := proc.Command{Dir: h.Workdir(), Env: h.Environ(h.Workdir()), Linger: spec.ID.Stage == agentapi.StageSetup}
	// "command" keeps a POSIX shell alive when the file has syntax that only bash knows.
	source := "command ."
	if c.Path = findProgram("bash"); c.Path != "" {
		// Without --norc, a bash that sees sshd's variables reads .bashrc a second time.
		c.Args, source = []string{"bash", "--norc", "-c", bashCommand}, "."
	} else if c.Path = findProgram("sh"); c.Path != "" {
		c.Args = []string{"sh", "-c", shCommand}
		fmt.Fprintln(log, "aloft: warning: this node has no bash on its PATH, so the script runs under sh")
	} else {
		return c, errors.New("the node has neither bash nor sh on its PATH; use an image that has a shell")
	}

	var preamble strings.Builder
	fmt.Fprintf(&preamble, "if [ -r ~/.bashrc ]; then %s ~/.bashrc; fi\n", source)
	// After .bashrc, which must neither override the task's variables nor move it elsewhere.
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		fmt.Fprintf(&preamble, "export %s\n", shell.Quote(name+"="+spec.Env[name]))
	}
	// A shell runs a trap only once its foreground command has exited. So that command has its
	// time after a warning, and no later one takes its work for finished. The script's own trap replaces this.
	for _, sig := range slices.Compact([]agentapi.Signal{agentapi.SignalTerm, spec.Signal}) {
		// SIGCONT also comes when a suspended job resumes.
		if sig.Number() != 0 && sig.Number() != syscall.SIGCONT && spec.ID.Stage.OfTask() {
			fmt.Fprintf(&preamble, "trap 'exit %d' %s\n", exitSignal+int(sig.Number()), sig)
		}
	}
	fmt.Fprintf(&preamble, "cd %s || exit\naloft_script=%s\n", shell.Quote(c.Dir), shell.Quote(spec.Script))
	c.Input = preamble.String()
	return c, nil
}

// findProgram returns the program's path, or "". With no PATH at all it looks in /bin.
func findProgram(name string) string {
	if os.Getenv("PATH") == "" {
		name = "/bin/" + name
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	return path
}
