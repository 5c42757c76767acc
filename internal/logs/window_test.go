package logs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestWindowsPageThroughEveryLineInBothDirections(t *testing.T) {
	r, ids, _ := shelf(t)
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		var parts []Part
		for _, id := range rapid.SliceOfN(rapid.SampledFrom(append(ids, "")), 0, 4).Draw(t, "logs") {
			parts = append(parts, Part{Log: id, Line: "Attempt 2"})
		}
		var whole strings.Builder
		_, err := r.CopyParts(ctx, &whole, parts, 0)
		require.NoError(t, err)
		search, limit := rapid.SampledFrom([]string{"", "E", "z", "none"}).Draw(t, "search"), rapid.IntRange(1, 40).Draw(t, "limit")
		var want, forward, backward []Line
		var offset int64
		for raw := range strings.Lines(whole.String()) {
			if line := strings.TrimSuffix(raw, "\n"); strings.Contains(strings.ToLower(line), strings.ToLower(search)) {
				want = append(want, Line{offset, line[:min(len(line), maxShown)], max(0, len(line)-maxShown)})
			}
			offset += int64(len(raw))
		}

		text, err := r.Open(ctx, parts)
		require.NoError(t, err)
		var w Window
		for !w.AtEnd {
			w, err = text.After(ctx, w.End, limit, NewSieve(search, nil))
			require.NoError(t, err)
			require.LessOrEqual(t, len(w.Lines), limit)
			forward = append(forward, w.Lines...)
		}
		require.Equal(t, want, forward)
		require.EqualValues(t, strings.LastIndexByte(whole.String(), '\n')+1, w.End, "an unfinished line is read again")
		end := w.End
		for before := text.Size; before > 0; before = w.Start {
			w, err = text.Before(ctx, before, limit, NewSieve(search, nil))
			require.NoError(t, err)
			require.True(t, before < text.Size || w.AtEnd && w.End == end)
			backward = append(w.Lines, backward...)
		}
		require.Equal(t, want, backward)
	})
}

func TestOneWindowReadsLittleOfALongLog(t *testing.T) {
	text, err := Reader{}.Open(t.Context(), []Part{{Line: strings.Repeat("x", maxScanned+3*maxLine)}})
	require.NoError(t, err)
	w, err := text.After(t.Context(), 0, 100, NewSieve("y", nil))
	require.NoError(t, err)
	require.Equal(t, Window{End: maxScanned}, w)
	w, err = text.Before(t.Context(), text.Size, 1, NewSieve("", nil))
	require.NoError(t, err)
	require.Equal(t, []Line{{text.Size - maxLine, strings.Repeat("x", maxShown), maxLine - maxShown - 1}}, w.Lines)
}

func TestSieve(t *testing.T) {
	const dropped = "dropped"
	for _, c := range []struct {
		raw, search string
		rank        *int
		want        string
	}{
		{raw: "(a, pid=1) 1%\r2%\r\x1b[K  \r\n", want: "(a, pid=1) 2%"},
		{raw: "dos\r\n", want: "dos"},
		{raw: "old\rnew", search: "old", want: dropped},
		{raw: "\x1b[1;31mLoss\x1b[0m 3", search: "lOSS 3", want: "\x1b[1;31mLoss\x1b[0m 3"},
		{raw: "\x1b[31mx\x1b[", search: "31", want: dropped},
		{raw: "ÉPOQUE", search: "époque", want: "ÉPOQUE"},
		{raw: "(worker10, rank=10, pid=2, ip=x) a", rank: new(1), want: dropped},
		{raw: "(worker1, rank=1, pid=2, ip=x) a", rank: new(1), want: "(worker1, rank=1, pid=2, ip=x) a"},
		{raw: "(head, rank=0, pid=2) (x, rank=1, pid=2) a", rank: new(1), want: dropped},
		{raw: "(setup pid=2, ip=x) a", rank: new(0), want: dropped},
		{raw: "(setup pid=2) a", rank: new(0), want: "(setup pid=2) a"},
		{raw: "aloft: rank 0 failed", rank: new(1), want: "aloft: rank 0 failed"},
	} {
		line, kept := NewSieve(c.search, c.rank).sift([]byte(c.raw))
		if !kept {
			line = []byte(dropped)
		}
		require.Equal(t, c.want, string(line), "%q", c.raw)
	}
}
