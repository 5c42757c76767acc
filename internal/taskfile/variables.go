package taskfile

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aloft-run/aloft/internal/task"
)

var (
	varName      = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	varReference = regexp.MustCompile(`\$[a-zA-Z_][a-zA-Z0-9_]*|\$\{[a-zA-Z_][a-zA-Z0-9_]*\}`)
)

// managedPrefix marks, among a task's secrets, the name of one that the server holds.
const managedPrefix = "secrets:"

// variables reads envs, secrets and managed_secrets.
func (p *parser) variables(t *task.Task, doc *node, o flags) {
	t.Envs = p.varMap(t, p.entries(doc.get("envs")), o.envs, false)
	t.Secrets = p.varMap(t, p.inlineSecrets(t, doc.get("secrets")), o.secrets, true)
	// --secret also fills a variable that the file lists under envs.
	t.Unset = slices.DeleteFunc(t.Unset, func(v task.UnsetVar) bool {
		_, filled := t.Secrets[v.Name]
		return filled
	})
	p.sweep(t)
	if len(t.Unset) == 0 {
		t.Unset = nil
	}
	for _, n := range p.list(doc.get("managed_secrets")) {
		if n.is(mapKind) && len(n.kids) == 1 {
			p.section(n.kids[0], "mount_path")
			t.ManagedSecrets = append(t.ManagedSecrets, n.kids[0].key)
		} else {
			t.ManagedSecrets = append(t.ManagedSecrets, p.word(n))
		}
	}
}

// inlineSecrets returns the entries of `secrets` that are not managed. A name in a list is an entry with no value.
func (p *parser) inlineSecrets(t *task.Task, n *node) []*node {
	var entries []*node
	if n.is(listKind) {
		parent := &node{kind: mapKind, parent: n.parent, key: n.key}
		for _, item := range n.kids {
			entries = append(entries, &node{parent: parent, key: item.raw, line: item.line})
		}
	} else {
		entries = slices.Clone(p.entries(n))
	}
	return slices.DeleteFunc(entries, func(entry *node) bool {
		name, managed := strings.CutPrefix(entry.key, managedPrefix)
		if managed = managed && entry.absent(); managed {
			t.ManagedSecrets = append(t.ManagedSecrets, name)
			put(&t.Lines, "managed_secrets", entry.line)
		}
		return managed
	})
}

func (p *parser) varMap(t *task.Task, entries, overrides []*node, secret bool) map[string]string {
	var vars map[string]string
	for _, n := range overrides {
		if p.checkVar(n) && p.spend(n, 1, len(n.key)+len(n.text)) {
			put(&vars, n.key, n.text)
		}
	}
	for _, n := range entries {
		_, overridden := vars[n.key]
		switch {
		case !p.checkVar(n) || overridden:
		case n.absent():
			t.Unset = append(t.Unset, task.UnsetVar{Name: n.key, Secret: secret, Line: n.line})
		default:
			if n.text != n.raw && (secret || n.kind != boolKind) {
				p.remarkf(n, "YAML reads this as a number, a date or a boolean and spells it another way; put it in quotes to keep it as written")
			}
			put(&vars, n.key, n.text)
		}
	}
	return vars
}

func (p *parser) checkVar(n *node) bool {
	switch {
	case !varName.MatchString(n.key):
		// The name is not shown: a slip of the syntax may have made the value part of it.
		p.report(Problem{Line: n.line, Flag: n.flag, Field: n.parent.field(),
			Message: "a variable's name is not valid; use letters, digits and _, not starting with a digit (in a file, write NAME: value)"})
	case !n.scalar():
		p.errorf(n, "expected text, not a list or a map; put the value in quotes")
	case strings.ContainsRune(n.text, 0):
		p.errorf(n, "holds a NUL character, which no variable can; remove it")
	case !utf8.ValidString(n.text):
		p.errorf(n, "is not UTF-8 text; encode it, for example with base64")
	case len(n.key)+len("=")+len(n.text) > maxVarBytes:
		p.errorf(n, "is over 128 KB, which is more than a program can be given; pass it as a file, with file_mounts")
	default:
		return true
	}
	return false
}

// substitution expands $NAME and ${NAME} from a task's secrets and envs, in one pass.
type substitution struct {
	parser *parser
	task   *task.Task
}

// apply expands the values in n, in place, and returns n. Keys stay as written,
// since messages show them; a reader that takes a key for data calls expand.
func (s substitution) apply(n *node) *node {
	if n == nil {
		return nil
	}
	if n.kind == stringKind {
		n.raw = s.expand(n, n.raw)
		n.text = n.raw
	}
	for _, kid := range n.kids {
		s.apply(kid)
	}
	return n
}

// applyToKeys expands the keys below n, in place. No problem may be reported there afterwards.
func (s substitution) applyToKeys(n *node) {
	for _, kid := range n.kids {
		kid.key = s.expand(&node{line: kid.line}, kid.key)
		s.applyToKeys(kid)
	}
}

func (s substitution) expand(at *node, text string) string {
	return varReference.ReplaceAllStringFunc(text, func(ref string) string {
		name := strings.Trim(ref, "${}")
		s.parser.refuseSwept(at, name)
		value, ok := s.task.Secrets[name]
		if !ok {
			value, ok = s.task.Envs[name]
		}
		if !ok || !s.parser.spend(at, 0, len(value)) {
			return ref
		}
		return value
	})
}

// pending reports whether n may be waiting for a variable that has no value
// yet. Such a task cannot be launched, and n cannot be judged.
func (s substitution) pending(n *node) bool {
	return n != nil && len(s.task.Unset) > 0 && (varReference.MatchString(n.raw) || slices.ContainsFunc(n.kids, s.pending))
}
