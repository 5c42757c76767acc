package local

import "golang.org/x/sys/unix"

func physicalMemory() uint64 {
	bytes, _ := unix.SysctlUint64("hw.memsize") // every macOS has it
	return bytes
}
