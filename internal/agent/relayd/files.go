package relayd

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/relay/protocol"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// maxRead bounds the files of one call together.
	maxRead = 64 << 20

	// A wait looks less often as it gets longer, to spare a shared file system.
	firstLook, lastLook = 10 * time.Millisecond, time.Second
)

// path makes a client's path absolute and clean.
func (s *server) path(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = s.info.Home + path[1:]
	}
	if !filepath.IsAbs(path) || strings.ContainsRune(path, 0) {
		return "", domain.Errorf(domain.ErrInvalid, "%q is not a path on %s; start it with / or ~/", path, s.info.Hostname)
	}
	return filepath.Clean(path), nil
}

// explain turns the failures that a retry would only repeat into errors for the user.
func (s *server) explain(verb, path string, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return domain.Errorf(domain.ErrDiskFull, "cannot %s %s on %s: %v; free some space there and try again", verb, path, s.info.Hostname, err)
	}
	for _, lasting := range []error{fs.ErrPermission, fs.ErrExist, syscall.EROFS, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG} {
		if errors.Is(err, lasting) {
			return domain.Errorf(domain.ErrInvalid, "cannot %s %s on %s: %v; mend that, or choose another folder", verb, path, s.info.Hostname, err)
		}
	}
	return err
}

// refresh makes an NFS client forget that it found something missing in dir:
// opening a folder checks it with the server. If dir itself seems missing, that
// may be just as stale. Folders in done are passed over.
func refresh(dir string, done map[string]bool) {
	if done[dir] {
		return
	}
	done[dir] = true
	folder, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		refresh(filepath.Dir(dir), done)
		folder, err = os.Open(dir)
	}
	if err == nil {
		_, _ = folder.Readdirnames(1) // only the asking matters
		folder.Close()
	}
}

// reopen makes an NFS client fetch a file's size, which stat takes from its cache.
func reopen(path string) {
	if file, err := os.Open(path); err == nil {
		file.Close()
	}
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (s *server) writeFile(_ context.Context, f protocol.File) (struct{}, error) {
	path, err := s.path(f.Path)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, s.explain("write", path, replace(path, f.Data, f.Mode))
}

func replace(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	tmp, err := os.CreateTemp(filepath.Dir(path), ".part-")
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())
	_, err = tmp.Write(data)
	if err := errors.Join(err, tmp.Chmod(mode), tmp.Sync(), tmp.Close()); err != nil {
		return err
	}
	return os.Rename(tmp.Name(), path)
}

func (s *server) readFiles(_ context.Context, names []string) (map[string][]byte, error) {
	files, refreshed, room := map[string][]byte{}, map[string]bool{}, int64(maxRead)
	for _, name := range names {
		path, err := s.path(name)
		if err != nil {
			return nil, err
		}
		refresh(filepath.Dir(path), refreshed)
		data, err := readUpTo(path, room+1)
		if missing(err) {
			continue
		}
		if err != nil {
			return nil, s.explain("read", path, err)
		}
		if room -= int64(len(data)); room < 0 {
			return nil, domain.Errorf(domain.ErrTooLarge, "with %s, the files to read on %s are over %d MB", path, s.info.Hostname, maxRead>>20)
		}
		files[name] = data
	}
	return files, nil
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// await returns the paths that exist: as soon as there is one, or none when the time is up.
func (s *server) await(ctx context.Context, a protocol.Await) ([]string, error) {
	for start := time.Now(); ; {
		var found []string
		refreshed := map[string]bool{}
		for _, name := range a.Paths {
			path, err := s.path(name)
			if err != nil {
				return nil, err
			}
			refresh(filepath.Dir(path), refreshed)
			if _, err := os.Lstat(path); err == nil {
				found = append(found, name)
			} else if !missing(err) {
				return nil, s.explain("look for", path, err)
			}
		}
		waited := time.Since(start)
		if len(found) > 0 || waited >= a.Wait {
			return found, nil
		}
		if !waits.Sleep(ctx, min(max(firstLook, waited/20), lastLook)) {
			return nil, ctx.Err()
		}
	}
}

func (s *server) remove(_ context.Context, name string) (struct{}, error) {
	path, err := s.path(name)
	if err != nil {
		return struct{}{}, err
	}
	if s.holdsHome(path) {
		return struct{}{}, domain.Errorf(domain.ErrInvalid, "%s holds the home of %s on %s, and is not removed", path, s.info.User, s.info.Hostname)
	}
	refresh(filepath.Dir(path), map[string]bool{})
	return struct{}{}, s.explain("remove", path, filesync.RemoveAll(path))
}

// holdsHome compares files and not names, since a site's homes are often behind links.
func (s *server) holdsHome(path string) bool {
	target, err := os.Lstat(path)
	if err != nil {
		return false
	}
	resolved, _ := filepath.EvalSymlinks(s.info.Home) // empty if there is no home
	for _, dir := range []string{s.info.Home, resolved} {
		for below := ""; dir != below; below, dir = dir, filepath.Dir(dir) {
			if info, err := os.Lstat(dir); err == nil && os.SameFile(info, target) {
				return true
			}
		}
	}
	return false
}
