package sessions

import "golang.org/x/sys/unix"

type modeFlags = uint32

const (
	getTermios  = unix.TCGETS
	setTermios  = unix.TCSETS
	disabledKey = 0 // _POSIX_VDISABLE
)
