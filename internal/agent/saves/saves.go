// Package saves keeps a managed task's checkpoint folder in a bucket, so that its next attempt may run anywhere.
//
//	KEY/N/attempts/A      attempt A of task N has begun
//	KEY/N/saves/A-R       the latest save by node R of attempt A: a list of files
//	KEY/N/data/A-R-XXXX   one file's content, which never changes
//
// A save uploads contents and then replaces its list, so it happens whole or not at all. An attempt records its
// number and then reads the lists; a save writes its list, then looks for higher numbers, and only then deletes.
// So nothing that a new attempt is restoring is deleted, and once it has saved, an old one's lists count for nothing.
package saves

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent/lasting"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	format      = 1
	filesAtOnce = 8
)

// entry is a file, a folder or a link.
type entry struct {
	Path     string      `json:"path"`
	Mode     fs.FileMode `json:"mode"`
	Size     int64       `json:"size,omitempty"`
	Modified int64       `json:"modified_ns,omitempty"`
	Link     string      `json:"link,omitempty"`
	Hash     string      `json:"sha256,omitempty"`
	Data     string      `json:"data,omitempty"` // the name of its content
}

// listing is a folder's entries, by path.
type listing map[string]entry

func (l listing) sorted() []entry {
	return slices.SortedFunc(maps.Values(l), func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
}

// save is one node's view of the folder.
type save struct {
	Format  int     `json:"format"`
	Entries []entry `json:"entries"`
	// Gone is what the node was given at the start and has since changed or removed. Other nodes may still list it.
	Gone []entry `json:"gone,omitempty"`
}

// merge joins the saves of nodes that have a disk each. Where two have written one path, the later file counts.
func merge(all []save) listing {
	gone := map[entry]bool{}
	for _, s := range all {
		for _, e := range s.Gone {
			gone[e] = true
		}
	}
	merged := listing{}
	for _, s := range all {
		for _, e := range s.Entries {
			if other, both := merged[e.Path]; !gone[e] && (!both || e.Modified > other.Modified) {
				merged[e.Path] = e
			}
		}
	}
	return merged
}

// shelf is one task's part of the bucket.
type shelf struct {
	*bucket.Client
	prefix string
}

func shelfOf(c *bucket.Client, key string, task int) shelf {
	return shelf{c, fmt.Sprintf("%s%s/%d/", c.Prefix(), key, task)}
}

// author is the attempt and the node in the name of a save or a content.
type author struct{ attempt, node int }

func (a author) String() string { return fmt.Sprintf("%d-%d", a.attempt, a.node) }

func authorOf(key string) (a author) {
	_, _ = fmt.Sscanf(key[strings.LastIndexByte(key, '/')+1:], "%d-%d", &a.attempt, &a.node) // a stranger's object has attempt 0
	return a
}

// latest returns the folder as the last attempt to save has left it, and who saved it.
func (s shelf) latest(ctx context.Context) (listing, []author, error) {
	var authors []author
	for o, err := range s.List(ctx, s.prefix+"saves/") {
		switch a := authorOf(o.Key); {
		case err != nil:
			return nil, nil, err
		case a.attempt < 1:
		case len(authors) == 0 || a.attempt > authors[0].attempt:
			authors = []author{a}
		case a.attempt == authors[0].attempt:
			authors = append(authors, a)
		}
	}
	all := make([]save, len(authors))
	for i, a := range authors {
		key := s.prefix + "saves/" + a.String()
		text, err := s.Read(ctx, key)
		if err != nil {
			return nil, nil, err
		}
		if json.Unmarshal(text, &all[i]) != nil || all[i].Format != format ||
			slices.ContainsFunc(all[i].Entries, func(e entry) bool { return !domain.PlainPath(e.Path) || strings.Contains(e.Data, "/") }) {
			return nil, nil, fmt.Errorf("%s is not a save that this agent can read; remove it from the bucket", key)
		}
	}
	return merge(all), authors, nil
}

// Keeper restores and saves the folder on one disk, for one attempt.
type Keeper struct {
	shelf
	folder lasting.Attempt
	id     agentapi.AttemptID
	me     author

	given    listing // what was restored
	saved    listing // what the bucket has now
	uploaded listing // the files whose contents the bucket has, saved or not
	unswept  bool    // the bucket may hold contents that no save needs

	*loop
}

// New returns the keeper of an attempt's folder on a node. It is to restore first.
func New(c *bucket.Client, folder lasting.Attempt, id agentapi.AttemptID, node int, every time.Duration) *Keeper {
	return &Keeper{shelf: shelfOf(c, id.Key, id.TaskIndex), folder: folder, id: id, me: author{id.Attempt, node}, loop: newLoop(every)}
}

// fence fails with [lasting.ErrSuperseded] if a later attempt has begun.
func (k *Keeper) fence(ctx context.Context) error {
	for o, err := range k.List(ctx, k.prefix+"attempts/") {
		if err != nil {
			return err
		} else if authorOf(o.Key).attempt > k.me.attempt {
			return lasting.ErrSuperseded
		}
	}
	return nil
}

// announce lists first, since some servers make a bucket that is written to.
func (k *Keeper) announce(ctx context.Context) error {
	if err := k.fence(ctx); err != nil {
		return err
	}
	if err := k.Write(ctx, k.prefix+"attempts/"+strconv.Itoa(k.me.attempt), nil); err != nil {
		return err
	}
	return k.fence(ctx)
}
