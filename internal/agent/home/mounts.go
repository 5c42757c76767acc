package home

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/aloft-run/aloft/internal/domain"
)

// MountPrefix begins the name of a folder that holds a bucket's mount point.
// The dot keeps a script's `rm -rf /tmp/*` out of the bucket.
const MountPrefix = ".aloft-mount-"

// IsMountPoint reports whether a path is one at which an agent mounts a bucket.
func IsMountPoint(path string) bool {
	return strings.HasPrefix(filepath.Base(filepath.Dir(path)), MountPrefix)
}

// Attached reports whether a file system answers at a mount point.
func Attached(point string) bool {
	var inside, around syscall.Stat_t
	return syscall.Stat(point, &inside) == nil && syscall.Stat(filepath.Dir(point), &around) == nil && inside.Dev != around.Dev
}

// outsideMounts fails if writing at path would change a bucket that an earlier launch has mounted.
// It removes the link to one that is mounted no more.
func outsideMounts(dest, path string) error {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		switch target, err := os.Readlink(path); {
		case err != nil || !IsMountPoint(target):
		case Attached(target):
			return domain.Errorf(domain.ErrInvalid, "files put at %s would go into the bucket that is mounted there; choose another destination, or take the cluster down first", dest)
		default:
			return os.Remove(path)
		}
	}
	return nil
}
