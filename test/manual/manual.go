// Package manual reads the README and the pages under docs/, so that tests can run and check what they say.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root is the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Page is a Markdown file.
type Page struct {
	Path   string // from [Root]
	Prose  string // all but the fenced blocks
	Blocks []Block
}

// Block is a fenced block.
type Block struct{ Language, Text string }

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// Read reads the page at a path from [Root].
func Read(t testing.TB, path string) Page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), path))
	require.NoError(t, err)
	return parse(path, string(text))
}

func parse(path, text string) Page {
	p := Page{Path: path, Prose: fenced.ReplaceAllString(text, "")}
	for _, m := range fenced.FindAllStringSubmatch(text, -1) {
		p.Blocks = append(p.Blocks, Block{Language: m[1], Text: m[2]})
	}
	return p
}

// Pages is the README and every page under docs/.
func Pages(t testing.TB) []Page {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(Root(), "docs", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	pages := []Page{Read(t, "README.md")}
	for _, file := range files {
		pages = append(pages, Read(t, filepath.Join("docs", filepath.Base(file))))
	}
	return pages
}

// Excerpt names a block by its page, and by words that no other block there has.
type Excerpt struct{ Page, Words string }

// Text is the block, with the first of each pair of strings replaced by the second. Each first must be in it.
func (e Excerpt) Text(t testing.TB, pairs ...string) string {
	t.Helper()
	var found []string
	for _, b := range Read(t, e.Page).Blocks {
		if strings.Contains(b.Text, e.Words) {
			found = append(found, b.Text)
		}
	}
	require.Len(t, found, 1, "the blocks of %s that have %q", e.Page, e.Words)
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(t, found[0], pairs[i], e.Page)
	}
	return strings.NewReplacer(pairs...).Replace(found[0])
}

// Commands is the lines of [Excerpt.Text], joined at a backslash, without those that are empty or only a comment.
func (e Excerpt) Commands(t testing.TB, pairs ...string) (lines []string) {
	t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(e.Text(t, pairs...), "\\\n", "")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}
