// Package home keeps a cluster's home: the tasks' $HOME, which holds the
// cluster's own files and links to everything in the user's login home. It needs
// no running agent, and several processes may work on one home at once.
package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/aloft-run/aloft/internal/shell"
)

const (
	workdirName = "sky_workdir"
	stateName   = ".aloft"
	lockRetry   = 5 * time.Millisecond
)

// ownNames belong to the cluster, and are never linked.
var ownNames = []string{workdirName, "sky_logs", stateName}

// startupFiles are those that installers append to, with their shell's command for reading another.
var startupFiles = map[string]string{
	".bashrc": ".", ".bash_profile": ".", ".bash_login": ".", ".profile": ".", ".kshrc": ".",
	".zshrc": ".", ".zshenv": ".", ".zprofile": ".", ".zlogin": ".",
	".cshrc": "source", ".tcshrc": "source", ".login": "source",
}

// Home is a cluster's home on one node. Both paths are absolute and clean.
type Home struct {
	Dir   string
	Login string // the user's own home; if empty or the same as Dir, nothing is linked
}

// Workdir is where scripts start.
func (h Home) Workdir() string { return filepath.Join(h.Dir, workdirName) }

// Environ is this process's environment, moved to the cluster's home, for a program that starts in dir.
func (h Home) Environ(dir string) []string {
	// Cmd.Environ drops the earlier of two settings, and sets PWD for Dir.
	cmd := exec.Cmd{Dir: dir}
	cmd.Env = append(cmd.Environ(), "HOME="+h.Dir, "ALOFT_LOGIN_HOME="+cmp.Or(h.Login, h.Dir))
	return cmd.Environ()
}

// Refresh creates the home and its workdir, links what is new in the login home,
// and drops the links to what has left it.
func (h Home) Refresh(ctx context.Context) error {
	if err := os.MkdirAll(h.Dir, 0o700); err != nil {
		return err
	}
	if err := os.MkdirAll(h.Workdir(), 0o755); err != nil || !h.linked() {
		return err
	}
	return h.locked(ctx, "links", h.relink)
}

// linked reports whether there is a login home apart from the cluster's.
func (h Home) linked() bool {
	login, err := os.Stat(h.Login)
	if err != nil {
		return false
	}
	dir, err := os.Stat(h.Dir)
	return err == nil && !os.SameFile(login, dir)
}

func (h Home) relink() error {
	theirs, err := os.ReadDir(h.Login)
	if err != nil {
		return err
	}
	ours, err := os.ReadDir(h.Dir)
	if err != nil {
		return err
	}
	unmatched := make(map[string]bool, len(ours))
	for _, e := range ours {
		unmatched[e.Name()] = true
	}
	var errs []error
	for _, e := range theirs {
		switch name := e.Name(); {
		case unmatched[name] || slices.Contains(ownNames, name):
			delete(unmatched, name)
		case startupFiles[name] != "":
			errs = append(errs, h.writeStartupFile(name))
		default:
			errs = append(errs, h.link(name))
		}
	}
	for name := range unmatched {
		if h.isLink(name) {
			errs = append(errs, os.Remove(filepath.Join(h.Dir, name)))
		}
	}
	return errors.Join(errs...)
}

// link makes rel in the home a link to rel in the login home, unless it exists.
func (h Home) link(rel string) error {
	err := os.Symlink(filepath.Join(h.Login, rel), filepath.Join(h.Dir, rel))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// isLink reports whether rel is a link that [Home.link] made, rather than one of a task's own.
func (h Home) isLink(rel string) bool {
	target, err := os.Readlink(filepath.Join(h.Dir, rel))
	return err == nil && target == filepath.Join(h.Login, rel)
}

// writeStartupFile makes a real file that reads the user's, so that appending to it leaves theirs alone.
func (h Home) writeStartupFile(name string) error {
	path := filepath.Join(h.Dir, name)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "# This cluster's own %s. It starts with yours.\ntest -r %s && %s %[2]s\n",
		name, shell.Quote(filepath.Join(h.Login, name)), startupFiles[name])
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(path) // so that the next refresh tries again
	}
	return err
}

// locked runs f while it holds the named lock of this home.
func (h Home) locked(ctx context.Context, name string, f func() error) error {
	dir := filepath.Join(h.Dir, stateName, "locks")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Opened for writing, without which NFS grants no exclusive lock.
	lock := flock.New(filepath.Join(dir, name), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	defer lock.Close()
	_, err := lock.TryLockContext(ctx, lockRetry)
	// Lustre and NFS may be mounted without locks. Going on is better than refusing such a site.
	if err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.ENOLCK) {
		return err
	}
	return f()
}
