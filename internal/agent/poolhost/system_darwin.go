package poolhost

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
)

func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

// uptime goes on while the host sleeps, as this clock does on macOS.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &now)
	return time.Duration(now.Nano())
}

func totalMemory() (uint64, error) { return unix.SysctlUint64("hw.memsize") }

// isKeeper keeps a signal from a stranger that has a killed keeper's id.
func isKeeper(pid int) bool {
	args, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(args, []byte("\x00"+hostapi.NodeArg+"\x00"))
}
