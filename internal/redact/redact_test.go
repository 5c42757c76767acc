package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestString(t *testing.T) {
	r := New([]string{"abc", "abcd", "cdef", "token\n", "first line\r\n  second line\n}"})
	for in, want := range map[string]string{
		"abc":                            "abc",
		"xabcdefx":                       "x<redacted>x",
		"abcdabcd":                       "<redacted><redacted>",
		"token\nnext":                    "<redacted>\nnext",
		"second line, first line }":      "<redacted>, <redacted> }",
		"first line\r\n  second line\n}": "<redacted>",
	} {
		require.Equal(t, want, r.String(in))
	}
}

func TestWriterHoldsOnlyWhatCouldBeASecret(t *testing.T) {
	var out strings.Builder
	w := New([]string{"hunter2"}).Writer(&out)
	_, err := w.Write([]byte("50% hun"))
	require.NoError(t, err)
	require.Equal(t, "50% ", out.String())
	require.NoError(t, w.Close())
	require.Equal(t, "50% hun", out.String())
}

func TestAnyChunkingHidesExactlyTheSecrets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching(`[xy]{4,7}`), 0, 3).Draw(t, "secrets")
		chunks := rapid.SliceOf(rapid.StringMatching(`[xy]{0,9} ?`)).Draw(t, "chunks")
		var out strings.Builder
		w := New(secrets).Writer(&out)
		for _, chunk := range chunks {
			_, err := w.Write([]byte(chunk))
			require.NoError(t, err)
		}
		require.NoError(t, w.Close())

		text := strings.Join(chunks, "")
		var public []byte
		for i, hiddenTo := 0, 0; i < len(text); i++ {
			for _, s := range secrets {
				if strings.HasPrefix(text[i:], s) {
					hiddenTo = max(hiddenTo, i+len(s))
				}
			}
			if i >= hiddenTo {
				public = append(public, text[i])
			}
		}
		require.Equal(t, string(public), strings.ReplaceAll(out.String(), Marker, ""))
		require.Equal(t, New(secrets).String(text), out.String())
	})
}
