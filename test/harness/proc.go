package harness

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Running is a process that belongs to a world.
type Running struct {
	PID  int
	Args []string
}

// Processes lists the world's live processes, however they detached themselves: those whose
// environment names the world's root, as PATH and HOME do. Without /proc it finds none.
func (w *World) Processes() []Running {
	var found []Running
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// Unreadable if it is another user's, and empty if it is a zombie.
		if env, _ := os.ReadFile(procFile(pid, "environ")); bytes.Contains(env, []byte(w.Root+"/")) {
			args, _ := os.ReadFile(procFile(pid, "cmdline"))
			found = append(found, Running{pid, strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")})
		}
	}
	return found
}

// Memory reads a figure in bytes, such as VmHWM, from a file of /proc/PID, such as
// status. It is 0 if the process has ended or the system has no /proc.
func Memory(pid int, file, field string) int64 {
	text, _ := os.ReadFile(procFile(pid, file))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	var kB int64
	_, _ = fmt.Sscan(rest, &kB)
	return kB << 10
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }
