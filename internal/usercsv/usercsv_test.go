package usercsv

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

func TestReadsWhatSpreadsheetsSave(t *testing.T) {
	const plain = "username,password,role\nzoë,\"a,b;\"\"€\",admin\nbo,,\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("username\tpassword\trole\r\nzoë\t\"a,b;\"\"€\"\tadmin\r\nbo\t\t\r\n")
	require.NoError(t, err)
	for name, file := range map[string]string{
		"plain":          plain,
		"BOM and CRLF":   "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16, tabs":   utf16,
		"Windows-1252":   strings.NewReplacer("ë", "\xeb", "€", "\x80").Replace(plain),
		"semicolons":     "Role;User Name;PASSWORD;\nAdmin;zoë;\"a,b;\"\"€\";\n;;;\n;bo;;\n;;;\n",
		"sep= line":      "sep=:\nusername:password:role\nzoë:\"a,b;\"\"€\":admin\nbo::",
		"title, notes":   "Our lab,,,\n\nusername, password, role, room\n zoë , \"a,b;\"\"€\", admin, 12\nbo,,\n",
		"joined exports": strings.Replace(plain, "bo", "username,password,role\nbo", 1),
	} {
		rows, err := Read([]byte(file))
		require.NoError(t, err, name)
		require.Len(t, rows, 2, name)
		rows[0].Line, rows[1].Line = 0, 0
		require.Equal(t, []Row{{Name: "zoë", Password: `a,b;"€`, Role: domain.RoleAdmin}, {Name: "bo"}}, rows, name)
	}
}

func TestFaultsGiveTheLineAndNoCell(t *testing.T) {
	const top = "sep=,\nusername,password,role\n\n"
	for file, want := range map[string]string{
		"":                                  "line 1: found no header",
		"```csv\nusername\nada\n```\n":      "line 4: this is a Markdown code fence",
		"ada,sesame,user\n":                 "line 1: found no header",
		"PK\x03\x04sesame":                  "line 1: this is a workbook",
		"username,sesame,role\n":            "line 1: the header has no password column, and column 2",
		"username,role,role\n":              "line 1: the header has two role columns",
		"username,password,\na,x,sesame\n":  "line 2: the row has more cells",
		top:                                 "line 2: there are no users",
		top + "ada,user,sesame":             "line 4: the role is unknown",
		top + "ada,open,user,sesame":        "line 4: the row has more cells",
		top + "ada,sesame":                  "line 4: the row ends before its role",
		top + ",sesame,user":                "line 4: the username is empty",
		top + "ada,\"sesame,user\nbo,,":     "line 4: a quotation mark",
		top + "ada,\"sesame\nx\",user":      "line 4: the password holds a line break",
		top + "ada,sesame\ufffd,user":       "line 4: a character of the password was lost",
		top + "ada,1.23457E+11,user":        "line 4: a spreadsheet took the password",
		top + "ada,sesame,\nAda,sesame,\n":  "line 5: this username is on line 4 too",
		"\ufeff" + top + "ada,sesame\xeb,,": "line 4: the text is not UTF-8",
	} {
		_, err := Read([]byte(file))
		require.ErrorContains(t, err, want, file)
		require.NotContains(t, err.Error(), "sesame")
	}
}

func TestWrittenTextStaysTextAndReadsBack(t *testing.T) {
	require.Equal(t, "username,password,role\n'007,$2a$10$x,user\n\"'=a;b\",,\n",
		Write([]Row{{Name: "007", Password: "$2a$10$x", Role: domain.RoleUser}, {Name: "=a;b"}}))
	text := rapid.StringOfN(rapid.RuneFrom([]rune(`'"=+-@,;| 07eé$`)), 1, 6, -1).Filter(func(s string) bool { return s == strings.TrimSpace(s) })
	rapid.Check(t, func(t *rapid.T) {
		var rows []Row
		for i, name := range rapid.SliceOfNDistinct(text, 1, 5, strings.ToLower).Draw(t, "names") {
			rows = append(rows, Row{Line: i + 2, Name: name, Password: text.Draw(t, "password"), Role: rapid.SampledFrom(domain.Roles).Draw(t, "role")})
		}
		file := Write(rows)
		got, err := Read([]byte(file))
		require.NoError(t, err)
		require.Equal(t, rows, got)
		records, err := csv.NewReader(strings.NewReader(file)).ReadAll()
		require.NoError(t, err)
		for _, record := range records {
			require.NotContains(t, "=+-@", record[0][:1])
			require.NotContains(t, "=+-@", record[1][:1])
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, separator := range []string{",", ";", "\t", "\x00", "\xff"} {
		f.Add(fmt.Appendf(nil, "sep=%s\nusername%[1]spassword\nada%[1]s\"x\"\n", separator))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if rows, err := Read(data); err != nil {
			require.IsType(t, &textfile.Error{}, err)
		} else {
			require.NotEmpty(t, rows)
		}
	})
}
