package blobs

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"strings"
)

// markerFolder holds an empty blob, ID.RANDOM, that says whose the others are.
const markerFolder = "installation"

// Folders are the top folders of all blobs that a copy must have. The marker's is last, so that half a copy is refused.
var Folders = []string{"logs", "packs", "trees", markerFolder}

// Database is the one whose rows name the blobs.
type Database interface {
	Installation() string
	// BlobMarker returns the key of the marker, or "" if there is none yet.
	BlobMarker(ctx context.Context) (string, error)
	// SetBlobMarker records a key unless there is one, and returns the one that stands.
	SetBlobMarker(ctx context.Context, key string) (string, error)
}

// Bind makes sure that a store is the database's own, which it becomes if neither has another. A process with the wrong
// store would write what the others cannot read, and one with another database's would delete its blobs as strays.
func Bind(ctx context.Context, s Store, db Database) error {
	marker, err := db.BlobMarker(ctx) // before the listing: a marker is put before it is recorded
	if err != nil {
		return err
	}
	found, err := s.List(ctx, markerFolder)
	if err != nil {
		return err
	}
	ours := markerFolder + "/" + db.Installation() + "."
	if i := slices.IndexFunc(found, func(b Info) bool { return !strings.HasPrefix(b.Key, ours) }); i >= 0 {
		other, _, _ := strings.Cut(path.Base(found[i].Key), ".")
		return fmt.Errorf("%s holds the logs and uploads of another database (installation %s, where this is %s); "+
			"correct blobs.url or database.url or, if that database is gone for good, empty it", s, other, db.Installation())
	}
	switch {
	case marker == "":
		return mark(ctx, s, db, ours+rand.Text())
	case !slices.ContainsFunc(found, func(b Info) bool { return b.Key == marker }):
		return fmt.Errorf("%s is not where this database keeps its logs and uploads; give every process the same blobs.url, "+
			"or copy all of the old place there. If they are lost, create the empty file %[1]s/%s to go on without them", s, marker)
	}
	return nil
}

// mark proposes a marker. Of processes that start together, the database picks one.
func mark(ctx context.Context, s Store, db Database, key string) error {
	if _, err := s.Put(ctx, key, strings.NewReader("")); err != nil {
		return err
	}
	standing, err := db.SetBlobMarker(ctx, key)
	if err != nil || standing == key {
		return err
	}
	if err := s.Delete(ctx, key); err != nil {
		return err
	}
	return Bind(ctx, s, db)
}
