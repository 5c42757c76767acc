package taskfile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/aloft-run/aloft/internal/task"
)

// The limits of a task file beside [MaxBytes]. docs/task-files.md states them.
const (
	maxDepth         = 64
	maxValues        = 200_000 // once aliases and candidates are expanded
	maxExpandedBytes = 8 << 20 // likewise, and variables substituted
	maxTasks         = 1000
	maxCandidates    = 1000
	maxEntries       = 1000 // of one map whose keys the user chooses, such as envs
	maxNodes         = 10_000
	maxNameLength    = 128
	maxPathLength    = 4096
	maxImageLength   = 1024        // it is part of an index's entry, which PostgreSQL keeps under 2.7 kB
	maxVarBytes      = 128<<10 - 1 // of NAME=VALUE; Linux starts no program with a longer one
	maxCPUs          = 100_000
	maxAccelerators  = 10_000
	maxGB            = 1 << 30
	maxInt           = math.MaxInt32
)

// parser gathers the problems of one file. Its readers take a node that may be
// absent, return the zero value for one that is absent or wrong, and carry on,
// so that one run finds every problem. They name the field but never quote its
// value, which may be a secret or have one substituted into it.
type parser struct {
	problems []Problem
	more     bool // a problem was left out
	remarks  []task.Notice
	budget   budget
	swept    map[string]string // as in [task.Overrides]
	known    []string          // the variables that the tasks so far declare or use, if any is swept
}

// budget is what a file has expanded to so far.
type budget struct{ values, bytes int }

func (b budget) exceeded() bool { return b.values > maxValues || b.bytes > maxExpandedBytes }

// spend reports whether the file may grow by so much. Only the first refusal is a problem.
func (p *parser) spend(at *node, values, bytes int) bool {
	if p.budget.exceeded() {
		return false
	}
	p.budget = budget{p.budget.values + values, p.budget.bytes + bytes}
	if p.budget.exceeded() {
		p.errorf(at, "the file expands to over %d values or %d MB; use fewer aliases, variables or candidates", maxValues, maxExpandedBytes>>20)
	}
	return !p.budget.exceeded()
}

// spendCopy charges one more use of n, which may be nil.
func (p *parser) spendCopy(n *node) bool {
	if n == nil {
		return true
	}
	values, bytes := n.weight()
	return p.spend(n, values, bytes)
}

func (p *parser) errorf(at *node, format string, args ...any) {
	if !p.more {
		p.report(Problem{Line: at.line, Flag: at.flag, Field: at.field(), Message: fmt.Sprintf(format, args...)})
	}
}

func (p *parser) report(problem Problem) {
	switch {
	case slices.Contains(p.problems, problem): // as when several candidates share a field
	case len(p.problems) == maxProblems:
		p.more = true
	default:
		p.problems = append(p.problems, problem)
	}
}

func (p *parser) remarkf(at *node, format string, args ...any) {
	if len(p.remarks) == maxProblems {
		return
	}
	remark := task.Notice{Field: at.field(), Line: at.line, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(p.remarks, remark) {
		p.remarks = append(p.remarks, remark)
	}
}

// entries returns the values of a map whose keys the user chooses.
func (p *parser) entries(n *node) []*node {
	if n.absent() {
		return nil
	}
	if n.kind != mapKind {
		p.errorf(n, `expected a map; write "key: value" lines, indented below it, with a space after each colon`)
		return nil
	}
	if len(n.kids) > maxEntries {
		p.errorf(n, "has over %d entries; use fewer", maxEntries)
		return nil
	}
	return n.kids
}

// section checks that n is a map with no keys but the known ones, and reports whether it is a map.
func (p *parser) section(n *node, known ...string) bool {
	for _, kid := range p.entries(n) {
		if !slices.Contains(known, kid.key) && !p.more {
			word, _, _ := strings.Cut(kid.key, " ") // the rest may be a line that slipped out of a script
			p.report(Problem{Line: kid.line, Flag: kid.flag, Field: showKey(word), Message: unknownKey(kid, known)})
		}
	}
	return n.is(mapKind)
}

func unknownKey(n *node, known []string) string {
	top := n.parent.parent == nil
	inTask := !slices.Contains(known, "use_existing") && !slices.Contains(known, "access_mode")
	switch {
	case strings.ContainsFunc(n.key, func(r rune) bool { return r > unicode.MaxASCII && !unicode.IsPrint(r) }):
		return "the key holds a no-break space or an invisible character; type it and its indentation again"
	case !inTask:
	case top && slices.Contains(resourceKeys, n.key):
		return "belongs under resources; indent it there"
	case top && slices.Contains(headerKeys, n.key):
		return "belongs in a first document that holds only " + strings.Join(headerKeys, ", ") + " and ends with ---"
	case !top && n.flag == "" && slices.Contains(taskKeys, n.key):
		return "belongs at the top level; remove its indentation"
	}
	if before, _, found := strings.Cut(n.key, ":"); found && slices.Contains(known, before) {
		return "put a space after the colon"
	}
	if guess := cmp.Or(closest(n.key, known), synonym(n.key, known)); guess != "" {
		return "did you mean " + guess + "?"
	}
	public := slices.DeleteFunc(slices.Clone(known), func(k string) bool { return strings.HasPrefix(k, "_") })
	if top {
		return "unknown field; the fields are " + strings.Join(public, ", ")
	}
	return "unknown field of " + n.parent.field() + "; the fields are " + strings.Join(public, ", ")
}

// synonyms are what other schedulers, and older versions of SkyPilot, call a field.
var synonyms = map[string]string{
	"nodes": "num_nodes", "environment": "envs", "command": "run", "script": "run", "mounts": "file_mounts",
	"working_dir": "workdir", "mem": "memory", "image": "image_id", "spot": "use_spot", "disk": "disk_size",
	"spot_recovery": "job_recovery", "branch": "ref",
}

func synonym(key string, known []string) string {
	if slices.Contains(known, synonyms[key]) {
		return synonyms[key]
	}
	return ""
}

func (p *parser) list(n *node) []*node {
	if !n.absent() && n.kind != listKind {
		p.errorf(n, `expected a list; write [a, b], or a "- " line for each item`)
		return nil
	}
	return n.oneOrMany()
}

// text returns a scalar as it is written, so that `run: true` and `ref: 1.10` are what they look like.
func (p *parser) text(n *node) string {
	if n.absent() {
		return ""
	}
	if !n.scalar() {
		p.errorf(n, `expected text, not a list or a map; put it in quotes, or write several lines under "|"`)
	}
	return n.raw
}

// word returns text that goes on one line of a command or a message.
func (p *parser) word(n *node) string {
	s := p.text(n)
	if !p.checkWord(n, s) {
		return ""
	}
	return s
}

func (p *parser) checkWord(at *node, s string) bool {
	switch {
	case len(s) > maxPathLength:
		p.errorf(at, "is over %d bytes long; shorten it", maxPathLength)
	case strings.ContainsFunc(s, unicode.IsControl):
		p.errorf(at, "holds a line break or a control character; remove it")
	default:
		return true
	}
	return false
}

func (p *parser) words(items []*node) []string {
	var list []string
	for _, item := range items {
		list = append(list, p.word(item))
	}
	return list
}

func (p *parser) wordMap(n *node) map[string]string {
	var m map[string]string
	for _, kid := range p.entries(n) {
		put(&m, kid.key, p.word(kid))
	}
	return m
}

// put keeps an empty map nil, as it is after a JSON round trip.
func put[M ~map[string]V, V any](m *M, key string, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}

func (p *parser) boolean(n *node) bool {
	if !n.absent() && n.kind != boolKind {
		p.errorf(n, "expected true or false, without quotes")
	}
	return n.is(boolKind) && n.text == "True"
}

func (p *parser) integer(n *node, least, most int) int {
	if n.absent() {
		return 0
	}
	i, err := strconv.Atoi(strings.TrimSuffix(n.text, ".0"))
	if err != nil || i < least || i > most {
		p.errorf(n, "expected a whole number from %d to %d", least, most)
		return 0
	}
	return i
}

// choice returns the one of choices that n spells, in any case.
func (p *parser) choice(n *node, choices ...string) string {
	if n.absent() {
		return ""
	}
	if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, n.raw) }); i >= 0 {
		return choices[i]
	}
	if guess := closest(n.raw, choices); guess != "" {
		p.errorf(n, "unknown value; did you mean %s?", guess)
	} else {
		p.errorf(n, "expected one of %s", strings.Join(choices, ", "))
	}
	return ""
}

// require returns a map's value, and makes a problem of an absent one.
func (p *parser) require(n *node, key string) *node {
	kid := n.get(key)
	if kid.absent() {
		p.errorf(n, "has no %s; add it", key)
	}
	return kid
}

// noteLines records the line of each value under its dotted name.
func noteLines(lines *task.Lines, prefix string, values ...*node) {
	for _, n := range values {
		if n != nil && n.line > 0 {
			put(lines, prefix+n.key, n.line)
		}
	}
}
