// Package grid reads --sweep and --num-jobs into the [domain.Grid] of a sweep's members. docs/sweeps.md has the syntax.
package grid

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// MaxMembers is the size of the largest sweep. All its rows are written at once, while other writes wait.
	MaxMembers = 20_000
	// MaxBytes bounds the text of all axes, which is read whenever a member's task is.
	MaxBytes = 100 << 10
	// empty is the item that stands for a value of no characters.
	empty = `""`
)

var (
	varName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	// With 18 digits, no difference of two overflows.
	intRange = regexp.MustCompile(`^(-?\d{1,18})\.\.(-?\d{1,18})(?:\.\.(-?\d{1,18}))?$`)
	padded   = regexp.MustCompile(`^-?0\d`)
)

func invalid(format string, args ...any) error {
	return domain.Errorf(domain.ErrInvalid, format, args...)
}

// Parse reads axes, each NAME=VALUE,VALUE,…, and how often to run each combination; nil is once.
func Parse(axes []string, repeats *int) (domain.Grid, error) {
	var g domain.Grid
	if repeats != nil {
		if g.Repeats = *repeats; g.Repeats < 1 || g.Repeats > MaxMembers {
			return g, invalid("--num-jobs is %d; give from 1 to %d, and launch several sweeps for more", g.Repeats, MaxMembers)
		}
	}
	if size := len(strings.Join(axes, "")); size > MaxBytes {
		return g, invalid("--sweep has %d bytes of values, over the limit of %d; put them in a file in the workdir, and sweep over its line numbers", size, MaxBytes)
	}
	for _, text := range axes {
		axis, err := parseAxis(text)
		if err != nil {
			return g, err
		}
		if slices.Contains(g.Names(), axis.Name) {
			return g, invalid("--sweep names %s twice; list all its values at once, as in %[1]s=1,2", axis.Name)
		}
		if n := int64(g.Size()) * int64(axis.Len()); n > MaxMembers {
			return g, invalid("--sweep %s brings the sweep to %d members, over the limit of %d; split it into several sweeps", axis.Name, n, MaxMembers)
		}
		g.Axes = append(g.Axes, axis)
	}
	return g, nil
}

func parseAxis(text string) (domain.Axis, error) {
	name, list, found := strings.Cut(text, "=")
	axis := domain.Axis{Name: name}
	switch {
	case !found:
		return axis, invalid("--sweep %.40q has no =; write NAME=VALUE,VALUE or NAME=1..5", text)
	case !varName.MatchString(name):
		return axis, invalid("--sweep %.40q is not a variable's name; use letters, digits and _, not starting with a digit", name)
	case strings.HasPrefix(name, "SKYPILOT_") || strings.HasPrefix(name, "ALOFT_"):
		return axis, invalid("--sweep %s: Aloft sets the variables that begin with SKYPILOT_ or ALOFT_; use another name", name)
	case list == "":
		return axis, invalid("--sweep %s has no values, so the sweep would be empty; write %[1]s=VALUE,VALUE or %[1]s=1..5", name)
	case strings.ContainsRune(list, 0) || !utf8.ValidString(list):
		return axis, invalid("--sweep %s has a value that is not UTF-8 text, or holds a NUL; encode it, for example with base64", name)
	}
	for _, item := range split(list) {
		span := domain.Span{Text: item.value}
		switch {
		case item.raw == "":
			return axis, invalid(`--sweep %s has nothing beside a comma; write %s for an empty value, and \, for a comma`, name, empty)
		case item.raw == empty:
			span.Text = ""
		case item.dots && !strings.Contains(item.raw, "/"):
			var err error
			if span, err = parseRange(name, item.raw); err != nil {
				return axis, err
			}
		}
		axis.Spans = append(axis.Spans, span)
	}
	return axis, nil
}

// item is what stands between two commas.
type item struct {
	raw, value string
	dots       bool // it has two in a row, neither of them escaped
}

// split cuts a list at its commas. A backslash before one of , . " \ makes that plain, and is itself plain before anything else.
func split(list string) (items []item) {
	var value []byte
	start, dots, afterDot := 0, false, false
	for i := 0; i <= len(list); i++ {
		switch {
		case i == len(list) || list[i] == ',':
			items = append(items, item{list[start:i], string(value), dots})
			value, start, dots, afterDot = nil, i+1, false, false
		case list[i] == '\\' && i+1 < len(list) && strings.IndexByte(`,."\`, list[i+1]) >= 0:
			i++
			value, afterDot = append(value, list[i]), false
		default:
			dot := list[i] == '.'
			value, dots, afterDot = append(value, list[i]), dots || dot && afterDot, dot
		}
	}
	return items
}

func parseRange(name, text string) (domain.Span, error) {
	parts := intRange.FindStringSubmatch(text)
	if parts == nil {
		return domain.Span{}, invalid(`--sweep %s: %.40q is not a range; write FIRST..LAST or FIRST..LAST..STEP in whole numbers, list other values with commas, or write \.\. for two dots`, name, text)
	}
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // the pattern lets in nothing else
		return n
	}
	span, last := domain.Span{First: number(parts[1]), Step: 1}, number(parts[2])
	if parts[3] != "" {
		span.Step = number(parts[3])
	}
	switch {
	case span.Step < 1:
		return span, invalid("--sweep %s: the step of %s is %d; give 1 or more", name, text, span.Step)
	case last < span.First:
		return span, invalid("--sweep %s: the range %s is empty; put the lower number first", name, text)
	}
	count := (last-span.First)/span.Step + 1
	if count > MaxMembers {
		return span, invalid("--sweep %s: the range %s has %d values, over the limit of %d members; split it into several sweeps", name, text, count, MaxMembers)
	}
	if span.Count = int(count); padded.MatchString(parts[1]) || padded.MatchString(parts[2]) {
		span.Width = max(len(parts[1]), len(parts[2]))
	}
	return span, nil
}
