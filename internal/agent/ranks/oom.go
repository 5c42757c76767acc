package ranks

import (
	"os"
	"strconv"
	"strings"
)

// oomKills reads the count in a cgroup's memory.events or memory.oom_control. Without the file it is 0.
func oomKills(path string) int {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if count, ok := strings.CutPrefix(line, "oom_kill "); ok {
			n, _ := strconv.Atoi(strings.TrimSpace(count))
			return n
		}
	}
	return 0
}
