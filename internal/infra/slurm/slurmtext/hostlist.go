package slurmtext

import (
	"fmt"
	"strconv"
	"strings"
)

// maxHosts is several times the largest site.
const maxHosts = 1 << 18

// ExpandHosts returns the names in a host list such as "c[01-03,7],rack[1-2]n[1-4]".
func ExpandHosts(list string) ([]string, error) {
	var all []string
	names := []string{""} // what has been read of the current entry
	for rest := list + ","; rest != ""; {
		i := strings.IndexAny(rest, ",[")
		for n := range names {
			names[n] += rest[:i]
		}
		if rest[i] == ',' {
			if names[0] != "" {
				all = append(all, names...)
			}
			names, rest = []string{""}, rest[i+1:]
			continue
		}
		ranges, after, closed := strings.Cut(rest[i+1:], "]")
		if !closed {
			return nil, fmt.Errorf("the host list %.80q lacks a ]", list)
		}
		numbers, err := expandRanges(ranges, (maxHosts-len(all))/len(names))
		if err != nil {
			return nil, fmt.Errorf("the host list %.80q %w", list, err)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+number)
			}
		}
		names, rest = longer, after
	}
	return all, nil
}

func expandRanges(ranges string, room int) ([]string, error) {
	var numbers []string
	for item := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		from, fromErr := strconv.ParseUint(first, 10, 62)
		to, toErr := strconv.ParseUint(last, 10, 62)
		if fromErr != nil || toErr != nil || from > to {
			return nil, fmt.Errorf("has the bad range %.20q", item)
		}
		if int64(to-from) >= int64(room-len(numbers)) {
			return nil, fmt.Errorf("has more than %d hosts", maxHosts)
		}
		for n := from; n <= to; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, nil
}
