package taskfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aloft-run/aloft/internal/redact"
)

const (
	secretWord = `(?i:token|password|passwd|secret|key|apikey|credentials?)`
	secretName = `(?:\w*_)?` + secretWord
)

var (
	// secretEnv matches the names under envs that are taken for secrets.
	secretEnv = regexp.MustCompile(`(^|_)` + secretWord + `$`)
	// secretFlag matches such a variable in a command line: as a word in single quotes, or as a bare one.
	secretFlag  = regexp.MustCompile(`(--env[ =]'|'--env=)(` + secretName + `=)(?:'\\''|[^'])+|(--env[ =])(` + secretName + `=)\S+`)
	urlPassword = regexp.MustCompile(`(://[^/\s:@]*:)[^/\s@$][^/\s@]*@`)
)

// ownCopy is the key under which SkyPilot's client repeats the file as the user wrote it.
const ownCopy = "_user_specified_yaml"

// HideSecrets returns a task file's text for showing. It hides the values under secrets, those of envs that are
// named like one, passwords in URLs, and any other occurrence of those values or of known. The rest stays as it was
// written, unless a secret is spelled in a way that only writing the file anew can hide.
func HideSecrets(text string, known []string) (string, error) {
	text, err := decodeText("task", []byte(text))
	if err != nil {
		return "", err
	}
	trees, err := compose(text)
	if err != nil {
		return "", oneProblem("task", 0, "%s", explainSyntax(err))
	}
	secrets := secretNodes(trees)
	known = slices.Clone(known)
	for _, y := range secrets {
		known = append(known, y.Value)
	}
	values := redact.New(known)
	scrub := func(s string) string { return urlPassword.ReplaceAllString(values.String(s), "${1}"+redact.Marker+"@") }
	asWritten := scrub(blankOut(text, secrets))

	for _, y := range secrets {
		y.Value, y.Tag, y.Style = redact.Marker, "!!str", 0
	}
	for _, y := range flatten(trees) {
		if hidden := scrub(y.Value); y.Kind == yaml.ScalarNode && y.Value != redact.Marker && hidden != y.Value {
			y.Value, y.Tag = hidden, "!!str"
		}
	}
	// The text will do if it means just what the mended trees do.
	if again, err := compose(asWritten); err == nil && slices.EqualFunc(flatten(trees), flatten(again), func(a, b *yaml.Node) bool { return a.Value == b.Value }) {
		return asWritten, nil
	}
	anew, err := write(trees)
	return scrub(anew), err // for its comments
}

// HideSecretFlags hides the value of each --env in a command line that [HideSecrets] would hide under envs.
func HideSecretFlags(command string) string {
	return secretFlag.ReplaceAllString(command, "${1}${2}${3}${4}"+redact.Marker)
}

// secretNodes lists the scalars that hold a secret, each once.
func secretNodes(trees []*yaml.Node) (found []*yaml.Node) {
	type visit struct {
		y   *yaml.Node
		all bool
	}
	seen := map[visit]bool{}
	// gather adds all values in y, or those that are named like a secret.
	var gather func(y *yaml.Node, all bool)
	gather = func(y *yaml.Node, all bool) {
		if y = cmp.Or(y.Alias, y); seen[visit{y, all}] {
			return
		}
		seen[visit{y, all}] = true
		if y.Kind == yaml.ScalarNode && all && y.Tag != "!!null" && y.Value != "" {
			found = append(found, y)
		}
		for i, kid := range y.Content {
			if y.Kind == yaml.MappingNode && i%2 == 1 {
				gather(kid, all || secretEnv.MatchString(keyBefore(y, i)))
			} else if y.Kind == yaml.SequenceNode && cmp.Or(kid.Alias, kid).Kind != yaml.ScalarNode { // a list of secrets has only names
				gather(kid, all)
			}
		}
	}
	for _, y := range flatten(trees) {
		for i := 1; y.Kind == yaml.MappingNode && i < len(y.Content); i += 2 {
			if key := keyBefore(y, i); key == "secrets" || key == ownCopy || key == "envs" {
				gather(y.Content[i], key != "envs")
			}
		}
	}
	return found
}

func keyBefore(y *yaml.Node, value int) string {
	key := y.Content[value-1]
	return cmp.Or(key.Alias, key).Value
}

// flatten lists the nodes of trees, in the order of the text. It follows no alias.
func flatten(trees []*yaml.Node) (all []*yaml.Node) {
	for _, y := range trees {
		all = append(append(all, y), flatten(y.Content)...)
	}
	return all
}

// blankOut replaces those of the scalars that stand in the text on one line and without escapes.
func blankOut(text string, scalars []*yaml.Node) string {
	const most = 1000 // each may cost a copy of the text
	if len(scalars) > most {
		return text
	}
	lines := strings.Split(text, "\n")
	for _, y := range slices.SortedFunc(slices.Values(scalars), func(a, b *yaml.Node) int { return b.Column - a.Column }) {
		i := lineOf(y) - 1
		if i >= len(lines) {
			continue
		}
		line := []rune(lines[i])
		column := min(y.Column-1, len(line))
		for _, quote := range []string{`"`, `'`, ""} {
			if after, ok := strings.CutPrefix(string(line[column:]), quote+y.Value+quote); ok {
				lines[i] = string(line[:column]) + redact.Marker + after
				break
			}
		}
	}
	return strings.Join(lines, "\n")
}

func write(trees []*yaml.Node) (string, error) {
	for _, y := range flatten(trees) {
		if y.Tag == "!!merge" {
			y.Tag = "" // or the library would spell it out
		}
	}
	var text strings.Builder
	out := yaml.NewEncoder(&text)
	out.SetIndent(2)
	for _, tree := range trees {
		if err := out.Encode(tree); err != nil {
			return "", err
		}
	}
	err := out.Close()
	return text.String(), err
}
