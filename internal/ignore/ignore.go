// Package ignore decides which files of a folder stay out of an upload, by
// SkyPilot's rules: those that a .skyignore at its root lists or, if there is
// none, the untracked ones that git ignores.
package ignore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

// maxSkyignoreBytes bounds a .skyignore file.
const maxSkyignoreBytes = 1 << 20

// Rules are the exclusions of one folder. Paths are relative to it, with slashes.
type Rules struct {
	// Warnings name rules that the user may expect to apply, but that do not.
	Warnings []string

	root     string
	patterns []pattern
	// repositories are the folders whose git rules apply; "." is the root.
	repositories map[string]bool
	gitIgnored   map[string]bool
}

// Load reads the rules for the folder root, an absolute path without links.
func Load(ctx context.Context, root string) (*Rules, error) {
	r := &Rules{root: root, repositories: map[string]bool{}, gitIgnored: map[string]bool{}}
	file := filepath.Join(root, ".skyignore")
	text, err := readSkyignore(file)
	if errors.Is(err, fs.ErrNotExist) {
		return r, r.loadGit(ctx)
	}
	if err != nil {
		return nil, domain.Errorf(domain.ErrInvalid, "cannot read %s: %v; mend or remove it", file, err)
	}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		for _, slip := range slips {
			if slip.pattern.MatchString(line) {
				r.warn("%s:%d: %s", file, i+1, slip.advice)
			}
		}
		r.patterns = append(r.patterns, parsePattern(norm.NFC.String(line)))
	}
	return r, nil
}

// slips are lines that are unlikely to leave out what their writer meant.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`^!`), `"!" does not bring files back in a .skyignore; narrow the other patterns instead`},
	{regexp.MustCompile(`\\([\pL\d_.]|$)`), `"\" does not separate folders in a .skyignore; write "/"`},
	{regexp.MustCompile(`^["'` + textfile.CurlyQuotes + `]`), "quotes count as part of the name in a .skyignore; remove them"},
	{regexp.MustCompile(`\s#(\s|$)`), "a comment counts as part of the name here; give it a line of its own"},
}

func readSkyignore(file string) (string, error) {
	info, err := os.Stat(file)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSkyignoreBytes {
		return "", fmt.Errorf("it is not a text file of at most %d MiB", maxSkyignoreBytes>>20)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	return textfile.Decode(data)
}

func (r *Rules) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// Excludes reports whether rel stays out. It is meant for a walk from the root
// that does not enter excluded folders, and does not look at rel's parents.
func (r *Rules) Excludes(rel string, isDir bool) bool {
	composed := norm.NFC.String(rel) // macOS may store an é as two characters, where a keyboard gives one
	name := path.Base(composed)
	for _, p := range r.patterns {
		if p.matches(composed, name, isDir) {
			return true
		}
	}
	return r.gitIgnored[rel]
}

// pattern is one line of a .skyignore.
type pattern struct {
	glob     string
	nameOnly bool // glob is for the last element
	dirOnly  bool
	literal  bool
}

// Braces are plain characters to SkyPilot, but not to doublestar.
var escapeBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`)

func parsePattern(line string) pattern {
	p := pattern{dirOnly: strings.HasSuffix(line, "/")}
	glob, anchored := strings.CutPrefix(path.Clean(line), "/")
	p.nameOnly = !anchored && !strings.Contains(glob, "/")
	if p.literal = (anchored || p.nameOnly) && !strings.ContainsAny(glob, `*?[\`); p.literal {
		p.glob = glob
		return p
	}
	if p.glob = escapeBraces.Replace(glob); !doublestar.ValidatePattern(p.glob) {
		// A bracket that is never closed stands for itself.
		p.glob = escapeBraces.Replace(strings.NewReplacer(`\`, `\\`, `[`, `\[`).Replace(glob))
	}
	if !anchored && !p.nameOnly {
		p.glob = "**/" + p.glob
	}
	return p
}

func (p pattern) matches(rel, name string, isDir bool) bool {
	if p.dirOnly && !isDir {
		return false
	}
	if p.nameOnly {
		rel = name
	}
	if p.literal {
		return rel == p.glob
	}
	return doublestar.MatchUnvalidated(p.glob, rel)
}
