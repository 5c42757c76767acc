package task

import (
	"cmp"
	"slices"
	"strconv"
)

// Notice is something that a well-formed task file says and its author should
// hear about, mostly a field that Aloft cannot honour. It holds no secret.
type Notice struct {
	Field   string `json:"field"`          // dotted, such as "resources.ports"
	Line    int    `json:"line,omitempty"` // 0: set by a flag
	Message string `json:"message"`        // the cause and the way out, to follow the field's name
	Refuse  bool   `json:"refuse,omitempty"`
}

// Text is "field: message".
func (n Notice) Text() string { return n.Field + ": " + n.Message }

// In is "filename:line: field: message", less the parts that are not known.
func (n Notice) In(filename string) string {
	switch {
	case filename == "":
		return n.Text()
	case n.Line == 0:
		return filename + ": " + n.Text()
	}
	return filename + ":" + strconv.Itoa(n.Line) + ": " + n.Text()
}

// Notices covers the file as a whole, but not its tasks.
func (f *File) Notices() []Notice { return slices.Clone(f.Remarks) }

// ClusterNotices is what a plain launch or exec adds, for the file, its tasks and their candidates.
func (f *File) ClusterNotices() []Notice {
	all := notices(f.clusterGaps(), f.Lines)
	for i := range f.Tasks {
		t := &f.Tasks[i]
		all = append(all, notices(t.clusterGaps(), t.Lines)...)
		for _, r := range t.Candidates {
			all = append(all, notices(r.clusterGaps(), r.Lines)...)
		}
	}
	return inOrder(all)
}

// JobNotices is what a managed job adds, likewise.
func (f *File) JobNotices() []Notice {
	var all []Notice
	for i := range f.Tasks {
		all = append(all, notices([]gap{f.Tasks[i].poolGap()}, f.Tasks[i].Lines)...)
		for _, r := range f.Tasks[i].Candidates {
			all = append(all, notices(r.jobGaps(), r.Lines)...)
		}
	}
	return inOrder(all)
}

// Notices covers the task, but not its candidates or its unset variables.
func (t *Task) Notices() []Notice {
	return notices(t.gaps(), t.Lines)
}

// Notices covers one candidate. A launch skips a candidate that has a refusal.
func (r Resources) Notices() []Notice { return notices(r.gaps(), r.Lines) }

// AllNotices is what validation shows: the notices of the file, of its tasks and
// of their candidates, and the unset variables, each once and in the order of their lines.
func (f *File) AllNotices() []Notice {
	all := f.Notices()
	if len(f.Tasks) > 0 && f.Tasks[0].Pool != nil {
		all = append(all, f.PoolNotices()...)
	}
	for i := range f.Tasks {
		t := &f.Tasks[i]
		all = append(all, t.Notices()...)
		for _, v := range t.Unset {
			all = append(all, v.notice())
		}
		for _, r := range t.Candidates {
			all = append(all, r.Notices()...)
		}
	}
	return inOrder(all)
}

// inOrder sorts notices by line, and keeps each once.
func inOrder(all []Notice) []Notice {
	slices.SortFunc(all, func(a, b Notice) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(all)
}

func notices(rows []gap, lines Lines) []Notice {
	var list []Notice
	for _, g := range rows {
		if g.applies {
			list = append(list, Notice{Field: g.field, Line: lines[g.field], Message: g.message, Refuse: g.refuse})
		}
	}
	return list
}
