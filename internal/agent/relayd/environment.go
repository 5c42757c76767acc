package relayd

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// EnvironmentArg is the argument with which the login shell starts this program.
const EnvironmentArg = "environment"

const (
	environmentTimeout = 20 * time.Second
	maxProfileOutput   = 16 << 20

	// The variables stand between these, each ended by a NUL.
	environmentStart, environmentEnd = "aloft-environment-start", "aloft-environment-end"

	// agentVariable spares us quoting a path for every kind of shell.
	agentVariable = "ALOFT_RELAY_AGENT"
)

type environment struct {
	variables []string
	// trouble says why these are only the SSH session's variables. Empty means that they are a login shell's.
	trouble string
}

// PrintEnvironment writes this process's variables for the relay that asked.
func PrintEnvironment() error {
	_, err := os.Stdout.WriteString(strings.Join(slices.Concat([]string{"", environmentStart}, os.Environ(), []string{environmentEnd, ""}), "\x00"))
	return err
}

// captureEnvironment asks a login shell, since sshd runs a command without the
// profiles that put a site's programs on the PATH.
func (s *server) captureEnvironment(ctx context.Context) environment {
	shell := cmp.Or(os.Getenv("SHELL"), "/bin/sh")
	variables, err := s.askLoginShell(ctx, shell)
	if err != nil {
		return environment{variables: os.Environ(), trouble: fmt.Sprintf("`%s -l` %v", shell, err)}
	}
	return environment{variables: slices.DeleteFunc(variables, func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == agentVariable || name == "_" || name == "OLDPWD"
	})}
}

func (s *server) askLoginShell(ctx context.Context, shell string) ([]string, error) {
	const command = `exec "$` + agentVariable + `" ` + EnvironmentArg
	ctx, cancel := context.WithTimeout(ctx, environmentTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, shell, "-l", "-c", command)
	if strings.HasSuffix(filepath.Base(shell), "csh") {
		cmd.Args = cmd.Args[:2] // it takes -l only alone
	}
	// For csh, and for a profile that replaces its shell with another.
	cmd.Stdin = strings.NewReader("\n\n\n\n" + command + "\n")
	cmd.Env = append(os.Environ(), agentVariable+"="+s.info.Agent)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout = theirs

	s.children.RLock()
	defer s.children.RUnlock()
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("could not start: %w", err)
	}
	// The end mark is awaited and not the end of the pipe, which a profile's daemon may hold.
	context.AfterFunc(ctx, func() { out.Close() })
	variables, whole := readEnvironment(out)
	_ = cmd.Wait() // the mark says all that matters
	switch {
	case whole:
		return variables, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("took over %s", environmentTimeout)
	default:
		return nil, fmt.Errorf("ended early (%s)", cmd.ProcessState)
	}
}

func readEnvironment(r io.Reader) (variables []string, whole bool) {
	fields := bufio.NewReader(io.LimitReader(r, maxProfileOutput))
	for started := false; ; {
		field, err := fields.ReadString(0)
		switch field = strings.TrimSuffix(field, "\x00"); {
		case err != nil:
			return nil, false
		case !started:
			started = field == environmentStart
		case field == environmentEnd:
			return variables, true
		default:
			variables = append(variables, field)
		}
	}
}
