package store

import (
	"strconv"
	"strings"
)

// filter builds a WHERE clause. In a condition, each ? stands for the next argument.
type filter struct {
	conditions []string
	args       []any
}

func (f *filter) and(condition string, args ...any) *filter {
	var text strings.Builder
	for _, arg := range args {
		before, after, _ := strings.Cut(condition, "?")
		f.args = append(f.args, arg)
		text.WriteString(before + "$" + strconv.Itoa(len(f.args)))
		condition = after
	}
	f.conditions = append(f.conditions, "("+text.String()+condition+")")
	return f
}

// andIn requires column to be one of values, unless there are none.
func andIn[T any](f *filter, column string, values []T) {
	if len(values) == 0 {
		return
	}
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v
	}
	f.and(column+" IN (?"+strings.Repeat(", ?", len(values)-1)+")", args...)
}

// andNotIn requires column to be none of values.
func andNotIn(f *filter, column string, values []string) *filter {
	andIn(f, column+" NOT", values)
	return f
}

func (f *filter) String() string {
	if len(f.conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(f.conditions, " AND ")
}

func where(condition string, args ...any) *filter { return new(filter).and(condition, args...) }

// placeholders returns the parameters of some rows of VALUES.
func placeholders(rows, columns int) string {
	var text strings.Builder
	for n := range rows * columns {
		if n%columns == 0 && n > 0 {
			text.WriteString("), (")
		} else if n > 0 {
			text.WriteString(", ")
		}
		text.WriteString("$" + strconv.Itoa(n+1))
	}
	return "(" + text.String() + ")"
}

// atMost limits a query, unless rows is negative.
func atMost(rows int) string {
	if rows < 0 {
		return ""
	}
	return " LIMIT " + strconv.Itoa(rows)
}
