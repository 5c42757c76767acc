package filesync

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/aloft-run/aloft/internal/domain"
)

// TooLarge is the error for an upload of more than limit bytes.
func TooLarge(limit int64) error {
	return domain.Errorf(domain.ErrTooLarge, "the files to upload exceed the limit of %s; "+
		"list large ones in a .skyignore file, or raise api_server.max_upload_gb in the server's config.yaml",
		humanize.IBytes(uint64(limit)))
}

// TooManyEntries is the error for a tree past [MaxEntries].
func TooManyEntries() error {
	return domain.Errorf(domain.ErrTooLarge, "there are too many files to upload (the limit is %s, or %s of names); "+
		"list some folders in a .skyignore file, or pack them into an archive",
		humanize.Comma(MaxEntries), humanize.IBytes(maxNameBytes))
}

func malformed(format string, args ...any) error {
	return domain.Errorf(domain.ErrInvalid, "the list of files is malformed: %s", fmt.Sprintf(format, args...))
}

func changed(e *Entry) error {
	name := "the file"
	if e.Path != "" {
		name = fmt.Sprintf("%q", e.Path)
	}
	return domain.Errorf(domain.ErrInvalid, "%s changed while it was being sent; "+
		"try again when nothing is writing to it, or list it in a .skyignore file", name)
}
