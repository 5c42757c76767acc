package poolhost

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
)

const (
	// firstNamespace is the inode of the kernel's own PID namespace.
	firstNamespace = 0xEFFFFFFC
	// startField is where a process's start is in its stat file, counted from after its name.
	startField = 19
)

// bootID names this run of the host. A host that is a container shares its kernel with
// others, and may get its namespace's number again when it restarts, but not its first process's start.
func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("cannot tell when the host restarts: %w", err)
	}
	boot := strings.TrimSpace(string(id))
	var namespace, mount unix.Stat_t
	if unix.Stat("/proc/self/ns/pid", &namespace) != nil || namespace.Ino == firstNamespace {
		return boot, nil
	}
	stat, _ := os.ReadFile("/proc/1/stat")
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > startField {
		return fmt.Sprintf("%s/%d/%s", boot, namespace.Ino, fields[startField]), nil
	}
	// With hidepid, the time at which /proc was mounted has to do.
	if err := unix.Stat("/proc", &mount); err != nil {
		return "", os.NewSyscallError("stat /proc", err)
	}
	return fmt.Sprintf("%s/%d/%d", boot, namespace.Ino, mount.Ctim.Nano()), nil
}

// uptime goes on while the host sleeps, and nobody can set it.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel that Go runs on has it
	return time.Duration(now.Nano())
}

// totalMemory reads /proc, which a container may have its own of, unlike sysinfo.
func totalMemory() (uint64, error) {
	info, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	var kb uint64
	if _, err := fmt.Sscanf(string(info), "MemTotal: %d kB", &kb); err != nil {
		return 0, fmt.Errorf("read /proc/meminfo: %w", err)
	}
	return kb << 10, nil
}

// isKeeper keeps a signal from a stranger that has a killed keeper's id.
func isKeeper(pid int) bool {
	args, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return bytes.HasSuffix(args, []byte("\x00"+hostapi.NodeArg+"\x00"))
}
