package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// garbageAllowed is how far the heap grows between collections, unless that is
	// less than leastGCPercent of what is in use. Go's default lets it double.
	garbageAllowed = 96 << 20
	leastGCPercent = 12
	headroomEvery  = 5 * time.Second
)

// limitHeadroom keeps a large server's memory near what it uses, most of which is
// for jobs that sleep. It leaves a small one alone, and one that was given GOGC.
func limitHeadroom(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	used := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	tick := time.NewTicker(headroomEvery)
	defer tick.Stop()
	for current := 100; ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		metrics.Read(used)
		if percent := gcPercent(used[0].Value.Uint64() + used[1].Value.Uint64()); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}
}

func gcPercent(used uint64) int {
	return max(leastGCPercent, int(100*garbageAllowed/max(used, garbageAllowed)))
}
