package textfile_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/textfile"
)

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringMatching(`(key: [a-z é一世🚀\t]{0,6}\n{1,2}){0,5}`).Draw(t, "text")
		saved := strings.ReplaceAll(want, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r", "\r\r\n"}).Draw(t, "newline"))
		data := []byte(rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") + saved)
		if order := rapid.SampledFrom([]binary.AppendByteOrder{nil, binary.LittleEndian, binary.BigEndian}).Draw(t, "order"); order != nil {
			data = nil
			for _, unit := range utf16.Encode([]rune("\ufeff" + saved)) {
				data = order.AppendUint16(data, unit)
			}
		}
		got, err := textfile.Decode(data)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestOtherBytesAreRefusedWithTheirLine(t *testing.T) {
	for data, want := range map[string]string{
		"a\r\nb\r\ncaf\xe9":                       "line 3: the text is not UTF-8",
		"first line\nse\x00cond":                  "line 2: found a NUL",
		"\xff\xfe\x00\x00a\x00\x00\x00":           "UTF-32",
		"*.log\nd\x00a\x00t\x00a\x00\r\x00\n\x00": "line 2: found a NUL", // after PowerShell's >>
		"\xff\xfea\x00\n\x00b":                    "line 2: the text is not UTF-8",
		"\xff\xfea\x00\x3d\xd8a\x00a\x00":         "damaged UTF-16",
	} {
		_, err := textfile.Decode([]byte(data))
		require.ErrorContains(t, err, want)
	}
}

func TestAReplacementCharacterIsText(t *testing.T) {
	text, err := textfile.Decode([]byte("\ufeffgrep \ufffd"))
	require.NoError(t, err)
	require.Equal(t, "grep \ufffd", text)
}
