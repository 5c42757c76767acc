// Package sshconfig reads files in the syntax of ssh_config(5), and works out how
// to reach the hosts in them. Its errors are *domain.Error, with file and line.
//
// It does not use kevinburke/ssh_config, which fails on a whole file for most
// Match criteria, keeps quotes in lists, and reads included files by itself.
package sshconfig

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/textfile"
)

const (
	maxFileSize     = 16 << 20
	maxIncludeDepth = 16 // as OpenSSH
	maxFiles        = 10_000
)

// Config is a file and those that it includes.
type Config struct {
	// Warnings name what was read but will not be honoured, each with file and line.
	Warnings []string

	path, home string
	lines      []line
	names      []string
	files      int
	finalPass  bool     // a Match line says final
	unknown    []string // the patterns of IgnoreUnknown so far
}

// line is one keyword with its arguments.
type line struct {
	at       string // file:line
	keyword  string // in lower case
	spelling string
	args     []string
	rest     string      // the arguments as they were written
	criteria []criterion // of a Match
	included [][]line    // of an Include, by file
}

func (l line) errorf(format string, args ...any) error {
	return domain.Errorf(domain.ErrInvalid, "%s: %s", l.at, fmt.Sprintf(format, args...))
}

// Load reads a file. If it does not exist, the error is domain.ErrNotFound.
func Load(path string) (*Config, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, domain.Errorf(domain.ErrInvalid, "cannot read %s: %v; set HOME", path, err)
	}
	c := &Config{home: home}
	c.path = c.ExpandHome(path)
	if _, err := os.Stat(c.path); errors.Is(err, fs.ErrNotExist) {
		return nil, domain.Errorf(domain.ErrNotFound, "%s does not exist; create it, with a Host entry as in ~/.ssh/config", c.path)
	}
	if c.lines, err = c.parseFile(c.path, 0); err != nil {
		return nil, err
	}
	return c, nil
}

// Hosts lists, in the order written, the names on Host lines that are not patterns.
func (c *Config) Hosts() []string { return slices.Clone(c.names) }

// Path is the file that was loaded.
func (c *Config) Path() string { return c.path }

func (c *Config) warn(l line, format string, args ...any) {
	c.Warnings = append(c.Warnings, l.at+": "+fmt.Sprintf(format, args...))
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", domain.Errorf(domain.ErrInvalid, "cannot read the SSH configuration: %v", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return "", domain.Errorf(domain.ErrInvalid, "cannot read the SSH configuration: %v", err)
	}
	if len(data) > maxFileSize {
		return "", domain.Errorf(domain.ErrInvalid, "%s is over %d MB; is it an SSH configuration?", path, maxFileSize>>20)
	}
	text, err := textfile.Decode(data)
	if bad, ok := errors.AsType[*textfile.Error](err); ok {
		return "", domain.Errorf(domain.ErrInvalid, "%s:%d: %s", path, bad.Line, bad.Reason)
	}
	return text, err
}

func (c *Config) parseFile(path string, depth int) ([]line, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var lines []line
	for i, raw := range strings.Split(text, "\n") {
		raw = strings.TrimSpace(raw)
		if raw == "" || raw[0] == '#' {
			continue
		}
		l, err := parseLine(fmt.Sprintf("%s:%d", path, i+1), raw)
		if err == nil {
			err = c.digest(&l, depth)
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, l)
	}
	return lines, nil
}

func parseLine(at, raw string) (line, error) {
	l := line{at: at, spelling: raw}
	if end := strings.IndexAny(raw, " \t="); end >= 0 {
		l.spelling = raw[:end]
		l.rest = strings.TrimLeft(strings.TrimPrefix(strings.TrimLeft(raw[end:], " \t"), "="), " \t")
	}
	l.keyword = strings.ToLower(l.spelling)
	if l.keyword == "" || strings.Trim(l.keyword, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return l, l.errorf("%+q is not a keyword; write lines such as `HostName login.example.org`, with plain spaces", l.spelling)
	}
	var closed bool
	if l.args, closed = split(l.rest); !closed {
		return l, l.errorf("a quote is not closed")
	}
	if len(l.args) == 0 || l.args[0] == "" {
		return l, l.errorf("%s needs a value", l.spelling)
	}
	return l, nil
}

// split cuts arguments as OpenSSH does. A word that starts with # begins a comment.
func split(s string) (args []string, closed bool) {
	for {
		if s = strings.TrimLeft(s, " \t"); s == "" || s[0] == '#' {
			return args, true
		}
		var word []byte
		var quote byte
		for ; s != "" && (quote != 0 || s[0] != ' ' && s[0] != '\t'); s = s[1:] {
			switch b := s[0]; {
			case b == '\\' && len(s) > 1 && (strings.IndexByte(`'"\`, s[1]) >= 0 || quote == 0 && s[1] == ' '):
				s = s[1:]
				word = append(word, s[0])
			case quote == 0 && (b == '"' || b == '\''):
				quote = b
			case b == quote:
				quote = 0
			default:
				word = append(word, b)
			}
		}
		if quote != 0 {
			return nil, false
		}
		args = append(args, string(word))
	}
}

// digest checks a line, and reads what it refers to.
func (c *Config) digest(l *line, depth int) error {
	for _, arg := range l.args {
		if pasted := textfile.Pasted(arg); pasted != "" && !strings.ContainsAny(l.rest, `"'`) {
			c.warn(*l, "the value of %s %s", l.spelling, pasted)
			break
		}
	}
	switch l.keyword {
	case "host":
		for _, name := range l.args {
			if name != "" && !strings.ContainsAny(name, "*?!") && !slices.Contains(c.names, name) {
				c.names = append(c.names, name)
			}
		}
		return nil
	case "match":
		return c.parseMatch(l)
	case "include":
		return c.include(l, depth)
	case "ignoreunknown":
		c.unknown = append(c.unknown, strings.Split(strings.ToLower(l.args[0]), ",")...)
		return nil
	default:
		return c.checkSetting(l)
	}
}

func (c *Config) include(l *line, depth int) error {
	for _, pattern := range l.args {
		if pattern = c.ExpandHome(pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(c.home, ".ssh", pattern)
		}
		paths, err := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^")) // as glob(7) negates
		if err != nil {
			return l.errorf("Include %s: %v", pattern, err)
		}
		if len(paths) == 0 && !strings.ContainsAny(pattern, "*?[") {
			c.warn(*l, "%s does not exist (as with ssh, a relative Include is looked for in ~/.ssh)", pattern)
		}
		for _, path := range paths {
			hidden := strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
			if info, err := os.Stat(path); hidden || err != nil || info.IsDir() {
				continue
			}
			if c.files++; depth == maxIncludeDepth || c.files > maxFiles {
				return l.errorf("Include goes over %d deep or %d files; does a file include itself?", maxIncludeDepth, maxFiles)
			}
			lines, err := c.parseFile(path, depth+1)
			if err != nil {
				return err
			}
			l.included = append(l.included, lines)
		}
	}
	return nil
}

// ExpandHome resolves a leading ~ or ~USER as the paths in the file are resolved.
func (c *Config) ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return c.home + path[1:]
	}
	if first, _, _ := strings.Cut(path, "/"); strings.HasPrefix(first, "~") {
		if owner, err := user.Lookup(first[1:]); err == nil {
			return owner.HomeDir + path[len(first):]
		}
	}
	return path
}
