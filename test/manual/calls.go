package manual

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	codeSpan = regexp.MustCompile("`[^`]+`")
	// A token is a comment, something that ends a command, or a word, which may have quoted parts.
	token      = regexp.MustCompile(`#.*|[|;&()<>]|(?:'[^']*'|"[^"]*"|[^\s|;&()<>])+`)
	assignment = regexp.MustCompile(`^\w+=`)
)

// Calls finds each use of a program in the page's code spans, shell blocks and transcripts, and returns its arguments as written.
func (p Page) Calls(program string) (calls [][]string) {
	var lines []string
	for _, span := range codeSpan.FindAllString(p.Prose, -1) {
		lines = append(lines, strings.ReplaceAll(strings.Trim(span, "`"), "\n", " "))
	}
	for _, b := range p.Blocks {
		for line := range strings.Lines(strings.ReplaceAll(b.Text, "\\\n", " ")) {
			if typed, prompted := strings.CutPrefix(line, "$ "); prompted || b.Language == "sh" {
				lines = append(lines, typed)
			}
		}
	}
	for _, line := range lines {
		for _, words := range commandsIn(line) {
			if path.Base(words[0]) == program {
				calls = append(calls, words[1:])
			}
		}
	}
	return calls
}

// commandsIn splits a line of shell into commands, and those into words, without the assignments before each.
func commandsIn(line string) [][]string {
	commands := [][]string{nil}
	for _, word := range token.FindAllString(line, -1) {
		last := &commands[len(commands)-1]
		switch {
		case strings.ContainsAny(word[:1], "#|;&()<>"):
			commands = append(commands, nil)
		case len(*last) > 0 || !assignment.MatchString(word):
			*last = append(*last, word)
		}
	}
	return slices.DeleteFunc(commands, func(words []string) bool { return len(words) == 0 })
}
