package proc

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// A resident shim serves one command after another. Over a socket of its own:
//
//	agent → shim   a byte, with the files that another shim is started with
//	shim → agent   a byte, once the command's tree is gone and those files are closed
//
// It exits when that socket closes.

const (
	residentVar = "ALOFT_RESIDENT_SHIM"
	// residentIdle is how long one waits for the next command.
	residentIdle = 10 * time.Second
	// leastFiles are the control socket and the streams. A file to keep may follow.
	leastFiles = keptFD - controlFD
)

// resident is the agent's side of such a shim.
type resident struct {
	cmd    *exec.Cmd
	door   *net.UnixConn
	expiry *time.Timer // while it is idle
}

// useResident is like [Launcher.startShim], but takes an idle shim if there is one.
func (l *Launcher) useResident(files []*os.File) (awaitGone func(), err error) {
	var fds []int
	for _, f := range files {
		if f != nil {
			fds = append(fds, int(f.Fd()))
		}
	}
	defer runtime.KeepAlive(files)
	for {
		r := l.takeIdle()
		fresh := r == nil
		if fresh {
			if r, err = l.startResident(); err != nil {
				return func() {}, err
			}
		}
		if _, _, err = r.door.WriteMsgUnix([]byte{0}, syscall.UnixRights(fds...), nil); err == nil {
			return func() { l.awaitIdle(r) }, nil
		}
		if r.dismiss(); fresh { // otherwise someone had killed it meanwhile
			return func() {}, err
		}
	}
}

func (l *Launcher) startResident() (*resident, error) {
	door, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	r := &resident{cmd: l.shim([]*os.File{theirs}), door: door}
	r.cmd.Env = append(os.Environ(), residentVar+"=1", "GOMAXPROCS=1")
	if err := r.cmd.Start(); err != nil {
		return nil, errors.Join(err, door.Close())
	}
	return r, nil
}

func (l *Launcher) takeIdle() *resident {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.idle) > 0 {
		r := l.idle[len(l.idle)-1]
		if l.idle = l.idle[:len(l.idle)-1]; r.expiry.Stop() {
			return r
		}
	}
	return nil
}

func (l *Launcher) awaitIdle(r *resident) {
	if _, err := r.door.Read(make([]byte, 1)); err != nil {
		r.dismiss()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle = append(l.idle, r)
	r.expiry = time.AfterFunc(l.patience, func() {
		r.dismiss()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.idle = slices.DeleteFunc(l.idle, func(other *resident) bool { return other == r })
	})
}

func (r *resident) dismiss() {
	r.door.Close()
	_ = r.cmd.Wait()
}

// reside is the shim's side. Each command gets a copy of the empty tree.
func reside(agent *os.File, empty tree) error {
	conn, err := net.FileConn(agent)
	if agent.Close(); err != nil {
		return err
	}
	door, ok := conn.(*net.UnixConn)
	if !ok {
		return errors.New("only an agent starts a shim")
	}
	for {
		fds, err := receiveFiles(door)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return nil
		} else if err != nil {
			return fmt.Errorf("take a command's files from the agent: %w", err)
		}
		for len(empty.swept) > 0 { // that was no signal to this tree
			<-empty.swept
		}
		control := os.NewFile(uintptr(fds[0]), "agent")
		if err := serve(control, []uintptr{uintptr(fds[1]), uintptr(fds[2]), uintptr(fds[3])}, empty); err != nil {
			return err
		}
		for _, kept := range fds[leastFiles:] {
			_ = syscall.Close(kept)
		}
		control.Close()
		_, _ = door.Write([]byte{0}) // if the agent has died, the next read says so
	}
}

func receiveFiles(door *net.UnixConn) ([]int, error) {
	const fdBytes = 4
	rights := make([]byte, syscall.CmsgSpace(fdBytes*(leastFiles+1)))
	n, size, _, _, err := door.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	} else if n == 0 {
		return nil, io.EOF
	}
	messages, err := syscall.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(err, errors.New("they are missing"))
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err == nil && len(fds) < leastFiles {
		err = errors.New("some are missing")
	}
	return fds, err
}
