package link

import (
	"bufio"
	"flag"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

func editorFor(keys string, screen io.Writer) *lineEditor {
	return &lineEditor{in: bufio.NewReader(iotest.OneByteReader(strings.NewReader(keys))), out: screen}
}

func TestCorrectionsLeaveWhatWasMeant(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		answers := rapid.SliceOfN(rapid.StringMatching(`[a-c1é€ \[]{1,6}`), 1, 3).Draw(t, "answers")
		var keys, screen strings.Builder
		for _, answer := range answers {
			keys.WriteString(rapid.SampledFrom([]string{"", "\x7f", "oops\x15"}).Draw(t, "start"))
			for _, r := range answer {
				keys.WriteString(string(r) + rapid.SampledFrom([]string{"", "é\x7f", "x\b", "\x1b[1;5D", "\x1bOA", "\x04"}).Draw(t, "slip"))
			}
			keys.WriteString(rapid.SampledFrom([]string{"\r", "\n", "\r\n"}).Draw(t, "enter"))
		}
		editor := editorFor(keys.String(), &screen)
		for _, want := range answers {
			got, err := editor.readLine(false)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		require.Empty(t, screen.String())
	})
}

func TestUnfinishedAnswers(t *testing.T) {
	for keys, want := range map[string]error{"12\x03": errInterrupted, "\x04": errInterrupted, "123": io.EOF} {
		_, err := editorFor(keys, io.Discard).readLine(true)
		require.ErrorIs(t, err, want)
	}
	_, err := editorFor(strings.Repeat("x", maxAnswer+1)+"\r", io.Discard).readLine(true)
	require.Equal(t, domain.ErrTooLarge, domain.KindOf(err))
}
