package taskfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

// maxProblems is how many problems one [Error] lists, and how many remarks one file gets.
const maxProblems = 20

// Problem is one fault in a file or a flag.
type Problem struct {
	Line    int    `json:"line,omitempty"`  // 0: the file as a whole, or a flag
	Flag    string `json:"flag,omitempty"`  // such as "--cpus", when a flag is at fault
	Field   string `json:"field,omitempty"` // dotted, or a misspelt key alone
	Message string `json:"message"`         // the cause and the likely fix
}

// Error lists what is wrong with a file, in the order of its lines. It quotes
// neither the file's lines nor a secret. [domain.KindOf] gives [domain.ErrInvalid].
type Error struct {
	Filename string
	Problems []Problem
	More     bool // there are further problems
}

// Error has one line for each problem: "t.yaml:4: acclerators: did you mean accelerators?".
func (e *Error) Error() string {
	lines := make([]string, 0, len(e.Problems)+1)
	for _, p := range e.Problems {
		var parts []string
		switch {
		case p.Flag != "":
			parts = append(parts, p.Flag)
		case e.Filename != "" && p.Line > 0:
			parts = append(parts, e.Filename+":"+strconv.Itoa(p.Line))
		case e.Filename != "":
			parts = append(parts, e.Filename)
		case p.Line > 0:
			parts = append(parts, "line "+strconv.Itoa(p.Line))
		}
		if p.Field != "" {
			parts = append(parts, p.Field)
		}
		lines = append(lines, strings.Join(append(parts, p.Message), ": "))
	}
	if e.More {
		lines = append(lines, "there are more problems; mend these first")
	}
	return strings.Join(lines, "\n")
}

// Unwrap gives the same message as a [domain.Error].
func (e *Error) Unwrap() error { return domain.Errorf(domain.ErrInvalid, "%s", e.Error()) }

func oneProblem(filename string, line int, format string, args ...any) *Error {
	return &Error{Filename: filename, Problems: []Problem{{Line: line, Message: fmt.Sprintf(format, args...)}}}
}

// decodeText checks the size of data and decodes it.
func decodeText(filename string, data []byte) (string, error) {
	if len(data) > MaxBytes {
		return "", tooLarge(filename)
	}
	text, err := textfile.Decode(data)
	if bad, ok := errors.AsType[*textfile.Error](err); ok {
		return "", oneProblem(filename, bad.Line, "%s", bad.Reason)
	}
	return text, err
}

func tooLarge(filename string) *Error {
	return oneProblem(filename, 0, "the file is over the limit of 1 MB (%d bytes); move long scripts and data into the workdir", MaxBytes)
}

// show makes a key or a value from the file fit to print: short, on one line, and with no terminal codes.
func show(s string) string {
	s = shorten(s)
	if s == "" || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

func shorten(s string) string {
	const longest = 80
	if len(s) <= longest {
		return s
	}
	return strings.ToValidUTF8(s[:longest], "") + "…"
}

// closest returns the choice that word is most likely a misspelling of, or "".
func closest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/3+1, 3)+1
	for _, c := range choices {
		if len(word) > len(c)+least || strings.HasPrefix(c, "_") {
			continue
		}
		if d := levenshtein.ComputeDistance(word, strings.ToLower(c)); d < least && d < len(c) {
			best, least = c, d
		}
	}
	return best
}
