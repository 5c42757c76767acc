package taskfile

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/aloft-run/aloft/internal/textfile"
)

// documents reads the YAML documents of text, less the empty ones. Their
// faults are recorded under flag, if the text is a flag's.
func (p *parser) documents(text, flag string) []*node {
	b := builder{parser: p, flag: flag, open: map[*yaml.Node]bool{}}
	if i := strings.IndexFunc(text, notYAML); i >= 0 {
		p.errorf(b.at(1+strings.Count(text[:i], "\n")), `found a control character, which YAML does not allow; remove it, or write an escape such as \e`)
		return nil
	}
	trees, err := compose(text)
	if err != nil {
		p.errorf(b.at(faultLine(text, err)), "%s", explainSyntax(err))
		return nil
	}
	var docs []*node
	for _, tree := range trees {
		doc := b.at(lineOf(tree))
		b.fill(doc, tree, 0)
		if !doc.absent() {
			docs = append(docs, doc)
		}
	}
	return docs
}

func notYAML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' || r >= 0x7f && r < 0xa0 && r != 0x85 || r == 0xfffe || r == 0xffff
}

// compose parses text into syntax trees, in which aliases are not yet expanded.
// It puts an empty line first, since the library takes line 0 for "no position".
func compose(text string) ([]*yaml.Node, error) {
	var trees []*yaml.Node
	for dec := yaml.NewDecoder(strings.NewReader("\n" + text)); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return trees, nil
		} else if err != nil {
			return nil, err
		}
		trees = append(trees, doc.Content...)
	}
}

func lineOf(y *yaml.Node) int { return y.Line - 1 }

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// faultLine finds the line of a syntax error. The library gives the line where
// the enclosing block began, which can be far above, so this looks for the
// fewest lines that fail in the same way.
func faultLine(text string, fault error) int {
	const maxSearch = 128 << 10 // beyond this, parsing again and again would be slow
	if len(text) > maxSearch {
		if m := syntaxError.FindStringSubmatch(fault.Error()); m != nil && m[1] != "" {
			return max(atoi(m[1])-1, 1)
		}
		return 0
	}
	lines := slices.Collect(strings.Lines(text))
	return 1 + sort.Search(len(lines)-1, func(i int) bool {
		_, err := compose(strings.Join(lines[:i+1], ""))
		return err != nil && err.Error() == fault.Error()
	})
}

// syntaxAdvice rewords the library's messages, by a part of each.
var syntaxAdvice = [][2]string{
	{"unknown anchor", "an alias (*name) has no anchor (&name) above it; if the value just starts with *, put it in quotes"},
	{"alphabetic or numeric", "a value starts with * or &, which YAML takes for an alias or an anchor; put it in quotes"},
	{"mapping values are not allowed", `unexpected ": "; check the indentation, and quote a value that holds ": " or write it under "|"`},
	{"tab character", "the line is indented with a tab; use spaces (if the tab belongs to a script's first line, write |2 for |)"},
	{"incompatible YAML", "only YAML 1.1 is read; remove the %YAML line"},
	{"cannot start any token", "a tab, @, % or ` cannot start a key or a value; indent with spaces, and put such a value in quotes"},
	{"expected key", "the line does not fit the block it is in; check its indentation and its quotes"},
	{"expected '-' indicator", `the line does not fit the list it is in; check its indentation and its "- "`},
	{"expected ':'", `expected "key: value"; check for a missing colon or space, or a script line that is indented too little`},
	{"expected ',' or ']'", "a [ is not closed, or a comma is missing; if this is text, put it in quotes"},
	{"expected ',' or '}'", "a { is not closed, or a comma is missing; if this is text, put it in quotes"},
	{"unexpected end of stream", "a quote is never closed; add the closing one"},
	{"unexpected document indicator", "a quote is never closed; add the closing one"},
	{"unknown escape", `a backslash in double quotes starts an escape; double it, or use single quotes`},
	{"hexdecimal", `a backslash in double quotes starts an escape; double it, or use single quotes`},
	{"exceeded max depth", tooDeep},
	{"document start", "the line does not fit what is above it; check the indentation, also of the first line"},
}

const tooDeep = "lists and maps are nested too deeply; use at most 64 levels"

// explainSyntax never repeats the file's text: an unknown anchor may be a password that starts with "*".
func explainSyntax(err error) string {
	cause := syntaxError.ReplaceAllString(err.Error(), "")
	for _, advice := range syntaxAdvice {
		if strings.Contains(cause, advice[0]) {
			return "not valid YAML: " + advice[1]
		}
	}
	return "not valid YAML: " + cause + "; check the indentation and the quotes"
}

// builder turns syntax trees into nodes, within the parser's budget.
type builder struct {
	*parser
	flag string
	open map[*yaml.Node]bool // the anchored values being built, to catch one that holds itself
}

func (b *builder) at(line int) *node {
	if b.flag != "" {
		line = 0
	}
	return &node{line: line, flag: b.flag}
}

// fill gives n the value of y. After a fault, n stays null.
func (b *builder) fill(n *node, y *yaml.Node, depth int) {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	here := b.at(n.line) // without the field's name, which may be thousands of keys long
	switch {
	case !b.spend(here, 1, len(n.key)+len(y.Value)):
		return
	case b.open[y]:
		b.errorf(here, "an alias refers to a value that holds it; remove the loop")
		return
	case depth > maxDepth:
		b.errorf(here, tooDeep)
		return
	case y.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, y.Tag):
		b.errorf(here, "a value starts with !, which YAML takes for a tag; put it in quotes")
		return
	}
	if y.Anchor != "" {
		b.open[y] = true
		defer delete(b.open, y)
	}
	switch y.Kind {
	case yaml.MappingNode:
		b.fillMap(n, y, depth)
	case yaml.SequenceNode:
		n.kind = listKind
		for _, item := range y.Content {
			kid := b.at(lineOf(item))
			kid.parent = n
			b.fill(kid, item, depth+1)
			n.kids = append(n.kids, kid)
		}
	default:
		b.fillScalar(n, y)
	}
}

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq", "!!merge"}

func (b *builder) fillScalar(n *node, y *yaml.Node) {
	if strings.ContainsRune(y.Value, 0) {
		b.errorf(n, "holds a NUL character, which no script, variable or path can; remove it")
		return
	}
	n.kind, n.raw, n.text = stringKind, y.Value, y.Value
	if y.Style == 0 {
		n.pasted = textfile.Pasted(y.Value)
	}
	if y.Style == 0 || y.Tag != "!!str" {
		n.kind, n.text = resolve(y.Value)
	}
	if y.Style&yaml.TaggedStyle != 0 && y.Tag == "!!float" && n.kind == numberKind {
		n.text = pythonFloat(parseFloat(n.text))
	}
}

// fillMap follows PyYAML: of repeated keys the last wins, a map's own keys beat
// merged ones wherever they stand, and in `<<: [*a, *b]` a beats b.
func (b *builder) fillMap(n *node, y *yaml.Node, depth int) {
	n.kind = mapKind
	var merged, own []*node
	for pair := range slices.Chunk(y.Content, 2) {
		key, kid := pair[0], b.at(lineOf(pair[0]))
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode || strings.ContainsRune(key.Value, 0) {
			b.errorf(kid, "a key must be plain text; if the value holds {{ }} or [ ], put it in quotes")
			continue
		}
		kid.parent, kid.key = n, key.Value
		b.fill(kid, pair[1], depth+1)
		if key.Tag != "!!merge" {
			own = append(own, kid)
			continue
		}
		for _, source := range slices.Backward(kid.oneOrMany()) {
			if source.kind != mapKind && !source.absent() {
				b.errorf(kid, "only maps can be merged; write <<: *name, where &name marks a map")
				continue
			}
			merged = append(merged, source.kids...)
		}
	}
	index, ownLine := map[string]int{}, map[string]int{}
	for i, kid := range append(merged, own...) {
		kid.parent = n
		if i >= len(merged) {
			if line, again := ownLine[kid.key]; again {
				b.remarkf(kid, "is given twice, so the value on line %d has no effect; remove one", line)
				kid.replaces = &line
			}
			ownLine[kid.key] = kid.line
		}
		if at, seen := index[kid.key]; seen {
			n.kids[at] = kid
			continue
		}
		index[kid.key] = len(n.kids)
		n.kids = append(n.kids, kid)
	}
}
