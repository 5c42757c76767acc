package meter

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of times in /proc, on every architecture that we run on.
const tick = 10 * time.Millisecond

// tree is the use of a process's descendants.
type tree struct {
	cpu    time.Duration // since they began, with those that have been reaped
	memory int64         // bytes
}

// stat is what we need of /proc/PID/stat.
type stat struct {
	parent      int
	own, reaped time.Duration
}

func readStat(dir string) (stat, bool) {
	const parent, utime, stime, cutime, cstime = 1, 11, 12, 13, 14 // counted from the field after the name, which may hold anything
	text, _ := os.ReadFile(dir + "/stat")
	n := numbers(text[bytes.LastIndexByte(text, ')')+1:])
	if len(n) <= cstime {
		return stat{}, false
	}
	return stat{int(n[parent]), time.Duration(n[utime]+n[stime]) * tick, time.Duration(n[cutime]+n[cstime]) * tick}, true
}

// numbers reads each word of a text. One that is not a number is 0.
func numbers(text []byte) (all []int64) {
	for word := range strings.FieldsSeq(string(text)) {
		n, _ := strconv.ParseInt(word, 10, 64)
		all = append(all, n)
	}
	return all
}

// measureTree leaves out the root itself. Pages of files and shared memory count once, for the process that has the most.
func measureTree(proc string, root int) (t tree, ok bool) {
	dir := func(pid int) string { return proc + "/" + strconv.Itoa(pid) }
	top, ok := readStat(dir(root))
	if !ok {
		return t, false
	}
	childrenOf := func(pid int) []int { return listedChildren(dir(pid)) }
	if _, err := os.Stat(dir(root) + "/task/" + strconv.Itoa(root) + "/children"); err != nil {
		all := scanChildren(proc)
		childrenOf = func(pid int) []int { return all[pid] }
	}
	t.cpu = top.reaped
	var private, shared int64
	seen := map[int]bool{root: true} // an orphan may move to a parent that is read later
	for queue := childrenOf(root); len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		s, alive := readStat(dir(pid))
		if !alive || seen[pid] {
			continue
		}
		seen[pid] = true
		t.cpu += s.own + s.reaped
		statm, _ := os.ReadFile(dir(pid) + "/statm")
		if pages := numbers(statm); len(pages) > 2 { // all, resident, and of those the shared
			private, shared = private+max(pages[1]-pages[2], 0), max(shared, pages[2])
		}
		queue = append(queue, childrenOf(pid)...)
	}
	t.memory = (private + shared) * int64(os.Getpagesize())
	return t, true
}

// listedChildren uses the kernel's lists, whose cost does not grow with what else the host runs.
func listedChildren(dir string) (children []int) {
	lists, _ := filepath.Glob(dir + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for _, pid := range numbers(text) {
			children = append(children, int(pid))
		}
	}
	return children
}

// scanChildren is for a kernel that keeps no such lists.
func scanChildren(proc string) map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir(proc)
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			if s, ok := readStat(proc + "/" + e.Name()); ok {
				children[s.parent] = append(children[s.parent], pid)
			}
		}
	}
	return children
}
