// Package textfile reads text as people and their editors save it: UTF-8 with
// or without a byte order mark, UTF-16 in either byte order with or without
// one, and any of the three line endings.
package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Error says why bytes are not text that [Decode] reads.
type Error struct {
	Line   int
	Reason string // the cause and the fix
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Decode returns data as UTF-8 with "\n" line endings and no byte order mark.
// It does not guess at legacy encodings: a wrong guess would change a script
// or a password in silence. Its error is an [*Error].
func Decode(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		return "", &Error{Line: 1, Reason: "the file is UTF-32; save it as UTF-8"}
	}
	text := string(data)
	if order := utf16Order(data); order != nil {
		var whole bool
		if text, whole = fromUTF16(data, order); !whole {
			return "", errorAfter(text, "the UTF-16 text is damaged or cut short; save the file again, as UTF-8")
		}
	}
	for i, r := range text {
		switch {
		case r == 0:
			return "", errorAfter(text[:i], "found a NUL byte, so this is not a text file; remove the byte, or save the file as UTF-8")
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			return "", errorAfter(text[:i], "the text is not UTF-8 (it may be Windows-1252 or Latin-1); save the file as UTF-8")
		}
	}
	// Joining files leaves the later ones' marks at the starts of lines.
	return strings.ReplaceAll(strings.TrimLeft(newlines.Replace(text), bom), "\n"+bom, "\n"), nil
}

const bom = "\ufeff"

// "\r\r\n" is what a second conversion to CRLF leaves.
var newlines = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

func errorAfter(before, reason string) *Error {
	return &Error{Line: 1 + strings.Count(newlines.Replace(before), "\n"), Reason: reason}
}

// utf16Order returns the byte order of UTF-16 data, or nil for other data.
// Without a mark it goes by the zero bytes, which UTF-8 text never has and which
// every ASCII character, such as a line break, puts on the same side in UTF-16.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return binary.BigEndian
	}
	var zeros [2]int
	for i, b := range data {
		if b == 0 {
			zeros[i%2]++
		}
	}
	// A stray NUL in UTF-8 is not enough: a quarter of the characters must be ASCII.
	switch enough := len(data) / 8; {
	case zeros[1] > zeros[0] && zeros[1] > enough:
		return binary.LittleEndian
	case zeros[0] > zeros[1] && zeros[0] > enough:
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 decodes data up to its first fault, and reports whether there was none.
func fromUTF16(data []byte, order binary.ByteOrder) (text string, whole bool) {
	var out strings.Builder
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				return out.String(), false
			}
			data = data[2:]
			if r = utf16.DecodeRune(r, rune(order.Uint16(data))); r == unicode.ReplacementChar {
				return out.String(), false
			}
		}
		out.WriteRune(r)
	}
	return out.String(), len(data) == 0
}
