package sessions

import "golang.org/x/sys/unix"

type modeFlags = uint64

const (
	getTermios  = unix.TIOCGETA
	setTermios  = unix.TIOCSETA
	disabledKey = 0xff // _POSIX_VDISABLE
)
