package store

import (
	"cmp"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// micros reads and writes a time as microseconds since the epoch, 0 being the zero time.
type micros struct{ t *time.Time }

func at(t time.Time) micros { return micros{&t} }

func (m micros) Value() (driver.Value, error) {
	if m.t.IsZero() {
		return int64(0), nil
	}
	return m.t.UnixMicro(), nil
}

func (m micros) Scan(src any) error {
	n, ok := src.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", src)
	}
	if n != 0 {
		*m.t = time.UnixMicro(n)
	}
	return nil
}

// jsonText reads and writes a value as JSON text.
type jsonText[T any] struct{ v *T }

func asJSON[T any](v *T) jsonText[T] { return jsonText[T]{v} }

func (j jsonText[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(j.v)
	return string(data), err
}

func (j jsonText[T]) Scan(src any) error {
	text, ok := src.(string)
	if !ok {
		return errors.New("JSON is not stored as text")
	}
	return json.Unmarshal([]byte(text), j.v)
}

// storable mends the texts among args, on both databases so that they agree.
func storable(args []driver.NamedValue) []driver.NamedValue {
	for i, arg := range args {
		if text, ok := arg.Value.(string); ok {
			args[i].Value = storableText(text)
		}
	}
	return args
}

// storableText puts U+FFFD in place of each byte that PostgreSQL refuses in a text: NUL, and what is not UTF-8.
func storableText(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text
	}
	return strings.Map(func(r rune) rune { return cmp.Or(r, utf8.RuneError) }, text)
}
