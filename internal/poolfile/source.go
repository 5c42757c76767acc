package poolfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/taskfile"
)

// MaxBytes is the size of the largest file, or body, of definitions.
const MaxBytes = taskfile.MaxBytes

// File is what a file or a body defines.
type File struct {
	Pools    []Pool   // in the order written
	Warnings []string // each with its place
}

// Load reads a file. If there is none, the error is [domain.ErrNotFound]; otherwise it is [domain.ErrInvalid].
func Load(path string) (File, error) {
	data, err := readAtMost(path, MaxBytes+1)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, domain.Errorf(domain.ErrNotFound, "%s: no such file; check the path", path)
	} else if err != nil {
		return File{}, domain.Errorf(domain.ErrInvalid, "%s: cannot read the file: %v", path, err)
	}
	return Parse(path, data)
}

// readAtMost returns errors that do not repeat the path.
func readAtMost(path string, limit int64) (data []byte, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, limit))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return data, err
}

// Parse reads a file's bytes. It opens no key file: filename is for messages. Its error is a [*taskfile.Error].
func Parse(filename string, data []byte) (File, error) {
	if len(data) > MaxBytes {
		return File{}, tooLarge(filename)
	}
	docs, err := taskfile.Values(filename, data)
	if err != nil {
		return File{}, err
	}
	return parse(filename, docs)
}

// ParseJSON is [Parse] for the body of a call.
func ParseJSON(data []byte) (File, error) {
	if len(data) > MaxBytes {
		return File{}, tooLarge("")
	}
	// Not the library's own text, which quotes a character.
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return File{}, problem("", `the body is not JSON, at byte %d; send {"POOL": {"hosts": [...]}}`, bad.Offset)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	doc, err := jsonValue(dec)
	if err != nil {
		return File{}, err
	}
	return parse("", []taskfile.Value{doc})
}

// jsonValue keeps what a map would lose: the order of keys, and that one was given twice.
func jsonValue(dec *json.Decoder) (v taskfile.Value, err error) {
	token, err := dec.Token()
	switch token := token.(type) {
	case string:
		v.Shape, v.Text = taskfile.Text, token
	case json.Number:
		v.Shape, v.Text = taskfile.Text, token.String()
	case bool:
		v.Shape, v.Text, v.True = taskfile.Bool, strconv.FormatBool(token), token
	case json.Delim:
		if v.Shape = taskfile.List; token == '{' {
			v.Shape = taskfile.Map
		}
		v.Items, err = jsonItems(dec, v.Shape == taskfile.Map)
	}
	return v, err
}

func jsonItems(dec *json.Decoder, keyed bool) (items []taskfile.Value, err error) {
	seen := map[string]bool{}
	for dec.More() {
		var key taskfile.Value
		if keyed {
			if key, err = jsonValue(dec); err != nil {
				return nil, err
			}
		}
		item, err := jsonValue(dec)
		if err != nil {
			return nil, err
		}
		if item.Key = key.Text; seen[key.Text] {
			item.Replaces = new(0)
		}
		items, seen[key.Text] = append(items, item), keyed
	}
	_, err = dec.Token() // the closing bracket
	return items, err
}

func tooLarge(filename string) error {
	return problem(filename, "the definitions are over the limit of 1 MB (%d bytes); give what hosts share once, for their pool", MaxBytes)
}

func problem(filename, format string, args ...any) error {
	return &taskfile.Error{Filename: filename, Problems: []taskfile.Problem{{Message: fmt.Sprintf(format, args...)}}}
}
