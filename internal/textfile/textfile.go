// Package textfile reads text as people and their editors save it: UTF-8 with
// or without a byte order mark, UTF-16 with one, and any of the three line endings.
package textfile

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error says why bytes are not text that [Decode] reads.
type Error struct {
	Line   int
	Reason string // the cause and the fix
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Decode returns data as UTF-8 with "\n" line endings and no byte order mark.
// It does not guess at an encoding: a wrong guess would change a script
// or a password in silence. Its error is an [*Error].
func Decode(data []byte) (string, error) {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // it marks a fault with U+FFFD, and never fails
	text := newlines.Replace(string(decoded))
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", errorAfter(text[:i], "found a NUL byte, so this is not text, or it is UTF-32 or UTF-16 with no byte order mark, "+
			"as PowerShell's >> appends it; save the file as UTF-8")
	}
	if i := strings.IndexRune(text, utf8.RuneError); i >= 0 && !utf8.Valid(data) {
		return "", errorAfter(text[:i], "the text is not UTF-8 (it may be Windows-1252, Latin-1 or damaged UTF-16); save the file as UTF-8")
	}
	// Joining files leaves the later ones' marks at the starts of lines.
	return strings.ReplaceAll(strings.TrimLeft(text, bom), "\n"+bom, "\n"), nil
}

const bom = "\ufeff"

// "\r\r\n" is what a second conversion to CRLF leaves.
var newlines = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

func errorAfter(before, reason string) *Error {
	return &Error{Line: 1 + strings.Count(before, "\n"), Reason: reason}
}
