package taskfile

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
)

// kind is a YAML 1.1 type.
type kind int

const (
	nullKind kind = iota
	stringKind
	boolKind
	numberKind
	dateKind
	listKind
	mapKind
)

// node is a value with its aliases and merge keys resolved, which knows where it came from.
type node struct {
	kind kind
	raw  string  // a scalar as written, less its quotes
	text string  // a scalar as Python's str() gives it: "True" for yes, "8" for 010
	kids []*node // a list's items, or a map's values

	parent *node
	key    string // in the parent, if that is a map; as written, before any substitution
	line   int    // of the key, if there is one
	flag   string // the flag that gave the value, if the file did not

	replaces *int   // the line of an earlier value with the same key
	pasted   string // what [textfile.Pasted] says of a scalar that has no quotes
}

// flagNode is the value of a flag.
func flagNode(flag, value string) *node {
	return &node{kind: stringKind, raw: value, text: value, flag: flag}
}

// absent reports whether n is missing or null, which mean the same for nearly every field.
func (n *node) absent() bool { return n == nil || n.kind == nullKind }

// empty reports whether n is absent, or a list or map with nothing in it.
func (n *node) empty() bool { return n.absent() || !n.scalar() && len(n.kids) == 0 }

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

func (n *node) scalar() bool { return n.kind != listKind && n.kind != mapKind }

// get returns a map's value, or nil. It may be called on any node, nil too.
func (n *node) get(key string) *node {
	if n.is(mapKind) {
		if i := slices.IndexFunc(n.kids, func(k *node) bool { return k.key == key }); i >= 0 {
			return n.kids[i]
		}
	}
	return nil
}

// oneOrMany returns a list's items, or else n alone.
func (n *node) oneOrMany() []*node {
	switch {
	case n.absent():
		return nil
	case n.kind == listKind:
		return n.kids
	}
	return []*node{n}
}

// field is the dotted name of n, for messages.
func (n *node) field() string {
	var keys []string
	for ; n.parent != nil; n = n.parent {
		if n.parent.kind == mapKind {
			keys = append(keys, showKey(n.key))
		}
	}
	slices.Reverse(keys)
	return strings.Join(keys, ".")
}

// showKey hides what follows a ":" or "=" in a key: in {TOKEN:abc}, that is a value.
func showKey(key string) string {
	key = shorten(key)
	if i := strings.IndexAny(key, ":="); i >= 0 && i < len(key)-1 {
		key = key[:i+1] + "…"
	}
	return show(key)
}

// weight is how much of the parser's budget a copy of n takes.
func (n *node) weight() (nodes, bytes int) {
	nodes, bytes = 1, len(n.key)+len(n.raw)
	for _, k := range n.kids {
		kn, kb := k.weight()
		nodes, bytes = nodes+kn, bytes+kb
	}
	return nodes, bytes
}

// json is n for a field that is kept without being understood. It is nil if n is empty.
func (n *node) json() json.RawMessage {
	if n.empty() {
		return nil
	}
	return n.appendJSON(nil)
}

func (n *node) appendJSON(b []byte) []byte {
	switch n.kind {
	case nullKind:
		return append(b, "null"...)
	case boolKind:
		return append(b, strings.ToLower(n.text)...)
	case numberKind:
		if f, err := strconv.ParseFloat(n.text, 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
			return append(b, n.text...)
		}
	case listKind, mapKind:
		brackets := "[]"
		if n.kind == mapKind {
			brackets = "{}"
		}
		b = append(b, brackets[0])
		for i, k := range n.kids {
			if i > 0 {
				b = append(b, ',')
			}
			if n.kind == mapKind {
				b = append(appendString(b, k.key), ':')
			}
			b = k.appendJSON(b)
		}
		return append(b, brackets[1])
	}
	return appendString(b, n.raw)
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // a string always encodes
	return append(b, quoted...)
}

// without returns a copy of a map that lacks the given keys.
func (n *node) without(keys ...string) *node {
	rest := *n
	rest.kids = slices.DeleteFunc(slices.Clone(n.kids), func(k *node) bool { return slices.Contains(keys, k.key) })
	return &rest
}

// overlay returns top laid over base: maps merge key by key, and anything else is replaced.
func overlay(base, top *node) *node {
	if top == nil {
		return base
	}
	if !base.is(mapKind) || !top.is(mapKind) {
		return top
	}
	merged := *base
	merged.kids = slices.Clone(base.kids)
	index := make(map[string]int, len(base.kids))
	for i, k := range base.kids {
		index[k.key] = i
	}
	for _, k := range top.kids {
		if i, ok := index[k.key]; ok {
			merged.kids[i] = overlay(merged.kids[i], k)
		} else {
			merged.kids = append(merged.kids, k)
		}
	}
	return &merged
}
