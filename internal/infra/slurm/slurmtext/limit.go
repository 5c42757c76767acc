package slurmtext

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Limit is a time limit. Zero is none.
type Limit time.Duration

var limitForm = regexp.MustCompile(`^(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?$`)

// ParseLimit reads M, M:S, H:M:S, D-H, D-H:M, D-H:M:S, or one of Slurm's words for no limit.
func ParseLimit(text string) (Limit, error) {
	switch strings.ToLower(text) {
	case "infinite", "unlimited", "-1", "n/a", "none":
		return 0, nil
	}
	m := limitForm.FindStringSubmatch(text)
	if m == nil {
		return 0, fmt.Errorf("%.40q is not a time limit; write MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS", text)
	}
	units := []int64{86400, 3600, 60, 1}
	if m[1] == "" && m[4] == "" {
		units = []int64{0, 60, 1, 0}
	}
	var seconds int64
	for i, unit := range units {
		n, _ := strconv.ParseInt(m[i+1], 10, 64) // a part that is absent counts as 0
		seconds += n * unit
	}
	if seconds > int64(math.MaxInt64/time.Second) {
		return 0, fmt.Errorf("the time limit %.40q is too long; write UNLIMITED", text)
	}
	return Limit(time.Duration(seconds) * time.Second), nil
}

// String is the limit as sbatch takes it.
func (l Limit) String() string {
	s := int64(time.Duration(l) / time.Second)
	clock := fmt.Sprintf("%02d:%02d:%02d", s/3600%24, s/60%60, s%60)
	switch {
	case l == 0:
		return "UNLIMITED"
	case s >= 86400:
		return fmt.Sprintf("%d-%s", s/86400, clock)
	}
	return clock
}
