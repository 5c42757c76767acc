package taskfile

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/task"
)

var (
	decimalPattern  = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	sizePattern     = regexp.MustCompile(`(?i)^([\d.]+) ?(?:([kmgtp])(?:b|i|ib)?)?$`)
	durationPattern = regexp.MustCompile(`(?i)^(\d{1,9}) ?([smhdw]?)$`)
	spanPattern     = regexp.MustCompile(`^(\d{1,9}) ?([smhdw]) ?`)
	portPattern     = regexp.MustCompile(`^(\d{1,5})(?: *- *(\d{1,5}))?$`)
	gpuNamePattern  = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,62}$`)
	// A number alone is a count, unless it is long enough for a model, such as 4090.
	gpuCountPattern = regexp.MustCompile(`^\d{1,3}(\.\d+)?$`)

	gbPerUnit      = map[string]float64{"k": 1.0 / (1 << 20), "m": 1.0 / (1 << 10), "": 1, "g": 1, "t": 1 << 10, "p": 1 << 20}
	secondsPerUnit = map[string]int{"s": second, "m": minute, "h": 60 * minute, "d": 24 * 60 * minute, "w": 7 * 24 * 60 * minute}
)

// The units of [parser.duration], in seconds.
const (
	second = 1
	minute = 60
)

// decimal reads a finite number that is not negative.
func decimal(s string) (float64, bool) {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || !decimalPattern.MatchString(s) {
		return 0, false
	}
	return f, true
}

// gigabytes reads a size above zero, and tells whether it has a unit.
func gigabytes(s string) (gb float64, hasUnit, ok bool) {
	m := sizePattern.FindStringSubmatch(s)
	if m == nil {
		return 0, false, false
	}
	f, _ := decimal(m[1])
	if gb = f * gbPerUnit[strings.ToLower(m[2])]; gb <= 0 || gb > maxGB {
		return 0, false, false
	}
	return gb, m[2] != "", true
}

func (p *parser) cpus(n *node) task.Amount {
	if n.absent() {
		return task.Amount{}
	}
	text, atLeast := strings.CutSuffix(strings.TrimSpace(n.text), "+")
	value, _ := decimal(text)
	if value <= 0 || value > maxCPUs {
		p.errorf(n, "expected a number above 0 and up to %d, such as 4 or 0.5, or 4+ for at least 4", maxCPUs)
		return task.Amount{}
	}
	return task.Amount{Value: value, AtLeast: atLeast}
}

func (p *parser) memory(n *node) task.Memory {
	if n.absent() {
		return task.Memory{}
	}
	text, atLeast := strings.CutSuffix(strings.TrimSpace(n.text), "+")
	text, perCPU := strings.CutSuffix(text, "x")
	gb, _, ok := gigabytes(text)
	if !ok || atLeast && perCPU {
		p.errorf(n, "expected a size above 0, such as 16 (GB), 512MB, 16+ for at least 16, or 4x for 4 GB per CPU")
		return task.Memory{}
	}
	return task.Memory{GB: gb, AtLeast: atLeast, PerCPU: perCPU}
}

func (p *parser) size(n *node) float64 {
	if n.absent() {
		return 0
	}
	gb, _, ok := gigabytes(strings.TrimSpace(n.text))
	if !ok {
		p.errorf(n, "expected a size above 0, such as 256 (GB) or 1TB")
	}
	return gb
}

// duration returns a time in the given unit, which is also that of a bare number. It rounds up.
func (p *parser) duration(n *node, unit int) int {
	if n.absent() {
		return 0
	}
	// `1:30` is 90 to YAML 1.1, which may be what was meant or sixty times that.
	if m := durationPattern.FindStringSubmatch(n.text); m != nil && !strings.Contains(n.raw, ":") {
		seconds := atoi(m[1]) * cmp.Or(secondsPerUnit[strings.ToLower(m[2])], unit)
		if seconds <= maxInt {
			return (seconds + unit - 1) / unit
		}
	}
	if seconds, ok := SpanSeconds(n.raw); ok {
		return (seconds + unit - 1) / unit
	}
	p.errorf(n, "expected a whole number, with s, m, h, d or w if you like, such as 10m")
	return 0
}

// SpanSeconds reads whole numbers that each have a unit, the largest unit first, such as 1h30m.
func SpanSeconds(text string) (seconds int, ok bool) {
	text = strings.ToLower(text)
	for last := maxInt; ; {
		m := spanPattern.FindStringSubmatch(text)
		if m == nil || secondsPerUnit[m[2]] >= last {
			return 0, false
		}
		last = secondsPerUnit[m[2]]
		if seconds += atoi(m[1]) * last; seconds > maxInt {
			return 0, false
		}
		if text = text[len(m[0]):]; text == "" {
			return seconds, true
		}
	}
}

// ports returns the ranges sorted, with those that touch merged.
func (p *parser) ports(n *node) []task.PortRange {
	const maxPort = 65535
	var ranges []task.PortRange
	for _, item := range n.oneOrMany() {
		for text := range strings.SplitSeq(item.raw, ",") {
			var r task.PortRange
			if m := portPattern.FindStringSubmatch(strings.TrimSpace(text)); m != nil {
				r = task.PortRange{From: atoi(m[1]), To: atoi(cmp.Or(m[2], m[1]))}
			}
			if r.From < 1 || r.To < r.From || r.To > maxPort {
				p.errorf(item, "expected a port from 1 to %d, or a range such as 8000-8010", maxPort)
				return nil
			}
			ranges = append(ranges, r)
		}
	}
	slices.SortFunc(ranges, func(a, b task.PortRange) int { return cmp.Compare(a.From, b.From) })
	var merged []task.PortRange
	for _, r := range ranges {
		if last := len(merged) - 1; last >= 0 && r.From <= merged[last].To+1 {
			merged[last].To = max(merged[last].To, r.To)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

// accelerators returns the alternatives that n lists; one nil for none.
func (p *parser) accelerators(n *node) []*task.Accelerator {
	if n.empty() || strings.EqualFold(n.raw, "none") {
		return []*task.Accelerator{nil}
	}
	var list []*task.Accelerator
	for _, item := range n.oneOrMany() {
		if item.kind != mapKind || item.empty() {
			list = append(list, p.accelerator(item, item.raw))
			continue
		}
		for _, entry := range item.kids {
			if entry.absent() { // {H100:1} is the key "H100:1"
				list = append(list, p.accelerator(entry, entry.key))
			} else {
				list = append(list, p.accelerator(entry, entry.key+":"+entry.text))
			}
		}
	}
	return list
}

// accelerator reads NAME[:COUNT] or [VENDOR:]MEMORY[+][:COUNT].
func (p *parser) accelerator(at *node, text string) *task.Accelerator {
	parts := strings.SplitN(text, ":", 4)
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	a := &task.Accelerator{Count: 1}
	byMemory := func(part string) bool {
		size, atLeast := strings.CutSuffix(part, "+")
		gb, hasUnit, _ := gigabytes(size)
		if hasUnit {
			a.MemoryGB, a.MemoryAtLeast = gb, atLeast
		}
		return hasUnit
	}
	ok := true
	switch {
	case byMemory(parts[0]):
	case len(parts) > 1 && byMemory(parts[1]):
		a.Vendor, ok = strings.ToLower(parts[0]), gpuNamePattern.MatchString(parts[0])
		parts = parts[1:]
	default:
		a.Name, ok = parts[0], gpuNamePattern.MatchString(parts[0]) && !gpuCountPattern.MatchString(parts[0])
	}
	if !ok || len(parts) > 2 {
		p.errorf(at, "expected a model and a count, such as H100:8, or the memory of each, such as 80GB+:2; list several as [A100, H100]")
	} else if len(parts) == 2 {
		if a.Count, _ = decimal(parts[1]); a.Count <= 0 || a.Count > maxAccelerators {
			p.errorf(at, "the count must be above 0 and at most %d, as in H100:8 or H100:0.5", maxAccelerators)
		}
	}
	return a
}
