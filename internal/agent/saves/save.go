package saves

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/bucket"
)

// rounds is how often a save begins again when files change under it. Each round uploads only what is new.
const rounds = 8

// listGrace is how long the write of a list may go on after its save was stopped.
const listGrace = time.Minute

var errChanging = errors.New("its files keep changing while they are read")

// like reports whether two entries look the same on a disk. One that keeps only seconds loses the fraction of a restored time.
func (e entry) like(saved entry) bool {
	sameTime := e.Modified == saved.Modified || e.Modified == time.Unix(0, saved.Modified).Truncate(time.Second).UnixNano()
	return e.Path == saved.Path && e.Mode == saved.Mode && e.Size == saved.Size && e.Link == saved.Link && sameTime
}

func scan(root *os.Root) (listing, error) {
	found := listing{}
	return found, fs.WalkDir(root.FS(), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		} else if !utf8.ValidString(path) {
			return fmt.Errorf("the name %q is not UTF-8; rename it", path)
		}
		e := entry{Path: path, Mode: d.Type()}
		switch d.Type() {
		case fs.ModeDir:
		case fs.ModeSymlink:
			e.Link, err = root.Readlink(path)
		case 0:
			info, err := freshStat(root, path)
			if err != nil {
				return err
			}
			e.Mode, e.Size, e.Modified = info.Mode().Perm(), info.Size(), info.ModTime().UnixNano()
		default:
			return nil // a socket or the like
		}
		found[path] = e
		return err
	})
}

// freshStat opens the file, which makes an NFS client ask what another node has written to it.
func freshStat(root *os.Root, path string) (fs.FileInfo, error) {
	f, err := root.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// Save makes the bucket hold the folder as it was at one moment, which is what a crash at that moment would have left.
// It reports whether there was anything new.
func (k *Keeper) Save(ctx context.Context) (bool, error) {
	if err := k.fence(ctx); err != nil {
		return false, err
	}
	root, err := os.OpenRoot(k.folder.Checkpoints())
	if err != nil {
		return false, err
	}
	defer root.Close()
	for range rounds {
		now, err := k.upload(ctx, root)
		if errors.Is(err, errChanging) || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil || maps.Equal(now, k.saved) && !k.unswept {
			return false, err
		}
		return true, k.commit(ctx, now)
	}
	return false, errChanging
}

// upload returns the folder's entries once the bucket has all their contents.
func (k *Keeper) upload(ctx context.Context, root *os.Root) (listing, error) {
	first, err := scan(root)
	if err != nil {
		return nil, err
	}
	now, err := scan(root)
	if err != nil {
		return nil, err
	}
	var fresh []entry
	for path, e := range now {
		// Between two scans that agree, the folder was as both say. A log may have grown.
		if was, seen := first[path]; len(first) != len(now) || !seen || e != was && e.Size <= was.Size {
			return nil, errChanging
		}
		if known := k.uploaded[path]; e.like(known) {
			now[path] = known
		} else if e.Mode.IsRegular() {
			fresh = append(fresh, e)
		}
	}
	// One file's change does not stop the others, so that a large one gets through beside a counter.
	var files errgroup.Group
	var mu sync.Mutex
	files.SetLimit(filesAtOnce)
	for _, e := range fresh {
		k.unswept = true
		files.Go(func() error {
			e, err := k.send(ctx, root, e)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				now[e.Path], k.uploaded[e.Path] = e, e
			}
			return err
		})
	}
	return now, files.Wait()
}

// send uploads a file's content as it was scanned, or fails with errChanging.
func (k *Keeper) send(ctx context.Context, root *os.Root, e entry) (entry, error) {
	f, err := root.Open(e.Path)
	if err != nil {
		return e, err
	}
	defer f.Close()
	if e.Hash, err = hashOf(f, e.Size); err != nil {
		return e, err
	}
	// intact holds if the file is untouched, or has only grown.
	intact := func() error {
		info, err := f.Stat()
		if err != nil || info.Size() == e.Size && info.ModTime().UnixNano() == e.Modified {
			return err
		}
		if hash, err := hashOf(f, e.Size); err != nil || info.Size() > e.Size && hash == e.Hash {
			return err
		}
		return errChanging
	}
	if err := intact(); err != nil || e.Size == 0 {
		return e, err
	}
	e.Data = k.me.String() + "-" + rand.Text()
	err = k.Put(ctx, k.prefix+"data/"+e.Data, io.NewSectionReader(steady{f}, 0, e.Size), "")
	return e, cmp.Or(intact(), err)
}

// steady pads a file that has been cut short, or its upload would be retried as if the network had failed.
type steady struct{ io.ReaderAt }

func (s steady) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.ReaderAt.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		clear(p[n:])
		return len(p), nil
	}
	return n, err
}

// writeList outlasts ctx by listGrace. A write that was abandoned could arrive after the next save's, and name contents that are gone.
func (k *Keeper) writeList(ctx context.Context, text []byte) error {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(listGrace, cancel) })()
	return k.Write(longer, k.prefix+"saves/"+k.me.String(), text)
}

func (k *Keeper) commit(ctx context.Context, now listing) error {
	s, needed := save{Format: format, Entries: now.sorted()}, map[string]bool{}
	for _, e := range now {
		needed[e.Data] = true
	}
	for _, e := range k.given.sorted() {
		if now[e.Path] != e {
			s.Gone = append(s.Gone, e)
		}
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	k.uploaded, k.unswept = maps.Clone(now), true // first, since a write that fails may have arrived
	if err := k.writeList(ctx, text); err != nil {
		return err
	}
	k.saved = now
	if err := k.fence(ctx); err != nil {
		return err
	}
	// What is left of earlier attempts, and this node's own contents that the save has no use for.
	for _, folder := range []string{"saves/", "data/"} {
		err := k.Each(ctx, k.prefix+folder, func(ctx context.Context, o bucket.Object) error {
			by := authorOf(o.Key)
			if old := by.attempt > 0 && by.attempt < k.me.attempt; needed[strings.TrimPrefix(o.Key, k.prefix+folder)] || !old && (by != k.me || folder == "saves/") {
				return nil
			}
			return k.Delete(ctx, o.Key)
		})
		if err != nil {
			return err
		}
	}
	k.unswept = false
	return nil
}
