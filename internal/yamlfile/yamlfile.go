// Package yamlfile reads settings into structs, from YAML as people save it. It refuses
// what the decoder would misread in silence, and its errors quote no line of the file.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"

	"github.com/aloft-run/aloft/internal/textfile"
)

// Read decodes a file into v. A missing or empty file leaves v alone.
func Read[T any](path string, v *T, options ...yaml.DecodeOption) error {
	text, err := Text(path)
	if err != nil || text == "" {
		return err
	}
	if err := yaml.NewDecoder(strings.NewReader(text), options...).Decode(v); err != nil && !errors.Is(err, io.EOF) {
		return Explain(err)
	}
	return checkNumbers[T](text, options)
}

// Text returns a file's one document, for a caller with a decoder of its own. That of a missing file is empty.
func Text(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return "", err
	}
	if i := strings.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' }); i >= 0 {
		return "", fmt.Errorf("line %d: found a control character, which YAML does not allow; remove it", 1+strings.Count(text[:i], "\n"))
	}
	return text, checkTokens(text)
}

// checkTokens refuses what the decoder would take for something else, or leave out, in silence.
func checkTokens(text string) error {
	begun, ended := false, false
	for _, t := range lexer.Tokenize(text) {
		switch {
		case t.Type == token.CommentType:
		case t.Type == token.DocumentHeaderType, t.Type == token.DocumentEndType:
			ended = begun
		case strings.HasPrefix(t.Value, "`") && t.Type == token.InvalidType && t.Position.Column == 1:
			return fmt.Errorf("line %d: this is a Markdown code fence; remove it, and the closing one", t.Position.Line)
		case strings.Contains(t.Origin, "\t") && t.Type == token.InvalidType:
			return fmt.Errorf("line %d: YAML takes no tab here; use spaces", t.Position.Line)
		case ended:
			return fmt.Errorf("line %d: a second YAML document starts here; remove the --- line above", t.Position.Line)
		case t.Type == token.StringType && !inBlock(t) && textfile.Pasted(t.Value) != "":
			return fmt.Errorf("line %d: a key or a value %s", t.Position.Line, textfile.Pasted(t.Value))
		case t.Type == token.MappingValueType:
			begun = true
		}
	}
	return nil
}

// inBlock reports whether t is the text below a | or a >.
func inBlock(t *token.Token) bool {
	if t.PreviousType() == token.CommentType {
		t = t.Prev
	}
	return t.PreviousType() == token.LiteralType || t.PreviousType() == token.FoldedType
}

// checkNumbers keeps the decoder from reading 2.5 jobs as 2, or the name 007 as "7". Only
// the decoder knows each value's type, so it runs once more, on a T that is thrown away.
func checkNumbers[T any](text string, options []yaml.DecodeOption) error {
	var c numberCheck
	options = append([]yaml.DecodeOption{
		yaml.CustomUnmarshaler(c.text), whole[int](&c), whole[uint8](&c), whole[uint16](&c), whole[uint32](&c),
	}, options...)
	_ = yaml.UnmarshalWithOptions([]byte(text), new(T), options...) // the first run has judged all else
	return c.fault
}

type numberCheck struct{ fault error }

func (c *numberCheck) text(s *string, value []byte) error {
	*s = string(value) // the keys of a map must differ
	if written, n := number(value); n != nil && fmt.Sprint(n.Value) != written {
		c.fault = fmt.Errorf("YAML reads %.40s as a number and spells it another way; put it in quotes", written)
	}
	return nil
}

// fraction is a number, which may be in quotes, with more after its point than one zero.
var fraction = regexp.MustCompile(`^["']?[-+]?[\d_]*\.([1-9]|\d\d)`)

func whole[N any](c *numberCheck) yaml.DecodeOption {
	return yaml.CustomUnmarshaler(func(_ *N, value []byte) error {
		// Not 1.000 either, which is a thousand in many countries.
		if written, _ := number(value); fraction.MatchString(written) {
			c.fault = fmt.Errorf("%.40s stands where a whole number is needed; write one, with no separator", written)
		}
		return nil
	})
}

// number returns a value as it is written and, if that is a number with no quotes, the number.
func number(value []byte) (string, *token.NumberValue) {
	written, _, _ := strings.Cut(string(value), "#")
	written = strings.TrimSpace(written)
	return written, token.ToNumber(written)
}

// Explain replaces the decoder's own text, which quotes the lines around, where a token may be, and names Go's types.
func Explain(err error) error {
	located, ok := errors.AsType[yaml.Error](err)
	if !ok || located.GetToken() == nil {
		return err
	}
	message := located.GetMessage()
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = "expected " + kindOf(wrong.DstType)
	}
	return fmt.Errorf("line %d: %s", located.GetToken().Position.Line, message)
}

func kindOf(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		return "true or false, without quotes"
	case t.Kind() == reflect.String:
		return "text; put it in quotes"
	case zero.CanInt(), zero.CanUint():
		return "a whole number, with no unit or separator"
	case zero.CanFloat():
		return "a number such as 2.5, with no unit"
	}
	return "another kind of value"
}
