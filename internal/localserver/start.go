package localserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/config"
)

const (
	binaryName = "aloftd"
	// lastWordsSize is how much of a failed server's output is searched for the cause.
	lastWordsSize = 64 << 10
	healthTimeout = 2 * time.Second
)

// Start returns the home's server once it answers, starting one if there is
// none, and reports whether it did. Commands that call it at once share one server.
func Start(ctx context.Context, home config.Home) (server config.Server, started bool, err error) {
	if err := home.Create(); err != nil {
		return server, false, err
	}
	turn, err := os.OpenFile(home.Path("start.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return server, false, unwritable(err)
	}
	defer turn.Close()

	var child *process
	err = poll(ctx, func() (bool, error) {
		// Before Find, so that a child that lost the lock to another server has not failed.
		exited := child != nil && child.exited()
		var err error
		switch server, err = Find(home); {
		case err == nil:
			return answers(ctx, server.Endpoint), nil
		case errors.Is(err, ErrStarting):
			return false, nil
		case !errors.Is(err, ErrNotRunning):
			return false, err
		case exited:
			return false, child.failure(home)
		case child != nil:
			return false, nil
		}
		if mine, err := tryLock(turn, syscall.LOCK_EX); !mine {
			return false, err
		}
		if held, err := locked(home); held || err != nil { // whoever had the turn just finished
			return false, err
		}
		child, err = spawn(home)
		return false, err
	})
	if errors.Is(err, errTooSlow) {
		err = fmt.Errorf("the local server does not answer after %v; see %s", patience, home.LogFile())
	}
	return server, child != nil && child.cmd.Process.Pid == server.PID, err
}

// Exec turns this process into the server. It returns only if that fails.
func Exec() error {
	path, err := binary()
	if err != nil {
		return err
	}
	return fmt.Errorf("cannot run %s: %w", path, syscall.Exec(path, []string{path}, os.Environ()))
}

// binary finds aloftd beside this program, or else on the PATH.
func binary() (string, error) {
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), binaryName)); err == nil {
				return path, nil
			}
		}
	}
	path, err := exec.LookPath(binaryName)
	if err != nil {
		return "", errors.New("cannot start a local server: aloftd is neither beside aloft nor on the PATH; " +
			"install it (`make`, or `go install ./cmd/...`), or set ALOFT_ENDPOINT to a running server")
	}
	return path, nil
}

// process is a server that we started.
type process struct {
	cmd      *exec.Cmd
	logStart int64 // where its output begins in the log
	done     chan struct{}
}

func spawn(home config.Home) (*process, error) {
	path, err := binary()
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(home.LogFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, unwritable(err)
	}
	defer log.Close()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, unwritable(err)
	}
	cmd := exec.Command(path)
	cmd.Dir = string(home)
	cmd.Env = append(cmd.Environ(), "ALOFT_HOME="+string(home)) // the user's may be relative
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the local server: %w; install aloftd again", err)
	}
	p := &process{cmd: cmd, logStart: logStart, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // cmd.ProcessState has the outcome
		close(p.done)
	}()
	return p, nil
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// failure explains an early exit, in the server's own last words if it had any.
func (p *process) failure(home config.Home) error {
	output := p.output(home)
	if output == "" {
		return fmt.Errorf("the local server ended (%v) and wrote nothing to %s; check that its disk has room, "+
			"or see why with `aloft api start --foreground`", p.cmd.ProcessState, home.LogFile())
	}
	if at := strings.LastIndex("\n"+output, "\n"+binaryName+": "); at >= 0 {
		return errors.New(output[at:])
	}
	lastLine := output[strings.LastIndexByte(output, '\n')+1:]
	return fmt.Errorf("the local server ended (%v) after %q; see %s", p.cmd.ProcessState, lastLine, home.LogFile())
}

// output is the end of what the process wrote, or as much of that as can be read.
func (p *process) output(home config.Home) string {
	log, err := os.Open(home.LogFile())
	if err != nil {
		return ""
	}
	defer log.Close()
	end, _ := log.Seek(0, io.SeekEnd)
	data, _ := io.ReadAll(io.NewSectionReader(log, max(p.logStart, end-lastWordsSize), lastWordsSize))
	return strings.TrimSpace(string(data))
}

// answers reports whether the server is ready for requests. It sends no token.
func answers(ctx context.Context, endpoint string) bool {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+"/api/health", nil)
	if err != nil {
		return false
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func unwritable(err error) error {
	return fmt.Errorf("cannot start the local server: %w; make room there, or set ALOFT_HOME to a folder that you can write", err)
}
