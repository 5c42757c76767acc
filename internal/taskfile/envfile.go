package taskfile

import (
	"regexp"
	"strings"

	"github.com/aloft-run/aloft/internal/textfile"
)

var (
	envAssignment = regexp.MustCompile(`^(?:export[ \t]+)?([a-zA-Z_][a-zA-Z0-9_]*)[ \t]*=`)
	envComment    = regexp.MustCompile(`[ \t]+#.*`)
	envReference  = regexp.MustCompile(`\$\{([a-zA-Z_][a-zA-Z0-9_]*)(:-[^}]*)?\}`)

	// The escapes of each kind of quote. Any other backslash is itself.
	envEscapes = map[byte]*strings.Replacer{
		'\'': strings.NewReplacer(`\\`, `\`, `\'`, `'`),
		'"': strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\"`, `"`,
			`\a`, "\a", `\b`, "\b", `\f`, "\f", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\v`, "\v"),
	}
)

// ParseEnvFile reads the NAME=VALUE lines of an --env-file. Its error is an [*Error].
//
// The syntax is that of python-dotenv, which SkyPilot uses. godotenv will not
// do: it drops the "$word" in a password, and its errors quote the file.
func ParseEnvFile(name string, data []byte) (map[string]string, error) {
	text, err := decodeText(name, data)
	if err != nil {
		return nil, err
	}
	vars := map[string]string{}
	room := MaxBytes // bounds what references add, which could double with each line
	for rest := text; ; {
		if rest = strings.TrimLeft(rest, " \t\n"); rest == "" {
			return vars, nil
		}
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		fail := func(message string) error {
			return oneProblem(name, 1+strings.Count(text[:len(text)-len(rest)], "\n"), "%s", message)
		}
		first, _, _ := strings.Cut(rest, "\n")
		m := envAssignment.FindStringSubmatch(first)
		if name, _, _ := strings.Cut(first, "="); strings.ContainsAny(name, textfile.OddSpaces) {
			return nil, fail("there is a no-break or invisible space; type a plain space, or remove it")
		} else if m == nil {
			return nil, fail("expected NAME=VALUE, with a name of letters, digits and _; start a comment with #")
		}
		value, after, problem := envValue(rest[len(m[0]):])
		if problem != "" {
			return nil, fail(m[1] + ": " + problem)
		}
		if !strings.HasPrefix(strings.TrimLeft(first[len(m[0]):], " \t"), "'") {
			if value, problem = expandEnv(value, vars, &room); problem != "" {
				return nil, fail(m[1] + ": " + problem)
			}
		}
		vars[m[1]], rest = value, after
	}
}

// envValue splits s, which follows an "=", into the value and the lines after it.
func envValue(s string) (value, rest, problem string) {
	quoted := strings.TrimLeft(s, " \t")
	if quoted == "" || envEscapes[quoted[0]] == nil {
		value, rest, _ = strings.Cut(s, "\n")
		value = strings.Trim(envComment.ReplaceAllString(value, ""), " \t")
		if pasted := textfile.Pasted(value); pasted != "" {
			return "", "", "the value " + pasted
		}
		return value, rest, ""
	}
	for i := 1; i < len(quoted); i++ {
		switch quoted[i] {
		case '\\':
			i++
		case quoted[0]:
			tail, rest, _ := strings.Cut(quoted[i+1:], "\n")
			if tail = strings.TrimLeft(tail, " \t"); tail != "" && tail[0] != '#' {
				return "", "", "there is text after the closing quote; put the whole value in the quotes"
			}
			return envEscapes[quoted[0]].Replace(quoted[1:i]), rest, ""
		}
	}
	return "", "", "the quote is never closed; add the closing one"
}

// expandEnv replaces ${NAME} and ${NAME:-default} from the earlier lines, and takes what it adds from room.
func expandEnv(value string, vars map[string]string, room *int) (expanded, problem string) {
	expanded = envReference.ReplaceAllStringFunc(value, func(ref string) string {
		parts := envReference.FindStringSubmatch(ref)
		known, ok := vars[parts[1]]
		*room -= len(known)
		switch {
		case *room < 0:
			problem = "the references expand to over 1 MB; shorten the values"
		case ok:
			return known
		case parts[2] != "":
			return strings.TrimPrefix(parts[2], ":-")
		default: // not named, since it may be part of a password
			problem = "a ${NAME} in the value is not set on an earlier line; set it there, or put the value in single quotes to keep it as it is"
		}
		return ""
	})
	return expanded, problem
}
