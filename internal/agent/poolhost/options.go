package poolhost

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/aloft-run/aloft/internal/domain"
)

// ownOptions would take the container, or other clusters' GPUs, out of Aloft's hands.
// Another user's files could be neither read by the keeper nor deleted.
var ownOptions = []string{"--gpus", "--detach", "--tty", "--restart", "--user"}

// ownLetters matches their short forms, also in a run such as -itd or -u0.
var ownLetters = regexp.MustCompile(`^-[iPq]*[dtu]`)

// runOptions turns config.docker.run_options, of which each may be several words, into arguments.
func runOptions(written []string) ([]string, error) {
	words, closed := splitWords(strings.Join(written, " "))
	if !closed {
		return nil, domain.Errorf(domain.ErrInvalid, "config.docker.run_options has a quote that is not closed")
	}
	var args []string
	for i := 0; i < len(words); i++ {
		name, value, joined := strings.Cut(words[i], "=")
		network := name == "--net" || name == "--network"
		if network && !joined && i+1 < len(words) {
			i++
			value = words[i]
		}
		switch {
		case network && value == "host": // Docker refuses it twice
		case network, slices.Contains(ownOptions, name), ownLetters.MatchString(name), name == "--":
			return nil, domain.Errorf(domain.ErrInvalid, "config.docker.run_options cannot have %s, which Aloft decides; remove it", name)
		default:
			args = append(args, words[i])
		}
	}
	return args, nil
}

func hasOption(args []string, name string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
}

// splitWords heeds quotes and backslashes as a shell does, and expands nothing.
func splitWords(text string) (words []string, closed bool) {
	var (
		word           strings.Builder
		quote          rune
		begun, escaped bool
	)
	for _, r := range text + " " {
		switch {
		case escaped:
			if quote == '"' && !strings.ContainsRune("\"\\$`", r) {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			begun, escaped = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			begun, quote = true, r
		case quote != 0 || !unicode.IsSpace(r):
			begun = true
			word.WriteRune(r)
		case begun:
			words, begun = append(words, word.String()), false
			word.Reset()
		}
	}
	return words, !begun
}
