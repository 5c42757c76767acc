package poddir

import (
	"bytes"
	"regexp"
	"strconv"
	"unicode/utf8"
)

// Nothing can exec into a pod that has finished, so the head pod prints its records as they grow.
// Each line says where it belongs, since Kubernetes keeps only the last part of the output:
//
//	journal@0 {"v":1,…}
//	job-1@0 (task, pid=7) a line of text
//	job-1@29="any other bytes, quoted as in Go"

// Journal stands for the journal where a job's id would name its log.
const Journal = 0

// MaxPiece is the most data that one line carries.
const MaxPiece = 8 << 10

// Piece is part of the journal or of a job's log.
type Piece struct {
	Job    int
	Offset int64
	Data   []byte
}

// End is the offset after the piece.
func (p Piece) End() int64 { return p.Offset + int64(len(p.Data)) }

// AppendLines appends the lines that carry a piece of any size. An event of the journal is never split.
func (p Piece) AppendLines(out []byte) []byte {
	for line := range bytes.Lines(p.Data) {
		for len(line) > 0 {
			part := line
			if p.Job != Journal {
				part = line[:min(len(line), MaxPiece)]
				out = strconv.AppendInt(append(out, "job-"...), int64(p.Job), 10)
			} else {
				out = append(out, "journal"...)
			}
			out = strconv.AppendInt(append(out, '@'), p.Offset, 10)
			// Container runtimes may rewrite what is not plain text.
			if part[len(part)-1] == '\n' && utf8.Valid(part) && !bytes.ContainsAny(part, "\r\x00") {
				out = append(append(out, ' '), part...)
			} else {
				out = append(strconv.AppendQuote(append(out, '='), string(part)), '\n')
			}
			line, p.Offset = line[len(part):], p.Offset+int64(len(part))
		}
	}
	return out
}

var lineStart = regexp.MustCompile(`^(?:journal|job-([1-9]\d{0,8}))@(\d{1,18})([ =])`)

// ParseLine reads a line, with its newline, that [Piece.AppendLines] wrote. It reports false for any other.
func ParseLine(line []byte) (Piece, bool) {
	start := lineStart.FindSubmatch(line)
	if start == nil || line[len(line)-1] != '\n' {
		return Piece{}, false
	}
	var p Piece
	p.Job, _ = strconv.Atoi(string(start[1])) // digits, or none for the journal
	p.Offset, _ = strconv.ParseInt(string(start[2]), 10, 64)
	rest := line[len(start[0]):]
	if start[3][0] == ' ' {
		p.Data = bytes.Clone(rest)
		return p, true
	}
	text, err := strconv.Unquote(string(rest[:len(rest)-1]))
	p.Data = []byte(text)
	return p, err == nil
}
