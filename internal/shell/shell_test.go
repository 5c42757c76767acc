package shell

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestShellReadsTheWordsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("a=-/ \t\n'\"\\$`*?~#;&|<>(){}!é"))), 1, 5).Draw(t, "words")
		out, err := exec.Command("sh", "-c", `printf '%s\0' `+Join(words...)).Output()
		require.NoError(t, err)
		require.Equal(t, strings.Join(words, "\x00")+"\x00", string(out))

		require.NotContains(t, Line(words...), "\n")
		if _, err := exec.LookPath("bash"); err == nil {
			again, err := exec.Command("bash", "-c", `printf '%s\0' `+Line(words...)).Output()
			require.NoError(t, err)
			require.Equal(t, out, again)
		}
	})
}
