package ignore

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRulesThatMissAreWarnedOf(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{".skyignore", "a\r\ndata\\raw\r\n", `.skyignore:2: "\" does not separate folders`},
		{".skyignore", `"data"`, "quotes count as part of the name"},
		{".skyignore", "data/ # large", "give it a line of its own"},
		{".skyignore", "\\#a\nb\\*\nrun #2\n# “c”", ""},
		{".gitignore", "\xff\xfea\x00\r\x00\n\x00", ".gitignore is not UTF-8"},
		{".gitignore", "a\nb\x00\r\x00\n\x00", ".gitignore is not UTF-8"},
		{".gitignore", "caf\xe9\n", ".gitignore is not UTF-8"},
		{".gitignore", "\ufeffcafé\r\n", ""},
	} {
		root := t.TempDir()
		require.NoError(t, exec.CommandContext(t.Context(), "git", "init", "-q", root).Run())
		require.NoError(t, os.WriteFile(filepath.Join(root, c.file), []byte(c.text), 0o600))
		rules, err := Load(t.Context(), root)
		require.NoError(t, err)
		if c.want == "" {
			require.Empty(t, rules.Warnings, c.text)
			continue
		}
		require.Len(t, rules.Warnings, 1, c.text)
		require.Contains(t, rules.Warnings[0], c.want)
	}
}

func TestAnAccentMatchesInEitherForm(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, ".skyignore"), []byte("caf\u00e9\n/the\u0301*\n"), 0o600))
	rules, err := Load(t.Context(), root)
	require.NoError(t, err)
	for name, want := range map[string]bool{"a/cafe\u0301": true, "th\u00e9s": true, "cafe": false} {
		require.Equal(t, want, rules.Excludes(name, false), name)
	}
}
