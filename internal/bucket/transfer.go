package bucket

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// partSize is the piece in which large objects move, partsAtOnce at a time. No piece is held in memory.
	partSize    = 32 << 20
	partsAtOnce = 6
	maxParts    = 10_000
	abortWait   = 5 * time.Second
)

// inParts calls do for each piece of size bytes, with its index.
func inParts(ctx context.Context, size, piece int64, do func(ctx context.Context, i int, from, length int64) error) error {
	parts, partsCtx := errgroup.WithContext(ctx)
	parts.SetLimit(partsAtOnce)
	for from := int64(0); from < size && partsCtx.Err() == nil; from += piece {
		parts.Go(func() error { return do(partsCtx, int(from/piece), from, min(piece, size-from)) })
	}
	return cmp.Or(parts.Wait(), ctx.Err())
}

// Get copies an object. A piece that breaks off goes on from there, and all are of the version with o's ETag, if it has one.
func (c *Client) Get(ctx context.Context, o Object, to io.WriterAt) error {
	return inParts(ctx, o.Size, partSize, func(ctx context.Context, _ int, from, length int64) error {
		end := from + length
		return c.retry(ctx, func() error {
			header, whole := http.Header{}, from == 0 && end == o.Size
			if !whole {
				header.Set("Range", fmt.Sprintf("bytes=%d-%d", from, end-1))
			}
			if o.ETag != "" {
				header.Set("If-Match", o.ETag)
			}
			return c.once(ctx, call{method: http.MethodGet, key: o.Key, header: header}, func(resp *http.Response) error {
				if !whole && resp.StatusCode != http.StatusPartialContent || resp.ContentLength >= 0 && resp.ContentLength != end-from {
					return domain.Errorf(domain.ErrInvalid, "%s sent other bytes of %q than were asked for; launch again when nothing is writing it", c.where(), o.Key)
				}
				n, err := io.CopyN(localWriter{io.NewOffsetWriter(to, from)}, resp.Body, end-from)
				if from += n; err != nil && n > 0 {
					return fmt.Errorf("%w: %w", errProgress, err)
				}
				return err
			})
		})
	})
}

// localWriter makes a failure of the disk final, so that it is not taken for the network's.
type localWriter struct{ io.Writer }

func (w localWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		return n, domain.Errorf(domain.ErrDiskFull, "%v; free some space, or choose another destination", err)
	}
	return n, nil
}

// Put stores an object, which appears whole or not at all. hash, unless empty, is kept with it.
func (c *Client) Put(ctx context.Context, key string, content *io.SectionReader, hash string) error {
	header := http.Header{}
	if hash != "" {
		header.Set(hashHeader, hash)
	}
	if content.Size() <= partSize {
		return c.do(ctx, call{method: http.MethodPut, key: key, header: header, body: content}, nil)
	}
	var begun struct {
		ID string `xml:"UploadId"`
	}
	begin := call{method: http.MethodPost, key: key, query: url.Values{"uploads": {""}}, header: header}
	if err := c.do(ctx, begin, func(resp *http.Response) error { return decode(resp, &begun) }); err != nil {
		return err
	}
	err := c.putParts(ctx, key, begun.ID, content)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortWait)
		defer cancel()
		_ = c.once(ctx, call{method: http.MethodDelete, key: key, query: url.Values{"uploadId": {begun.ID}}}, nil) // or a rule of the bucket's does it
	}
	return err
}

func (c *Client) putParts(ctx context.Context, key, upload string, content *io.SectionReader) error {
	type part struct {
		PartNumber int
		ETag       string
	}
	piece := max(partSize, content.Size()/maxParts+1)
	parts := make([]part, (content.Size()+piece-1)/piece)
	err := inParts(ctx, content.Size(), piece, func(ctx context.Context, i int, from, length int64) error {
		query := url.Values{"uploadId": {upload}, "partNumber": {strconv.Itoa(i + 1)}}
		return c.do(ctx, call{method: http.MethodPut, key: key, query: query, body: io.NewSectionReader(content, from, length)}, func(resp *http.Response) error {
			parts[i] = part{i + 1, resp.Header.Get("ETag")}
			return nil
		})
	})
	if err != nil {
		return err
	}
	list, err := xml.Marshal(struct {
		XMLName xml.Name `xml:"CompleteMultipartUpload"`
		Part    []part
	}{Part: parts})
	if err != nil {
		return err
	}
	complete := call{method: http.MethodPost, key: key, query: url.Values{"uploadId": {upload}}, body: section(list)}
	return c.do(ctx, complete, func(resp *http.Response) error {
		var fault struct{ Code string } // this call can fail after it has answered 200
		if err := decode(resp, &fault); err != nil || fault.Code == "" {
			return err
		}
		return c.explain(complete, http.StatusInternalServerError, fault.Code)
	})
}
