package store

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

// batchRows is about the most rows that one transaction of [Store.Expire] deletes.
const batchRows = 200

// rule says when the rows of one table expire, and what then becomes of them.
type rule struct {
	name  string
	age   time.Duration // negative is never
	table string        // with the alias that due uses
	key   []string      // the columns that expire is given
	due   string        // $1 is the time before which things are old
	// expire must bring the row nearer to being due no more. If it runs out of room, it is called again.
	expire func(b *batch, key []any)
}

// batch is one transaction's worth of expiry.
type batch struct {
	*tx
	room  int      // how many more rows it may delete
	done  int      // how many of the rule's rows it has finished with
	blobs []string // those that it leaves unnamed
}

// Expire deletes what was over for longer than its age at now, and that nothing live needs. It returns how many
// of each kind. Unlike other methods it makes many short transactions; after each, discard gets the blobs that it freed.
func (s *Store) Expire(ctx context.Context, now time.Time, ages config.Ages, discard func(blob string)) (map[string]int, error) {
	counts := map[string]int{}
	for _, r := range s.rules(ages) {
		for more := r.age >= 0; more; {
			var b batch
			var err error
			if more, err = s.expireSome(ctx, r, at(now.Add(-r.age)), &b); err != nil {
				return counts, fmt.Errorf("expire %s: %w", r.name, err)
			}
			if b.done > 0 {
				counts[r.name] += b.done
			}
			for _, blob := range b.blobs {
				discard(blob)
			}
		}
	}
	return counts, nil
}

// expireSome searches on a read connection, so that the rows which stay cost writers nothing.
// The write then looks at each candidate again, by its key.
func (s *Store) expireSome(ctx context.Context, r rule, cutoff micros, b *batch) (more bool, err error) {
	keys, err := all(s.read(ctx), func(key *[]any) []any {
		*key = make([]any, len(r.key))
		columns := make([]any, len(r.key))
		for i := range columns {
			columns[i] = &(*key)[i]
		}
		return columns
	}, r.search(), cutoff)
	if len(keys) == 0 || err != nil {
		return false, err
	}
	return true, s.write(ctx, func(t *tx) error {
		b.tx, b.room = t, batchRows
		for _, key := range keys {
			due, err := all(t, itself[int], r.recheck(), append([]any{cutoff}, key...)...)
			if err != nil {
				return err
			}
			if len(due) > 0 {
				r.expire(b, key)
			}
			if b.room <= 0 {
				break
			}
		}
		return nil
	})
}

func (r rule) search() string {
	return `SELECT ` + strings.Join(r.key, ", ") + ` FROM ` + r.table + ` WHERE ` + r.due + atMost(batchRows)
}

func (r rule) recheck() string {
	query := `SELECT 1 FROM ` + r.table + ` WHERE ` + r.due
	for i, column := range r.key {
		query += ` AND ` + column + ` = $` + strconv.Itoa(i+2)
	}
	return query
}

// finish runs the last statement for one of a rule's rows.
func (b *batch) finish(statement string, args ...any) {
	b.exec(statement, args...)
	b.room--
	b.done++
}

// deleted runs a statement whose last parameter limits how many rows it deletes, and which
// returns a text for each. gone reports that it found fewer than it had room for.
func (b *batch) deleted(statement string, args ...any) (texts []string, gone bool) {
	texts, err := all(b, itself[string], statement, append(slices.Clip(args), b.room)...)
	b.check(err)
	b.room -= len(texts)
	return texts, b.room > 0
}

// emptyLog deletes from a log's end, so that what is left between two batches still reads as a log.
func (b *batch) emptyLog(id domain.LogID) (gone bool) {
	blobs, gone := b.deleted(`DELETE FROM log_segments WHERE log_id = $1
		AND start IN (SELECT start FROM log_segments WHERE log_id = $1 ORDER BY start DESC LIMIT $2) RETURNING blob`, id)
	b.blobs = append(b.blobs, slices.DeleteFunc(blobs, func(blob string) bool { return blob == "" })...)
	return gone
}

// UnnamedBlobs returns those of at most a few hundred blobs that are no log's, upload's or pack's.
func (s *Store) UnnamedBlobs(ctx context.Context, keys []string) ([]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i] = path.Base(key)
	}
	named := map[string]bool{}
	for _, q := range []struct {
		table, column, condition string
		values                   []string
	}{
		{"log_segments", "blob", "blob <> ''", keys},
		{"packs", "blob", "TRUE", keys},
		{"uploads", "tree", "TRUE", keys},
		{"uploads", "id", "tree = ''", ids},
	} {
		f := where(q.condition)
		andIn(f, q.column, q.values)
		found, err := all(s.read(ctx), itself[string], `SELECT `+q.column+` FROM `+q.table+f.String(), f.args...)
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			named[name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return named[key] || named[path.Base(key)] }), nil
}
