// Package usercsv reads a list of users as spreadsheets save it, and writes one that
// they open as text. No error quotes a cell: a password may be in any of them.
package usercsv

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

// Row is one user.
type Row struct {
	Line     int // where it starts in the file; [Write] ignores it
	Name     string
	Password string      // or its hash; may be empty
	Role     domain.Role // empty, or one of [domain.Roles]
}

const (
	nameColumn     = "username"
	passwordColumn = "password"
	roleColumn     = "role"

	// maxPreamble is how many lines, such as a title, may come before the header.
	maxPreamble = 20
)

var (
	columns = []string{nameColumn, passwordColumn, roleColumn}

	// A spreadsheet takes a cell that starts so for a formula, and changes a name such as 007 or 1-2.
	// An apostrophe in front keeps it text, so text that already looks guarded gets another.
	formula    = regexp.MustCompile(`^'*[=+\-@＝＋－＠]`)
	numberlike = regexp.MustCompile(`^'*\d[\d.,:/eE+-]*$`)
	// What is left of a cell that a spreadsheet did change.
	mangled = regexp.MustCompile(`^(\d[.,]\d+E\+\d+|#(NAME\?|VALUE!|REF!|DIV/0!|ERROR!)|Err:5\d\d)$`)

	separatorLine = regexp.MustCompile(`^(?i)"?sep=([^"\n])"?[,;\t]*\n`)
)

func faultf(line int, format string, args ...any) error {
	return &textfile.Error{Line: line, Reason: fmt.Sprintf(format, args...)}
}

// Decode returns a file's text. One that is not Unicode is taken for Windows-1252, which
// is what Excel's plain "CSV" is in the Americas and western Europe; guessed reports that.
func Decode(data []byte) (text string, guessed bool, err error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return "", false, faultf(1, "this is a workbook; save its sheet as CSV")
	}
	if text, err = textfile.Decode(data); err == nil || bytes.IndexByte(data, 0) >= 0 || bytes.HasPrefix(data, []byte("\ufeff")) {
		return text, false, err
	}
	if data, err = charmap.Windows1252.NewDecoder().Bytes(data); err == nil {
		text, err = textfile.Decode(data)
	}
	return text, true, err
}

// Read returns the users of a file, of which there is at least one. Blank rows, other
// columns and the spaces around a cell are left out. Its error is a [*textfile.Error].
func Read(data []byte) ([]Row, error) {
	text, _, err := Decode(data)
	if err != nil {
		return nil, err
	}
	s, err := findSheet(text)
	if err != nil {
		return nil, err
	}
	var rows []Row
	lineOf := map[string]int{}
	for {
		cells, line, err := s.next()
		switch {
		case errors.Is(err, io.EOF) && rows == nil:
			return nil, faultf(s.skipped+1, "there are no users below the header; add a row for each")
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return nil, err
		case filled(cells) == 0 || slices.Equal(headings(cells), s.header): // joined files repeat the header
			continue
		case cells[0] == "```":
			return nil, faultf(line, "this is a Markdown code fence; remove it, and the opening one")
		}
		row, err := s.row(cells, line)
		if err != nil {
			return nil, err
		}
		name := strings.ToLower(row.Name)
		if first, twice := lineOf[name]; twice {
			return nil, faultf(line, "this username is on line %d too; keep one of the rows", first)
		}
		lineOf[name], rows = line, append(rows, row)
	}
}

// sheet is a file from its header on.
type sheet struct {
	reader  *csv.Reader
	skipped int // lines before the header
	header  []string
}

// findSheet looks for the header, which also shows the separator.
func findSheet(text string) (*sheet, error) {
	separators, skipped := ",;\t|", 0
	if m := separatorLine.FindStringSubmatch(text); m != nil {
		separators, skipped, text = m[1], 1, text[len(m[0]):]
	}
	for ; text != "" && skipped <= maxPreamble; skipped++ {
		for _, separator := range separators {
			s := &sheet{reader: csv.NewReader(strings.NewReader(text)), skipped: skipped}
			s.reader.Comma, s.reader.FieldsPerRecord, s.reader.TrimLeadingSpace = separator, -1, !unicode.IsSpace(separator)
			cells, line, err := s.next()
			if s.header = headings(cells); err == nil && slices.Contains(s.header, nameColumn) {
				return s, s.checkHeader(line)
			}
		}
		_, text, _ = strings.Cut(text, "\n")
	}
	return nil, faultf(1, "found no header; start the file with the line %s", strings.Join(columns, ","))
}

func headings(cells []string) []string {
	header := make([]string, len(cells))
	for i, cell := range cells {
		header[i] = strings.NewReplacer(" ", "", "_", "", "-", "").Replace(strings.ToLower(cell))
	}
	return header
}

func filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// checkHeader lets a column be missing only if no other may be a misspelling of it.
func (s *sheet) checkHeader(line int) error {
	other := slices.IndexFunc(s.header, func(h string) bool { return h != "" && !slices.Contains(columns, h) })
	for _, column := range columns {
		switch i := slices.Index(s.header, column); {
		case i < 0 && other >= 0:
			return faultf(line, "the header has no %s column, and column %d is unknown; rename that, or add an empty %[1]s column", column, other+1)
		case i >= 0 && slices.Contains(s.header[i+1:], column):
			return faultf(line, "the header has two %s columns; keep one", column)
		}
	}
	return nil
}

func (s *sheet) next() (cells []string, line int, err error) {
	cells, err = s.reader.Read()
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, 0, faultf(s.skipped+bad.StartLine, `a quotation mark is out of place; put the whole cell in quotes, and write "" for each one in it`)
	} else if err != nil {
		return nil, 0, err
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	line, _ = s.reader.FieldPos(0)
	return cells, s.skipped + line, nil
}

func (s *sheet) row(cells []string, line int) (Row, error) {
	for i, cell := range cells {
		if cell != "" && (i >= len(s.header) || i > 0 && filled(s.header[i:]) == 0) {
			return Row{}, faultf(line, "the row has more cells than the header; put a cell that holds %q in quotes", s.reader.Comma)
		}
	}
	value := map[string]string{}
	for _, column := range columns {
		switch i := slices.Index(s.header, column); {
		case i < 0:
		case i >= len(cells):
			return Row{}, faultf(line, "the row ends before its %s; give every column, with %q between them, even an empty one", column, s.reader.Comma)
		case strings.ContainsFunc(cells[i], unicode.IsControl):
			return Row{}, faultf(line, "the %s holds a line break or another control character; remove it", column)
		case strings.ContainsRune(cells[i], utf8.RuneError):
			return Row{}, faultf(line, "a character of the %s was lost to a wrong encoding; type it again, and save the file as UTF-8", column)
		case mangled.MatchString(cells[i]):
			return Row{}, faultf(line, "a spreadsheet took the %s for a number or a formula; format the column as text, and type it again", column)
		default:
			value[column] = unguard(column, cells[i])
		}
	}
	row := Row{Line: line, Name: value[nameColumn], Password: value[passwordColumn], Role: domain.Role(strings.ToLower(value[roleColumn]))}
	if row.Name == "" {
		return Row{}, faultf(line, "the username is empty; give one, or remove the row")
	} else if row.Role != "" && !slices.Contains(domain.Roles, row.Role) {
		return Row{}, faultf(line, "the role is unknown; use admin, user or viewer, or leave it empty")
	}
	return row, nil
}

func needsGuard(column, text string) bool {
	return formula.MatchString(text) || column == nameColumn && numberlike.MatchString(text)
}

func guard(column, text string) string {
	if needsGuard(column, text) {
		return "'" + text
	}
	return text
}

func unguard(column, cell string) string {
	if needsGuard(column, cell) {
		return strings.TrimPrefix(cell, "'")
	}
	return cell
}

// Write returns a file that [Read] takes back, in which no cell is a formula.
func Write(rows []Row) string {
	// Not csv.Writer: it leaves a semicolon bare, where many spreadsheets would start a new cell.
	cell := func(column, text string) string {
		if text = guard(column, text); strings.ContainsAny(text, "\",;|\t\r\n ") {
			return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
		}
		return text
	}
	var out strings.Builder
	out.WriteString(strings.Join(columns, ",") + "\n")
	for _, row := range rows {
		fmt.Fprintf(&out, "%s,%s,%s\n", cell(nameColumn, row.Name), cell(passwordColumn, row.Password), row.Role)
	}
	return out.String()
}
