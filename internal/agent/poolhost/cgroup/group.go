package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	// period and minQuota are in microseconds. The kernel takes no smaller quota.
	period   = 100_000
	minQuota = 1000

	removeTimeout = 5 * time.Second
	removeRetry   = 5 * time.Millisecond
)

// Dirs returns the folders, of which two controllers may share one.
func (p Place) Dirs() []string {
	var dirs []string
	for _, f := range p {
		dirs = append(dirs, f.dir)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// Make makes the planned groups, and returns those that now have their limit. The error is about the rest.
func (p Place) Make(limits Limits) (made Place, faults error) {
	made = Place{}
	for controller, f := range p {
		err := os.Mkdir(f.dir, 0o755)
		switch {
		case err != nil && !errors.Is(err, fs.ErrExist):
		case controller == CPU:
			err = f.limitCPUs(limits.CPUs)
		default:
			err = f.limitMemory(limits.Memory)
		}
		if faults = errors.Join(faults, err); err == nil {
			made[controller] = f
		}
	}
	return made, faults
}

func (f folder) write(name, value string) error {
	return os.WriteFile(filepath.Join(f.dir, name), []byte(value), 0o644)
}

func (f folder) limitCPUs(cpus float64) error {
	quota := strconv.Itoa(max(int(cpus*period), minQuota))
	switch {
	case cpus == 0:
		return nil
	case f.v2:
		return f.write("cpu.max", quota+" "+strconv.Itoa(period))
	}
	return errors.Join(f.write("cpu.cfs_period_us", strconv.Itoa(period)), f.write("cpu.cfs_quota_us", quota))
}

// limitMemory also forbids swap where the kernel counts that, or a task over its limit would only crawl.
func (f folder) limitMemory(bytes int64) error {
	if bytes == 0 {
		return nil
	}
	limit := strconv.FormatInt(bytes, 10)
	if f.v2 {
		_ = f.write("memory.swap.max", "0")
		return f.write("memory.max", limit)
	}
	err := f.write("memory.limit_in_bytes", limit)
	_ = f.write("memory.memsw.limit_in_bytes", limit)
	return err
}

// Add moves a process into the groups. What it starts from then on is in them too.
func (p Place) Add(pid int) error {
	var faults error
	for _, dir := range p.Dirs() {
		faults = errors.Join(faults, folder{dir: dir}.write("cgroup.procs", strconv.Itoa(pid)))
	}
	return faults
}

// Remove kills what is in a group and in those below it, and removes them. It is no error if there is none.
func Remove(dir string) error {
	for deadline := time.Now().Add(removeTimeout); ; time.Sleep(removeRetry) {
		switch err := sweep(dir); {
		case err == nil, errors.Is(err, fs.ErrNotExist):
			return nil
		case !errors.Is(err, syscall.EBUSY), time.Now().After(deadline):
			return fmt.Errorf("remove the cgroup %s: %w", dir, err)
		}
	}
}

func sweep(dir string) error {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.IsDir() {
			_ = sweep(filepath.Join(dir, e.Name())) // if it stays, so does its parent
		}
	}
	for _, member := range (folder{dir: dir}).read("cgroup.procs") {
		if pid, _ := strconv.Atoi(member); pid > 0 { // one of another PID namespace shows as 0
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return syscall.Rmdir(dir)
}
