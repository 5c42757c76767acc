// Package localserver finds, starts and stops the aloftd that runs on a home folder.
package localserver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/waits"
)

// The ways in which a home can be without a server to talk to.
var (
	ErrNotRunning = errors.New("the local server is not running")
	ErrStarting   = errors.New("the local server is starting")
)

const (
	pollInterval = 5 * time.Millisecond
	// patience is how long a server may take to start or to stop.
	patience = 2 * time.Minute
)

// Find returns the server that holds the home's lock, or [ErrNotRunning] or
// [ErrStarting]. It never returns the address that a dead server left behind,
// where anyone may be listening by now.
func Find(home config.Home) (config.Server, error) {
	if held, err := locked(home); err != nil {
		return config.Server{}, err
	} else if !held {
		return config.Server{}, ErrNotRunning
	}
	// Until the lock's holder has bound its port, the file is missing or its predecessor's.
	server, err := home.ReadServer()
	if err != nil || server.PID <= 0 || !alive(server.PID) {
		return config.Server{}, ErrStarting
	}
	return server, nil
}

// Token reads the local server's bearer token.
func Token(home config.Home) (string, error) {
	data, err := os.ReadFile(home.TokenFile())
	if err != nil {
		return "", fmt.Errorf("cannot read the local server's token: %w; the server makes one when it starts "+
			"(`aloft api stop`, `aloft api start`), but for `aloftd api` use `aloft api login`", err)
	}
	return strings.TrimSpace(string(data)), nil
}

// Stop asks the home's server to end and waits until it has. It returns
// [ErrNotRunning] if there was none.
func Stop(ctx context.Context, home config.Home) (config.Server, error) {
	var server config.Server
	err := poll(ctx, func() (done bool, err error) {
		if server, err = Find(home); errors.Is(err, ErrStarting) {
			return false, nil
		}
		return true, err
	})
	if errors.Is(err, errTooSlow) {
		return server, fmt.Errorf("a process holds %s but has not said who it is; see %s", home.LockFile(), home.LogFile())
	} else if err != nil {
		return server, err
	}
	if err := syscall.Kill(server.PID, syscall.SIGTERM); err != nil && !errors.Is(err, syscall.ESRCH) {
		return server, fmt.Errorf("cannot stop the server (pid %d): %w; stop it as the user who started it", server.PID, err)
	}
	err = poll(ctx, func() (bool, error) {
		held, err := locked(home)
		// Another command may start a new server before we see the lock free.
		successor, _ := home.ReadServer()
		return !held || successor.PID != 0 && successor.PID != server.PID, err
	})
	if errors.Is(err, errTooSlow) {
		return server, fmt.Errorf("the server has not stopped after %v; `kill -9 %d` is safe and loses nothing", patience, server.PID)
	}
	return server, err
}

// locked reports whether a server holds the home's lock. The probe takes it
// shared, so that two probes do not take each other for a server.
func locked(home config.Home) (bool, error) {
	file, err := os.Open(home.LockFile())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("cannot look for the local server: %w; set ALOFT_HOME to a folder of your own", err)
	}
	defer file.Close()
	got, err := tryLock(file, syscall.LOCK_SH)
	return !got, err
}

// tryLock takes a lock that lasts until file is closed, unless someone is in the way.
func tryLock(file *os.File, how int) (bool, error) {
	err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("cannot lock %s: %w; set ALOFT_HOME to a folder on a local disk", file.Name(), err)
	}
	return true, nil
}

func alive(pid int) bool {
	if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		return false
	}
	// A container without an init keeps its dead as zombies, which still take signals.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	afterName := string(stat)[strings.LastIndexByte(string(stat), ')')+1:]
	return err != nil || !strings.HasPrefix(afterName, " Z")
}

var errTooSlow = errors.New("timed out")

// poll calls check until it is done or fails, or else returns errTooSlow after [patience].
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if done, err := check(); done || err != nil {
			return err
		}
		if !waits.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
	return errTooSlow
}
