package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/aloft-run/aloft/internal/admin"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/recentlog"
)

// lockWait outlasts a CLI's probe of the lock, and the exit of a server that was just killed.
const lockWait = 500 * time.Millisecond

// moveIn makes this process the home's only server, binds its local port and says where that is.
func moveIn(ctx context.Context, home config.Home, role Role, ports *ports) (leave func(), err error) {
	if err := home.Create(); err != nil {
		return nil, err
	}
	lock, err := lockHome(ctx, home)
	if err != nil {
		return nil, err
	}
	leave = func() {
		ports.close()
		_ = os.Remove(home.ServerFile())
		_ = lock.Close()
	}
	_ = os.Remove(home.ServerFile()) // a killed server's
	if err = prepare(home, role); err == nil {
		err = ports.openLocal()
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

func lockHome(ctx context.Context, home config.Home) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(home.LockFile())
	_, err := lock.TryLockContext(ctx, 5*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		other := "another server"
		if s, err := home.ReadServer(); err == nil {
			other += fmt.Sprintf(" (pid %d, %s)", s.PID, s.Endpoint)
		}
		return nil, fmt.Errorf("%s is already running on %s; use it, stop it with `aloft api stop`, or set another ALOFT_HOME", other, home)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w; set ALOFT_HOME to a folder of yours on a local disk", home, err)
	}
	return lock, nil
}

// prepare clears the scratch folder, and makes the token that a client needs. An API
// makes none: the next `aloftd setup` in its home would put that in the place of the first admin's.
func prepare(home config.Home, role Role) error {
	if err := empty(home.TempDir()); err != nil || role == API {
		return err
	}
	_, err := admin.ReadToken(home)
	return err
}

func empty(dir string) error {
	if err := filesync.RemoveAll(dir); err != nil {
		return err
	}
	return os.Mkdir(dir, 0o700)
}

// claimScratch returns an empty folder that is this process's alone, since workers may share a home.
func claimScratch(home config.Home) (dir string, leave func(), err error) {
	if err := home.Create(); err != nil {
		return "", nil, err
	}
	for n := 1; ; n++ {
		dir = fmt.Sprintf("%s-%d", home.TempDir(), n)
		lock := flock.New(dir + ".lock")
		if mine, err := lock.TryLock(); err != nil {
			return "", nil, fmt.Errorf("cannot lock %s: %w; set ALOFT_HOME to a folder of yours on a local disk", lock.Path(), err)
		} else if mine {
			return dir, func() { _ = lock.Close() }, empty(dir)
		}
	}
}

func newLogger(levelName string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(cmp.Or(levelName, "info"))
	if err != nil {
		return nil, fmt.Errorf("api_server.log_level in config.yaml is %q; write debug, info, warn or error", levelName)
	}
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	encoder, out := zapcore.NewJSONEncoder(format), zapcore.Lock(zapcore.AddSync(io.MultiWriter(&recentlog.Process, os.Stderr)))
	if level == zapcore.DebugLevel {
		return zap.New(zapcore.NewCore(encoder, out, level)), nil
	}
	// A fault that repeats must not fill the disk. News is not thinned out, or a request might have no line.
	faults := zapcore.NewSamplerWithOptions(zapcore.NewCore(encoder, out, max(level, zapcore.WarnLevel)), time.Minute, 20, 1000)
	news := zapcore.NewCore(encoder, out, zap.LevelEnablerFunc(func(l zapcore.Level) bool { return l >= level && l < zapcore.WarnLevel }))
	return zap.New(zapcore.NewTee(news, faults)), nil
}
