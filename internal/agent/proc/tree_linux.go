package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// recheckInterval hardly matters here: SIGCHLD announces every change.
const recheckInterval = time.Hour

// groupWait is how long those outside the command's process group wait for their SIGTERM.
const groupWait = 200 * time.Millisecond

// pinExecutable needs no file: the kernel keeps this name on the running program.
func pinExecutable(string) (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes the shim the parent of every descendant that loses its
// own, so that none leaves the tree, whatever session it starts.
func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// offerToOOMKiller makes a process count as if it used half of all memory more, which needs no privilege.
func offerToOOMKiller(pid int) {
	const score = 500
	path := "/proc/" + strconv.Itoa(pid) + "/oom_score_adj"
	data, _ := os.ReadFile(path)
	if current, _ := strconv.Atoi(strings.TrimSpace(string(data))); current < score {
		_ = os.WriteFile(path, []byte(strconv.Itoa(score)), 0)
	}
}

func (t *tree) empty() bool { return t.childless }

// terminate tries the process group first. That is most often the whole tree, and finding the rest means reading all of /proc.
func (t *tree) terminate() {
	ask := func(pid int) bool {
		return syscall.Kill(pid, syscall.SIGTERM) == nil && syscall.Kill(pid, syscall.SIGCONT) == nil
	}
	asked := !t.exited && ask(-t.leader)
	if asked && t.await(t.empty, time.After(groupWait), nil) {
		return
	}
	for _, pid := range descendants() {
		if group, err := syscall.Getpgid(pid); err == nil && (!asked || group != t.leader) {
			ask(pid)
		}
	}
}

// broadcast signals every descendant but an srun in our own allocation, which would
// answer SIGTERM by killing its step. Steps get their signal through Slurm.
func (t *tree) broadcast(sig syscall.Signal) {
	all := descendants()
	targets := slices.DeleteFunc(slices.Clone(all), isStep)
	// The group is signalled as one where it can be, so that no fork slips through.
	whole := len(targets) == len(all) && !t.exited && syscall.Kill(-t.leader, sig) == nil
	for _, pid := range targets {
		if group, err := syscall.Getpgid(pid); err == nil && (!whole || group != t.leader) {
			_ = syscall.Kill(pid, sig)
		}
	}
}

func isStep(pid int) bool {
	name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
	return string(name) == "srun\n" && os.Getenv("SLURM_JOB_ID") != ""
}

func (t *tree) kill() {
	// The kernel's own list of our children, where it keeps one, is quick enough
	// to catch a process that forks and exits before a scan of /proc would reach it.
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(data)) {
			if pid, err := strconv.Atoi(field); err == nil {
				killWithGroup(pid)
			}
		}
	}
	for _, pid := range descendants() {
		killWithGroup(pid)
	}
}

// killWithGroup kills a descendant and its process group, which no fork can
// outrun. The shim leads its own session, so such a group holds only descendants.
func killWithGroup(pid int) {
	if group, err := syscall.Getpgid(pid); err == nil && group > 1 && group != os.Getpid() {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
}

// descendants lists the processes below the shim, parents first.
func descendants() []int {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]int{}
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		// "pid (name) state ppid …", where the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + e.Name() + "/stat")
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 2 {
			continue
		}
		if parent, err := strconv.Atoi(string(fields[1])); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found[1:]
}
