package link

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/relay/protocol"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

// exitGrace is how long a program has after SIGTERM.
const exitGrace = 2 * time.Second

// commandConn is the standard input and output of a program in a session of its own.
type commandConn struct {
	in, out *os.File
	cmd     *exec.Cmd
	stderr  protocol.Tail
	exited  chan struct{}
}

func startCommand(cmd *exec.Cmd) (*commandConn, error) {
	theirIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	out, theirOut, err := os.Pipe()
	if err != nil {
		in.Close()
		return nil, err
	}
	defer theirOut.Close()
	c := &commandConn{in: in, out: out, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirIn, theirOut, &c.stderr, exitGrace
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	go func() {
		_ = cmd.Wait() // read from ProcessState
		close(c.exited)
	}()
	return c, nil
}

func startProxyCommand(command string) (net.Conn, error) {
	cmd := exec.Command("/bin/sh", "-c", command)
	// With no controlling terminal, it cannot put questions to whoever started the server.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	c, err := startCommand(cmd)
	if err != nil {
		return nil, fmt.Errorf("start the ProxyCommand: %w", err)
	}
	return c, nil
}

// explain says why no login came about through a ProxyCommand.
func (c *commandConn) explain(h sshconfig.Host, err error) error {
	const cannotRun, notFound = 126, 127
	c.Close()
	<-c.exited
	if code := c.cmd.ProcessState.ExitCode(); code == cannotRun || code == notFound {
		return domain.Errorf(domain.ErrInvalid, "the ProxyCommand of %s cannot be run%s; correct it, or install the program where the Aloft server runs",
			h.Alias, printable(c.stderr.Suffix()))
	}
	return fmt.Errorf("log in to %s through its ProxyCommand: %s", describe(h), printable(err.Error()+c.stderr.Suffix()))
}

func (c *commandConn) Read(p []byte) (int, error)  { return c.out.Read(p) }
func (c *commandConn) Write(p []byte) (int, error) { return c.in.Write(p) }

// Close ends the program and its process group.
func (c *commandConn) Close() error {
	if isClosed(c.exited) {
		return errors.Join(c.in.Close(), c.out.Close())
	}
	// The signal comes first: ssh would take the end of its input for an empty answer.
	group := -c.cmd.Process.Pid
	_ = syscall.Kill(group, syscall.SIGTERM)
	go func() {
		select {
		case <-c.exited:
		case <-time.After(exitGrace):
			_ = syscall.Kill(group, syscall.SIGKILL)
		}
	}()
	return errors.Join(c.in.Close(), c.out.Close())
}

func (c *commandConn) LocalAddr() net.Addr                { return &net.UnixAddr{Net: "pipe"} }
func (c *commandConn) RemoteAddr() net.Addr               { return &net.UnixAddr{Net: "pipe", Name: c.cmd.Path} }
func (c *commandConn) SetReadDeadline(t time.Time) error  { return c.out.SetReadDeadline(t) }
func (c *commandConn) SetWriteDeadline(t time.Time) error { return c.in.SetWriteDeadline(t) }

func (c *commandConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
