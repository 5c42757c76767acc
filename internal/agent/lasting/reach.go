package lasting

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// everywhere is the reach of a lock that the storage's server keeps.
const everywhere = "shared"

// lockReach names those who would see a lock on f: two nodes that get the same name see each other's.
// It is empty if that is unknown, as it is without Linux's /proc.
func lockReach(f *os.File) string {
	about, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(int(f.Fd())))
	id := mountID(string(about))
	if last := lastReach.Load(); last != nil && last.mount == id && time.Since(last.at) < beatEvery {
		return last.reach
	}
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	reach := reachOf(string(about), string(mounts), strings.TrimSpace(string(boot)))
	lastReach.Store(&knownReach{id, reach, time.Now()})
	return reach
}

// lastReach spares a run of brief jobs the kernel's list of mounts. It is kept only briefly, since a mount's id is used again.
var lastReach atomic.Pointer[knownReach]

type knownReach struct {
	mount, reach string
	at           time.Time
}

func mountID(fdinfo string) string {
	_, id, _ := strings.Cut(fdinfo, "mnt_id:")
	id, _, _ = strings.Cut(strings.TrimSpace(id), "\n")
	return id
}

func reachOf(fdinfo, mountinfo, boot string) string {
	id := mountID(fdinfo)
	for line := range strings.Lines(mountinfo) {
		// "ID PARENT DEVICE … - TYPE SOURCE OPTIONS"
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 3 || len(system) < 3 || mount[0] != id {
			continue
		}
		has := func(option string) bool { return slices.Contains(strings.Split(system[2], ","), option) }
		switch kind := system[0]; {
		case (kind == "nfs" || kind == "nfs4") && (has("local_lock=none") || has("local_lock=posix")) && !has("nolock"),
			kind == "lustre" && has("flock"):
			return everywhere
		case boot != "":
			return boot + "/" + mount[2] // one mount, in one kernel
		}
	}
	return ""
}
