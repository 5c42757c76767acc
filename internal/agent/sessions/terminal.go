package sessions

import (
	"encoding/binary"
	"errors"
	"math"
	"os"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// terminal is a pty. Closing its master hangs up on the processes that have it.
type terminal struct{ master, slave *os.File }

type windowSize struct{ Columns, Rows, Width, Height uint32 }

func newTerminal(size windowSize, modes []byte) (*terminal, error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	// Neither Close nor a deadline would interrupt a read of the library's file.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		slave.Close()
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	t := &terminal{master: os.NewFile(uintptr(fd), blocking.Name()), slave: slave}
	if err := errors.Join(err, setModes(int(slave.Fd()), modes), t.resize(size)); err != nil {
		t.master.Close()
		slave.Close()
		return nil, err
	}
	return t, nil
}

func (t *terminal) resize(size windowSize) error {
	raw, err := t.master.SyscallConn()
	if err != nil {
		return err
	}
	short := func(n uint32) uint16 { return uint16(min(n, math.MaxUint16)) }
	closed := raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ,
			&unix.Winsize{Col: short(size.Columns), Row: short(size.Rows), Xpixel: short(size.Width), Ypixel: short(size.Height)})
	})
	return errors.Join(closed, err)
}

// The modes of RFC 4254, section 8, that mean something on a pty of both Linux and macOS.
var (
	controlCharacters = map[byte]int{
		ssh.VINTR: unix.VINTR, ssh.VQUIT: unix.VQUIT, ssh.VERASE: unix.VERASE, ssh.VKILL: unix.VKILL, ssh.VEOF: unix.VEOF,
		ssh.VEOL: unix.VEOL, ssh.VEOL2: unix.VEOL2, ssh.VSTART: unix.VSTART, ssh.VSTOP: unix.VSTOP, ssh.VSUSP: unix.VSUSP,
		ssh.VREPRINT: unix.VREPRINT, ssh.VWERASE: unix.VWERASE, ssh.VLNEXT: unix.VLNEXT, ssh.VDISCARD: unix.VDISCARD,
	}
	inputFlags = map[byte]modeFlags{
		ssh.IGNPAR: unix.IGNPAR, ssh.PARMRK: unix.PARMRK, ssh.INPCK: unix.INPCK, ssh.ISTRIP: unix.ISTRIP, ssh.INLCR: unix.INLCR,
		ssh.IGNCR: unix.IGNCR, ssh.ICRNL: unix.ICRNL, ssh.IXON: unix.IXON, ssh.IXANY: unix.IXANY, ssh.IXOFF: unix.IXOFF,
		ssh.IMAXBEL: unix.IMAXBEL, ssh.IUTF8: unix.IUTF8,
	}
	localFlags = map[byte]modeFlags{
		ssh.ISIG: unix.ISIG, ssh.ICANON: unix.ICANON, ssh.ECHO: unix.ECHO, ssh.ECHOE: unix.ECHOE, ssh.ECHOK: unix.ECHOK,
		ssh.ECHONL: unix.ECHONL, ssh.NOFLSH: unix.NOFLSH, ssh.TOSTOP: unix.TOSTOP, ssh.IEXTEN: unix.IEXTEN,
		ssh.ECHOCTL: unix.ECHOCTL, ssh.ECHOKE: unix.ECHOKE, ssh.PENDIN: unix.PENDIN,
	}
	outputFlags = map[byte]modeFlags{
		ssh.OPOST: unix.OPOST, ssh.ONLCR: unix.ONLCR, ssh.OCRNL: unix.OCRNL, ssh.ONOCR: unix.ONOCR, ssh.ONLRET: unix.ONLRET,
	}
)

const (
	modeSize   = 5   // an opcode and a uint32
	lastOpcode = 159 // 0 ends the list, and so does anything above this
	noSuchKey  = 255 // as a control character
)

func setModes(fd int, modes []byte) error {
	t, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return err
	}
	for ; len(modes) >= modeSize && modes[0] != 0 && modes[0] <= lastOpcode; modes = modes[modeSize:] {
		opcode, value := modes[0], binary.BigEndian.Uint32(modes[1:])
		if index, ok := controlCharacters[opcode]; ok {
			if t.Cc[index] = byte(value); value == noSuchKey {
				t.Cc[index] = disabledKey
			}
		}
		for field, flag := range map[*modeFlags]modeFlags{&t.Iflag: inputFlags[opcode], &t.Lflag: localFlags[opcode], &t.Oflag: outputFlags[opcode]} {
			if *field &^= flag; value != 0 {
				*field |= flag
			}
		}
	}
	return unix.IoctlSetTermios(fd, setTermios, t)
}
