// Package debugdump makes the archive that goes with a bug report. Whatever is known
// to hold users' own text, such as scripts, command lines and jobs' output, stays
// out of it. All that goes in is searched for secrets on the way.
package debugdump

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// MaxSize is the most that an archive holds before compression, besides its summary and notes.
const MaxSize = 16 << 20

// Archive gathers files. They are written only at the end, when every secret is known.
type Archive struct {
	secrets []string
	files   []file
	size    int
	notes   []string
}

type file struct {
	name   string
	data   []byte
	isJSON bool
}

// Hide names values that must appear in no file.
func (a *Archive) Hide(values ...string) { a.secrets = append(a.secrets, values...) }

// Note records something that the archive lacks, and why.
func (a *Archive) Note(format string, args ...any) {
	a.notes = append(a.notes, fmt.Sprintf(format, args...))
}

// JSON adds a value.
func (a *Archive) JSON(name string, value any) {
	data, err := json.Marshal(value)
	if err != nil {
		a.Note("%s is left out: %v", name, err)
		return
	}
	a.add(file{name, data, true})
}

// Text adds a text, unless it is empty.
func (a *Archive) Text(name, text string) {
	if text != "" {
		a.add(file{name, []byte(text), false})
	}
}

func (a *Archive) add(f file) {
	if a.size+len(f.data) > MaxSize {
		a.Note("%s is left out, since the archive is full; name fewer objects", f.name)
		return
	}
	a.size, a.files = a.size+len(f.data), append(a.files, f)
}

// Write writes the archive as a zip, with the notes in errors.json.
func (a *Archive) Write(w io.Writer) error {
	notes, err := json.Marshal(append([]string{}, a.notes...))
	if err != nil {
		return err
	}
	hide, out := newScrubber(a.secrets), zip.NewWriter(w)
	for _, f := range append(a.files, file{"errors.json", notes, true}) {
		to, err := out.CreateHeader(&zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: time.Now()})
		if err != nil {
			return err
		}
		if err := f.write(to, hide); err != nil {
			return err
		}
	}
	return out.Close()
}

func (f file) write(w io.Writer, hide scrubber) error {
	if !f.isJSON {
		_, err := io.WriteString(w, hide.text(string(f.data)))
		return err
	}
	// String by string: in the encoded text a secret may be escaped, and one like "true" would take the syntax with it.
	var value any
	in := json.NewDecoder(bytes.NewReader(f.data))
	in.UseNumber()
	if err := in.Decode(&value); err != nil {
		return err
	}
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(hide.value(value))
}
