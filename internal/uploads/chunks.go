package uploads

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

const (
	// maxChunks is a terabyte in the 100 MiB pieces of SkyPilot's client.
	maxChunks = 10_000
	// abandonedAfter is how long a chunk waits for the rest of its archive.
	abandonedAfter = 24 * time.Hour
	// refusedName is an empty blob among the chunks of an archive that is too large,
	// so that no replica keeps those that are still on their way.
	refusedName = "refused"
	// archiveBlocks is how many blocks of an archive are held. Its files are read in order of name, which is not its own.
	archiveBlocks = 128
)

// errChunkGone means that another replica has finished with an archive's chunks, or a sweep has taken them.
var errChunkGone = errors.New("a chunk was deleted while its archive was being unpacked; send it again")

var validUploadID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`)

// PutChunk takes one piece of a zip archive from SkyPilot's client. Pieces may
// come in any order, at once, more than once and to any replica. It returns the names of those
// still missing ("part1"); with none, the archive is unpacked and on disk.
func (s *Store) PutChunk(ctx context.Context, owner, uploadID string, index, total int, r io.Reader) (missing []string, err error) {
	if !validUploadID.MatchString(uploadID) {
		return nil, domain.Errorf(domain.ErrInvalid, "invalid upload_id %.120q; use at most 100 letters, digits, - and _", uploadID)
	}
	if index < 0 || index >= total || total > maxChunks {
		return nil, domain.Errorf(domain.ErrInvalid, "invalid chunk %d of %d; chunk_index must be from 0 to total_chunks - 1, "+
			"and total_chunks at most %d", index, total, maxChunks)
	}
	a := &archive{store: s, total: total, folder: blobKey("chunks", owner, uploadID),
		upload: domain.Upload{Owner: owner, ID: zipPrefix + uploadID, Zipped: true}}
	if index == 0 {
		s.SweepChunks(ctx)
	}
	if done, err := s.Has(ctx, owner, a.upload.ID); err != nil {
		return nil, err
	} else if done {
		_, err := io.Copy(io.Discard, io.LimitReader(r, s.maxBytes))
		return nil, err
	}
	if err := a.put(ctx, index, r); err != nil {
		return nil, err
	}
	if missing, err = a.survey(ctx); err != nil {
		return nil, err
	}
	if len(missing) == 0 {
		_, err, _ = s.unpacking.Do(a.folder, func() (any, error) { return nil, a.finish(ctx) })
		if !errors.Is(err, errChunkGone) {
			return nil, err
		}
		if missing, err = a.survey(ctx); err != nil {
			return nil, err
		}
	}
	// They may be missing because another request has just unpacked them.
	done, err := s.Has(ctx, owner, a.upload.ID)
	if done {
		a.discard(ctx)
		return nil, nil
	}
	if err == nil && len(missing) == 0 {
		err = errChunkGone // and it has come again since
	}
	return missing, err
}

// SweepChunks deletes the chunks of clients that gave up. An archive stays whole for as long as any of it arrives.
func (s *Store) SweepChunks(ctx context.Context) {
	chunks, _ := s.blobs.List(ctx, "chunks") // The next archive tries again.
	arriving := map[string]bool{}
	for _, chunk := range chunks {
		if time.Since(chunk.Modified) <= abandonedAfter {
			arriving[path.Dir(chunk.Key)] = true
		}
	}
	for _, chunk := range chunks {
		if !arriving[path.Dir(chunk.Key)] {
			_ = s.blobs.Delete(ctx, chunk.Key)
		}
	}
}

// archive is one request's view of an archive that is arriving.
type archive struct {
	store  *Store
	upload domain.Upload
	folder string
	total  int

	chunks []blobs.Info // by index, as of the last survey; zero if missing
	size   int64        // of those chunks
}

func (a *archive) key(index int) string { return fmt.Sprintf("%s/%d-%d", a.folder, a.total, index) }

func (a *archive) put(ctx context.Context, index int, r io.Reader) error {
	if _, err := a.survey(ctx); err != nil {
		return err
	}
	// One byte too many is enough for the next survey to refuse it.
	room := a.store.maxBytes - (a.size - a.chunks[index].Size)
	_, err := a.store.blobs.Put(ctx, a.key(index), io.LimitReader(r, room+1))
	return err
}

// survey finds the chunks that are here, and drops them all if they are too much.
func (a *archive) survey(ctx context.Context) (missing []string, err error) {
	found, err := a.store.blobs.List(ctx, a.folder)
	if err != nil {
		return nil, err
	}
	byKey := make(map[string]blobs.Info, len(found))
	for _, chunk := range found {
		byKey[chunk.Key] = chunk
	}
	a.chunks, a.size = make([]blobs.Info, a.total), 0
	for i := range a.chunks {
		chunk, ok := byKey[a.key(i)]
		if !ok {
			missing = append(missing, fmt.Sprintf("part%d", i))
		}
		a.chunks[i], a.size = chunk, a.size+chunk.Size
	}
	refusal := a.folder + "/" + refusedName
	_, refused := byKey[refusal]
	if !refused && a.total-len(missing) != len(found) {
		return nil, domain.Errorf(domain.ErrInvalid, "total_chunks differs from that of this upload's other chunks; start again with a new upload_id")
	}
	if !refused && a.size > a.store.maxBytes {
		if _, err := a.store.blobs.Put(ctx, refusal, strings.NewReader("")); err != nil {
			return nil, err
		}
		refused = true
	}
	if refused {
		a.discard(ctx)
		return nil, filesync.TooLarge(a.store.maxBytes)
	}
	return missing, nil
}

// finish unpacks the archive. Its chunks stay only after a passing fault, when
// sending any one of them again is enough.
func (a *archive) finish(ctx context.Context) error {
	done, err := a.store.Has(ctx, a.upload.Owner, a.upload.ID)
	if err == nil && !done {
		r := &chunkReader{blockCache: blockCache{ctx: ctx, blobs: a.store.blobs, most: archiveBlocks}, chunks: a.chunks}
		err = a.store.unzip(ctx, a.upload, r, a.size)
		r.close()
		if domain.KindOf(r.fault) == domain.ErrNotFound {
			return errChunkGone
		} else if r.fault != nil { // archive/zip would blame the archive.
			err = r.fault
		}
	}
	if err == nil || domain.KindOf(err) != "" {
		a.discard(ctx)
	}
	return err
}

// discard deletes the chunks. The sweep gets any that it misses.
func (a *archive) discard(ctx context.Context) {
	for _, chunk := range a.chunks {
		if chunk.Key != "" {
			_ = a.store.blobs.Delete(context.WithoutCancel(ctx), chunk.Key)
		}
	}
}
