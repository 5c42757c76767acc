package cli

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var (
	fancy = screen{live: true, colored: true}
	sgr   = regexp.MustCompile("\x1b\\[[0-9]+m")
)

// writeInPieces cuts text at drawn points, as a network does.
func writeInPieces(t *rapid.T, w io.Writer, text string) {
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(t, "piece")
		_, err := w.Write([]byte(text[:n]))
		require.NoError(t, err)
		text = text[n:]
	}
}

func TestScreenOf(t *testing.T) {
	primary, terminal, err := pty.Open()
	require.NoError(t, err)
	defer primary.Close()
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	require.Equal(t, fancy, screenOf(terminal))
	require.Equal(t, screen{}, screenOf(&strings.Builder{}))
	t.Setenv("NO_COLOR", "1")
	require.Equal(t, screen{live: true}, screenOf(terminal))
	t.Setenv("TERM", "dumb")
	require.Equal(t, screen{}, screenOf(terminal))
}

func TestRanksAreColouredHoweverTheLogIsCut(t *testing.T) {
	const log = "(head, rank=0, pid=1) a (task, pid=2)\n(worker1, rank=1, pid=22, ip=10.0.0.1) b\r(setup pid=3) c\n(an aside) d\n(train, pid=4) \n(open"
	const want = "\x1b[36m(head, rank=0, pid=1)\x1b[0m a (task, pid=2)\n\x1b[35m(worker1, rank=1, pid=22, ip=10.0.0.1)\x1b[0m b\r" +
		"\x1b[36m(setup pid=3)\x1b[0m c\n(an aside) d\n\x1b[36m(train, pid=4)\x1b[0m \n(open"
	rapid.Check(t, func(t *rapid.T) {
		var out strings.Builder
		w, flush := (&console{stdout: &out, outs: fancy}).jobOutput()
		writeInPieces(t, w, log)
		require.NoError(t, flush())
		require.Equal(t, want, out.String())
	})
}

func TestColouringOnlyAddsColour(t *testing.T) {
	pieces := []string{"(", ")", "\n", "\r", "(t, pid=1)", "\xff", "é", strings.Repeat("x", maxPrefix)}
	rapid.Check(t, func(t *rapid.T) {
		log := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "log"), "")
		var out strings.Builder
		w, flush := (&console{stdout: &out, outs: fancy}).jobOutput()
		writeInPieces(t, w, log)
		require.LessOrEqual(t, len(w.(*rankWriter).held), maxPrefix)
		require.NoError(t, flush())
		require.Equal(t, log, sgr.ReplaceAllString(out.String(), ""))
	})
}

func TestPhasesInAPipe(t *testing.T) {
	long := strings.Repeat("x", 2*maxLogLine)
	log := "→ Provisioning\n$ sbatch job.sh\n$ " + long + "\n" + long + "\n✓ Provisioned (0.12s)\nhalf"
	rapid.Check(t, func(t *rapid.T) {
		details := rapid.Bool().Draw(t, "details")
		var out strings.Builder
		w := (&console{stderr: &out}).phasesOnStderr(details)
		writeInPieces(t, w, log)
		require.NoError(t, w.Close())
		want := "→ Provisioning\n" + long + "\n✓ Provisioned (0.12s)\nhalf\n"
		if details {
			want = log + "\n"
		}
		require.True(t, want == out.String())
	})
}

func TestPhasesOnATerminal(t *testing.T) {
	var out strings.Builder
	w := (&console{stderr: &out, errs: screen{live: true}}).phasesOnStderr(false)
	_, err := io.WriteString(w, "→ Provisioning\n! slow\n✓ Provisioned (1s)\n→ Syncing\n→ Submitting\n")
	require.NoError(t, err)
	require.NoError(t, w.Close())
	require.Regexp(t, `[⠀-⣿] Provisioning \(`, out.String())
	var visible []string
	for line := range strings.SplitSeq(out.String(), "\n") {
		draws := strings.Split(line, eraseLine)
		visible = append(visible, draws[len(draws)-1])
	}
	require.Equal(t, []string{"! slow", "✓ Provisioned (1s)", "→ Syncing", "→ Submitting", ""}, visible)
}

func TestTable(t *testing.T) {
	tab := newTable("NAME", statusColumn, "NOTE")
	tab.add("学習", "UP", "two\nlines\x1b[2J", "left out")
	tab.add("longer", "FAILED_SETUP", "")
	const want = "NAME    STATUS        NOTE\n学習    UP            two lines [2J\nlonger  FAILED_SETUP  -"
	require.Equal(t, want, tab.render(screen{}))
	require.Equal(t, want, sgr.ReplaceAllString(tab.render(fancy), ""))
	require.Contains(t, tab.render(fancy), "\x1b[32mUP\x1b[0m")
	require.Contains(t, tab.render(fancy), "\x1b[31mFAILED_SETUP\x1b[0m")
}

func TestTruncateFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, columns := rapid.StringOf(rapid.RuneFrom([]rune("a学e\u0301"))).Draw(t, "text"), rapid.IntRange(1, 20).Draw(t, "columns")
		got := truncate(text, columns)
		require.LessOrEqual(t, textWidth(got), columns)
		require.True(t, strings.HasPrefix(text, strings.TrimSuffix(got, "…")))
	})
}

func TestFormatDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0.0s", 1200 * time.Millisecond: "1.2s", 59 * time.Second: "59s",
		61 * time.Second: "1m 1s", 90 * time.Minute: "1h 30m", 49 * time.Hour: "2d 1h",
	} {
		require.Equal(t, want, formatDuration(d))
	}
}
