package relayd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/relay/protocol"
)

const (
	// maxOutput bounds each of a command's standard output and error.
	maxOutput = 64 << 20
	// termGrace is how long a stream's command has between SIGTERM and SIGKILL.
	termGrace = 5 * time.Second
	// daemonGrace is how long output is awaited from what a command left running.
	daemonGrace = 2 * time.Second
)

// prepare makes a command ready to start, in a session of its own.
func (s *server) prepare(c protocol.Command) (*exec.Cmd, error) {
	hasNUL := func(word string) bool { return strings.ContainsRune(word, 0) }
	switch {
	case len(c.Argv) == 0 || c.Argv[0] == "":
		return nil, domain.Errorf(domain.ErrInvalid, "the command has no program")
	case slices.ContainsFunc(slices.Concat(c.Argv, c.Env), hasNUL):
		return nil, domain.Errorf(domain.ErrInvalid, "an argument or variable for %q has a NUL character; remove it", c.Argv[0])
	case slices.ContainsFunc(c.Env, func(v string) bool { return strings.Index(v, "=") < 1 }):
		return nil, domain.Errorf(domain.ErrInvalid, "a variable for %q is not of the form NAME=value", c.Argv[0])
	}
	dir, err := s.path(cmp.Or(c.Dir, "~"))
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		if c.Dir != "" {
			return nil, domain.Errorf(domain.ErrInvalid, "cannot run %s in %s on %s: there is no such folder", c.Argv[0], dir, s.info.Hostname)
		}
		dir = "/" // as sshd does for an account without a home
	}
	login := s.environment()
	env := slices.Concat(login.variables, []string{"PWD=" + dir}, c.Env)
	program := lookUp(c.Argv[0], dir, env)
	if program == "" {
		message := fmt.Sprintf("%s: no such program for %s on %s", c.Argv[0], s.info.User, s.info.Hostname)
		if login.trouble != "" {
			return nil, domain.Errorf(domain.ErrNotFound, "%s, where the login profile could not be read: %s; mend the profile", message, login.trouble)
		}
		return nil, domain.Errorf(domain.ErrNotFound, "%s; if it is installed, put it on the PATH in your login profile there", message)
	}
	return &exec.Cmd{
		Path: program, Args: c.Argv, Env: env, Dir: dir,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, WaitDelay: daemonGrace,
	}, nil
}

// lookUp finds a program by the PATH in env, where exec.LookPath would use our own. It returns "" if there is none.
func lookUp(name, dir string, env []string) string {
	if strings.Contains(name, "/") {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
		return name
	}
	search := "/usr/bin:/bin"
	for _, v := range env {
		if value, ok := strings.CutPrefix(v, "PATH="); ok {
			search = value
		}
	}
	for _, folder := range filepath.SplitList(search) {
		if !filepath.IsAbs(folder) {
			continue // a task's own files must not stand in for the site's programs
		}
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path
		}
	}
	return ""
}

// child is a running command.
type child struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// start runs cmd until it exits or ctx ends. Its process group then gets SIGTERM and, after grace, SIGKILL.
func (s *server) start(ctx context.Context, cmd *exec.Cmd, grace time.Duration) (*child, error) {
	s.children.RLock()
	if err := s.launch(ctx, cmd); err != nil {
		s.children.RUnlock()
		return nil, err
	}
	c := &child{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // read from ProcessState
		close(c.exited)
	}()
	go func() {
		defer s.children.RUnlock()
		select {
		case <-c.exited:
			return
		case <-ctx.Done():
		}
		group := -cmd.Process.Pid
		_ = syscall.Kill(group, syscall.SIGTERM)
		select {
		case <-c.exited:
		case <-time.After(grace):
		}
		_ = syscall.Kill(group, syscall.SIGKILL)
	}()
	return c, nil
}

func (s *server) launch(ctx context.Context, cmd *exec.Cmd) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := cmd.Start()
	for _, lasting := range []error{fs.ErrPermission, fs.ErrNotExist, syscall.ENOEXEC, syscall.E2BIG} {
		if errors.Is(err, lasting) {
			return domain.Errorf(domain.ErrInvalid, "cannot run %s on %s: %v", cmd.Args[0], s.info.Hostname, err)
		}
	}
	return err
}

func (c *child) wait() (exitCode int) {
	<-c.exited
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return c.cmd.ProcessState.ExitCode()
}

func (s *server) run(ctx context.Context, c protocol.Command) (protocol.Result, error) {
	cmd, err := s.prepare(c)
	if err != nil {
		return protocol.Result{}, err
	}
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	overflow := func() {
		kill(domain.Errorf(domain.ErrTooLarge, "%s printed over %d MB on %s, and was ended", c.Argv[0], maxOutput>>20, s.info.Hostname))
	}
	stdout, stderr := &boundedBuffer{overflow: overflow}, &boundedBuffer{overflow: overflow}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Stdin), stdout, stderr
	running, err := s.start(ctx, cmd, 0)
	if err != nil {
		return protocol.Result{}, err
	}
	code := running.wait()
	return protocol.Result{Stdout: stdout.data, Stderr: stderr.data, ExitCode: code}, context.Cause(ctx)
}

type boundedBuffer struct {
	data     []byte
	overflow func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxOutput {
		b.overflow()
		return 0, io.ErrShortWrite
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

func (s *server) startStream(ctx context.Context, p protocol.Pipe) (farEnd, error) {
	cmd, err := s.prepare(p.Command)
	if err != nil {
		return farEnd{}, err
	}
	// Not cmd.StdoutPipe, which the command's exit would close with output unread.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return farEnd{}, err
	}
	defer theirs.Close()
	var stderr protocol.Tail
	cmd.Stdout, cmd.Stderr = theirs, &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return farEnd{}, errors.Join(err, stdout.Close())
	}
	running, err := s.start(ctx, cmd, termGrace)
	if err != nil {
		stdin.Close()
		stdout.Close()
		return farEnd{}, err
	}
	// The pipes stay open while it handles SIGTERM: SIGPIPE would cut that short.
	context.AfterFunc(ctx, func() {
		<-running.exited
		stdout.Close()
	})
	return farEnd{out: stdout, in: stdin, closeWrite: stdin.Close, outcome: func() error {
		if code := running.wait(); code != 0 {
			return fmt.Errorf("%s exited with %d on %s%s", filepath.Base(cmd.Path), code, s.info.Hostname, stderr.Suffix())
		}
		return nil
	}}, nil
}
