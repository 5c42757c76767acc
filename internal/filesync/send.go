package filesync

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// WriteContents implements [Sender]. A file that has only grown since the scan
// is sent as it was then.
func (s *Source) WriteContents(w io.Writer, want Want, progress func(n int64)) error {
	if err := want.Check(s.Tree); err != nil {
		return err
	}
	out, buf := NewContentsWriter(w, progress), make([]byte, bufferSize)
	for _, i := range want.Entries {
		if err := s.send(out, &s.Tree.entries[i], buf); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (s *Source) send(w io.Writer, e *Entry, buf []byte) error {
	f, err := openListed(s.root, e)
	if err != nil {
		return s.explain(e, err)
	}
	defer f.Close()
	for content := e.Content(f); ; {
		n, err := content.Read(buf)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return s.explain(e, err)
		}
		if _, err := w.Write(buf[:n]); err != nil {
			return err
		}
	}
}

// explain tells why the file e could not be read as it was listed.
func (s *Source) explain(e *Entry, err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EIO) {
		return unreadable(filepath.Join(s.root, e.Path), err)
	}
	// Writes through a memory map can leave a stamp as it was. Were the cache
	// kept, every later attempt would then fail the same way.
	_ = os.Remove(s.cacheFile)
	return changed(&Entry{Path: filepath.Join(s.root, e.Path)})
}
