package filesync

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tempPrefix starts the name of a file that is still being written.
	tempPrefix = ".aloft-part-"
	// abandonedAfter is how long such a file lies untouched before it is taken
	// for what a killed agent left.
	abandonedAfter = time.Hour
	// asideInfix is in the new name of a folder that had to give way.
	asideInfix = ".replaced-"
	// raceAttempts bounds the retries of a step that another agent's can undo.
	raceAttempts = 64
)

// folder is an open folder at or beneath a target. Every operation takes a
// single name and is relative to it, so none can be led astray by a link.
//
// There is no lock, since the agents that share a folder may be on different
// hosts. Each step is atomic instead, and is tried again if it loses a race.
type folder struct {
	root *os.Root
	file *os.File // for the calls that os.Root lacks
	// ours is set beneath Dest, where the tree decides modes: such a folder
	// may be made writable for a while.
	ours  bool
	swept bool
}

func openTop(path string) (*folder, error) {
	// The slash makes the kernel refuse what is not a folder, a FIFO above all.
	root, err := os.OpenRoot(strings.TrimSuffix(path, "/") + "/")
	if err != nil {
		return nil, err
	}
	return newFolder(root, false)
}

func newFolder(root *os.Root, ours bool) (*folder, error) {
	file, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &folder{root: root, file: file, ours: ours}, nil
}

func (f *folder) close() {
	_ = f.file.Close()
	_ = f.root.Close()
}

func (f *folder) fd() int { return int(f.file.Fd()) }

// open opens the folder name, but not a link to one.
func (f *folder) open(name string) (*folder, error) {
	st, err := statusIn(f.file, name)
	if err != nil {
		return nil, err
	}
	if st.kind != Dir {
		return nil, syscall.ENOTDIR
	}
	root, err := f.root.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	return newFolder(root, true)
}

// change runs an operation that adds or removes a name, making the folder
// writable if it must. Another agent may make it read-only again at any time.
func (f *folder) change(op func() error) error {
	err := uninterrupted(op)
	for i := 0; i < raceAttempts && f.ours && errors.Is(err, syscall.EACCES); i++ {
		info, statErr := f.file.Stat()
		if statErr != nil || f.file.Chmod(info.Mode()|0o700) != nil {
			break
		}
		err = uninterrupted(op)
	}
	return err
}

// makeFolder opens the folder name, which it makes in place of anything else.
func (f *folder) makeFolder(name string) (sub *folder, err error) {
	made := false
	for range raceAttempts {
		if sub, err = f.open(name); err == nil {
			sub.swept = made
			return sub, nil
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = f.change(func() error { return f.root.Mkdir(name, 0o700) })
			made = err == nil
		case errors.Is(err, syscall.ENOTDIR):
			// Unlike Remove, this spares a folder that another agent just made.
			err = f.change(func() error { return unix.Unlinkat(f.fd(), name, 0) })
		case errors.Is(err, syscall.EACCES):
			err = f.root.Chmod(name, 0o700)
		default:
			return nil, err
		}
	}
	if err == nil {
		err = syscall.EACCES // The file system ignores Chmod.
	}
	return nil, err
}

// putFile writes content to name with e's attributes, and returns its inode.
func (f *folder) putFile(name string, e *Entry, content io.Reader, buf []byte) (int64, error) {
	temp := f.tempName()
	var file *os.File
	err := f.change(func() (err error) {
		file, err = f.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return 0, err
	}
	var st status
	if _, err = copyWith(file, content, buf); err == nil {
		err = ifSupported(file.Chmod(e.Mode))
	}
	if err == nil {
		st, err = statusOfOpen(file)
	}
	// NFS reports a full disk, and may move the time, as late as at Close.
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return st.inode, f.publish(temp, name, e, err)
}

func (f *folder) putLink(name string, e *Entry) error {
	if target, err := f.root.Readlink(name); err == nil && target == e.Link {
		st, err := statusIn(f.file, name)
		if err == nil {
			_, err = f.setAttributes(name, st, e)
		}
		return err
	}
	temp := f.tempName()
	return f.publish(temp, name, e, f.change(func() error { return f.root.Symlink(e.Link, temp) }))
}

// publish gives temp e's time and renames it to name, unless making it failed
// with err. Either way temp is gone afterwards.
func (f *folder) publish(temp, name string, e *Entry, err error) error {
	if err == nil {
		err = f.setTime(temp, e.ModTime)
	}
	if err == nil {
		err = f.rename(temp, name)
	}
	if errors.Is(err, syscall.EISDIR) {
		if err = f.clearFolder(name); err == nil {
			err = f.rename(temp, name)
		}
	}
	if err != nil {
		_ = f.change(func() error { return f.root.Remove(temp) })
	}
	return err
}

func (f *folder) rename(from, to string) error {
	return f.change(func() error { return unix.Renameat(f.fd(), from, f.fd(), to) })
}

// clearFolder frees a name that a folder holds. What is in the folder is not in
// the tree, and may be a task's results, so it is moved aside and not deleted.
func (f *folder) clearFolder(name string) error {
	const keep = 200 // of the name's bytes, which leaves room for the rest
	aside := strings.ToValidUTF8(name[:min(len(name), keep)], "") + asideInfix + rand.Text()[:8]
	// Only a folder can be renamed over a folder, so this cannot take away a
	// file that another agent has just put there.
	if err := f.change(func() error { return f.root.Mkdir(aside, 0o700) }); err != nil {
		return err
	}
	err := f.rename(name, aside)
	// It stays if there is something in it.
	_ = f.change(func() error { return unix.Unlinkat(f.fd(), aside, unix.AT_REMOVEDIR) })
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EISDIR) {
		return nil
	}
	return err
}

// tempName picks a name for a new file. Its first call clears abandoned ones.
func (f *folder) tempName() string {
	if !f.swept {
		f.swept = true
		names, _ := f.file.Readdirnames(-1) // They are only litter.
		for _, name := range names {
			if !strings.HasPrefix(name, tempPrefix) {
				continue
			}
			if st, err := statusIn(f.file, name); err == nil && time.Since(time.Unix(0, st.ctime)) > abandonedAfter {
				_ = unix.Unlinkat(f.fd(), name, 0)
			}
		}
	}
	return tempPrefix + rand.Text()
}

// setAttributes brings name from st to e's mode and time, and reports whether
// they differed.
func (f *folder) setAttributes(name string, st status, e *Entry) (touched bool, err error) {
	mode := e.Mode
	if e.Kind == Dir {
		mode |= 0o500 // The next sync must be able to look inside.
	}
	if e.Kind != Symlink && st.mode != mode {
		info, err := f.root.Lstat(name)
		if err != nil {
			return false, err
		}
		if info.IsDir() {
			mode |= info.Mode() & fs.ModeSetgid // Project folders pass their group on by it.
		}
		if err := ifSupported(f.root.Chmod(name, mode)); err != nil {
			return false, err
		}
		touched = true
	}
	if !sameTime(st.mtime, e.ModTime) {
		return true, f.setTime(name, e.ModTime)
	}
	return touched, nil
}

func (f *folder) setTime(name string, mtime int64) error {
	times := []unix.Timespec{unix.NsecToTimespec(time.Now().UnixNano()), unix.NsecToTimespec(mtime)}
	return ifSupported(uninterrupted(func() error { return unix.UtimesNanoAt(f.fd(), name, times, unix.AT_SYMLINK_NOFOLLOW) }))
}

// sameTime allows for file systems, such as Lustre, that keep whole seconds.
func sameTime(onDisk, wanted int64) bool {
	return onDisk == wanted || onDisk == wanted-wanted%int64(time.Second)
}

// ifSupported drops the refusal to set a mode or a time, which comes from file
// systems that keep none and from shared folders that someone else owns.
func ifSupported(err error) error {
	if errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
