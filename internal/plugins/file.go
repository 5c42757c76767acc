package plugins

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"

	"github.com/aloft-run/aloft/internal/textfile"
)

// entry is one plugin of plugins.yaml.
type entry struct {
	class  string
	line   int
	decode func(parameters any) error
}

// readFile returns no entries for a file that is missing or empty.
func readFile(path string) ([]entry, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	if err := oneDocument(text); err != nil {
		return nil, err
	}
	var file struct {
		Plugins []struct {
			Class      ast.Node `yaml:"class"`
			Parameters ast.Node `yaml:"parameters"`
		} `yaml:"plugins"`
	}
	decoder := yaml.NewDecoder(strings.NewReader(text), yaml.DisallowUnknownField(), wholeNumbers[int](), wholeNumbers[int64]())
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return nil, located(err)
	}
	entries := make([]entry, len(file.Plugins))
	for i, p := range file.Plugins {
		if p.Class == nil {
			return nil, fmt.Errorf("plugin %d of the list has no class; give it one", i+1)
		}
		entries[i] = entry{line: p.Class.GetToken().Position.Line, decode: func(parameters any) error {
			if p.Parameters == nil {
				return nil
			}
			return located(decoder.DecodeFromNode(p.Parameters, parameters))
		}}
		if err := decoder.DecodeFromNode(p.Class, &entries[i].class); err != nil {
			return nil, located(err)
		}
	}
	return entries, nil
}

// oneDocument refuses what the decoder would leave out in silence, which might be a policy.
func oneDocument(text string) error {
	begun, ended := false, false
	for _, t := range lexer.Tokenize(text) {
		switch {
		case t.Type == token.CommentType:
		case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
			begun, ended = true, begun
		case ended:
			return fmt.Errorf("line %d: this is a second YAML document; list all plugins in one", t.Position.Line)
		default:
			begun = true
		}
	}
	return nil
}

// wholeNumbers keeps the decoder from reading 1.5 as 1.
func wholeNumbers[N int | int64]() yaml.DecodeOption {
	return yaml.CustomUnmarshaler(func(n *N, text []byte) error {
		var exact float64
		if yaml.Unmarshal(text, n) != nil || yaml.Unmarshal(text, &exact) != nil || float64(*n) != exact {
			return fmt.Errorf("a parameter is %.40q, where a whole number is needed", strings.TrimSpace(string(text)))
		}
		return nil
	})
}

// located replaces the library's own text, which quotes the lines around, where a secret may be.
func located(err error) error {
	if at, ok := errors.AsType[yaml.Error](err); ok && at.GetToken() != nil {
		return fmt.Errorf("line %d: %s", at.GetToken().Position.Line, at.GetMessage())
	}
	return err
}
