package filesync

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveAll removes path and all that is beneath it, read-only folders too. It
// removes links and never follows them. It is no error if path does not exist.
func RemoveAll(path string) error {
	if path == "" {
		return nil
	}
	path = filepath.Clean(path) // A final slash would follow a link.
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	parent, openErr := os.OpenRoot(filepath.Dir(path))
	if openErr != nil {
		return err
	}
	defer parent.Close()
	unlock(parent, filepath.Base(path))
	return os.RemoveAll(path)
}

// unlock makes the folder name, and those beneath it, writable where it can.
// The removal that follows reports the rest.
func unlock(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	root, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(root, entry.Name())
		}
	}
}
