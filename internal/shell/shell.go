// Package shell writes words so that a POSIX shell reads them back unchanged.
package shell

import (
	"regexp"
	"strings"
)

var plain = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote returns word as one word of a shell command.
func Quote(word string) string {
	if plain.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Join returns the command that has exactly these words.
func Join(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}

// Line is like [Join], but writes a newline in a word as bash and zsh can read it, so that the command takes one line.
func Line(words ...string) string {
	return strings.ReplaceAll(Join(words...), "\n", `'$'\n''`)
}
