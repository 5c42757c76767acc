// Package blobs keeps immutable blobs, such as uploads and log segments, in a
// folder or in an S3-compatible bucket.
package blobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

// Store holds blobs by key: a relative slash path whose elements do not start with a dot.
// It is safe for use by several goroutines and processes, and each sees at once what another has put.
type Store interface {
	// Put stores all of r under key, in place of any blob already there, and returns its
	// size. The blob appears whole or not at all, and is durable when Put returns.
	Put(ctx context.Context, key string, r io.Reader) (int64, error)
	// Get reads length bytes from offset, or fewer if the blob ends first. A
	// negative length reads to the end. A missing blob is [domain.ErrNotFound].
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// List describes, in any order, the blobs whose keys start with folder and a slash.
	List(ctx context.Context, folder string) ([]Info, error)
	// Delete removes a blob. It is no error if there is none.
	Delete(ctx context.Context, key string) error
	// String says where the blobs are, for messages.
	String() string
}

// Info describes a blob.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time
}

// ErrUnreachable is in the chain of an error that came of a bucket's failure. Trying again may mend it.
var ErrUnreachable = errors.New("the bucket of logs and uploads cannot be used")

// OpenURL opens the store that the settings name, or defaultFolder if they name none. Its errors name the setting at fault.
func OpenURL(ctx context.Context, settings config.Blobs, defaultFolder string) (Store, error) {
	if strings.HasPrefix(settings.URL, "s3://") {
		b, err := openBucket(ctx, settings)
		if err != nil {
			return nil, err
		}
		return b, nil
	}
	switch {
	case settings.URL != "" && !filepath.IsAbs(settings.URL):
		return nil, badURL(settings.URL)
	case settings != config.Blobs{URL: settings.URL}:
		return nil, errors.New("blobs.endpoint, blobs.region and blobs.instance_role are for a bucket; set blobs.url to s3://BUCKET/PREFIX, or remove them")
	}
	dir, err := Open(cmp.Or(settings.URL, defaultFolder))
	if err != nil {
		return nil, fmt.Errorf("cannot keep logs and uploads in %s (%w); mend that, or set blobs.url to another folder", cmp.Or(settings.URL, defaultFolder), err)
	}
	return dir, nil
}

func badURL(text string) error {
	return fmt.Errorf("blobs.url is %q; write a folder's absolute path, or s3://BUCKET/PREFIX", withoutPassword(text))
}

// withoutPassword hides all that comes before an @, even in what is no URL.
func withoutPassword(text string) string {
	if i := strings.LastIndexByte(text, '@'); i >= 0 {
		return "…" + text[i:]
	}
	return text
}

func checkKey(key string) error {
	for element := range strings.SplitSeq(key, "/") {
		if element == "" || element[0] == '.' || strings.ContainsRune(element, 0) {
			return domain.Errorf(domain.ErrInvalid, "%q is not a valid blob key", key)
		}
	}
	return nil
}

func notFound(key string) error {
	return domain.Errorf(domain.ErrNotFound, "the server no longer has %s; it expired or was deleted", key)
}

// contextReader stops a long copy when its context ends.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
