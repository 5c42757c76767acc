package local

import "golang.org/x/sys/unix"

func physicalMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only on a bad pointer
	return info.Totalram * uint64(info.Unit)
}
