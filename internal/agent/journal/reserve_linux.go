package journal

import "golang.org/x/sys/unix"

// reserve allocates disk blocks without changing the file's size, if the file system can.
func reserve(fd uintptr, offset, length int64) {
	_ = unix.Fallocate(int(fd), unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
