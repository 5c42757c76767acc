package taskfile

// Value is a YAML value with its aliases and merge keys resolved. It lets other kinds of file be read as task files are.
type Value struct {
	Shape Shape
	Text  string  // a scalar as written, less its quotes
	True  bool    // of a [Bool]
	Items []Value // a list's items, or a map's values

	Key  string // in its map
	Line int    // of the key, if there is one
	// Replaces is the line of the earlier value, if its map has the key twice.
	Replaces *int
	// Pasted is a warning, to go after the key, if the text is not what it looks like.
	Pasted string
}

// Shape is what sort of thing a [Value] is.
type Shape int

// The shapes. Numbers and dates are [Text].
const (
	Null Shape = iota
	Text
	Bool
	List
	Map
)

var shapes = map[kind]Shape{nullKind: Null, stringKind: Text, numberKind: Text, dateKind: Text, boolKind: Bool, listKind: List, mapKind: Map}

// Values returns the documents of a YAML file that are not empty. Its error is an [*Error].
func Values(filename string, data []byte) ([]Value, error) {
	text, err := decodeText(filename, data)
	if err != nil {
		return nil, err
	}
	p := &parser{}
	docs := p.documents(text, "")
	return values(docs), p.failure(filename, text)
}

func values(nodes []*node) []Value {
	var list []Value
	for _, n := range nodes {
		list = append(list, Value{
			Shape: shapes[n.kind], Text: n.raw, True: n.kind == boolKind && n.text == "True", Items: values(n.kids),
			Key: n.key, Line: n.line, Replaces: n.replaces, Pasted: n.pasted,
		})
	}
	return list
}

// Closest returns the choice that word is most likely a misspelling of, or "".
func Closest(word string, choices []string) string { return closest(word, choices) }
