package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// atOnce is how many objects move side by side.
	atOnce   = 16
	pageSize = 1000
	// maxSmall is the most that [Client.Read] holds in memory.
	maxSmall = 256 << 20
)

// Object is what is known of one.
type Object struct {
	Key          string
	Size         int64
	ETag         string
	LastModified time.Time
	// Hash is what [Client.Put] was given, and is known only to [Client.Stat].
	Hash string `xml:"-"`
}

const hashHeader = "X-Amz-Meta-Sha256"

type page struct {
	Contents              []Object
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
}

func (c *Client) page(ctx context.Context, prefix, token string, size int) (p page, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}, "max-keys": {strconv.Itoa(size)}, "encoding-type": {"url"}}
	if token != "" {
		query.Set("continuation-token", token)
	}
	err = c.do(ctx, call{method: http.MethodGet, query: query}, func(resp *http.Response) error {
		p = page{}
		return decode(resp, &p)
	})
	for i, o := range p.Contents {
		if key, bad := url.QueryUnescape(o.Key); bad == nil && p.EncodingType == "url" {
			p.Contents[i].Key = key
		}
	}
	if err == nil && p.IsTruncated && (p.NextContinuationToken == "" || p.NextContinuationToken == token) {
		err = domain.Errorf(domain.ErrNotSupported, "%s cannot list a bucket page by page; use a server that has ListObjectsV2", c.where())
	}
	return p, err
}

// List yields the objects whose keys begin with prefix. An error is the last thing that it yields.
func (c *Client) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for p := (page{IsTruncated: true}); p.IsTruncated; {
			var err error
			if p, err = c.page(ctx, prefix, p.NextContinuationToken, pageSize); err != nil {
				yield(Object{}, err)
				return
			}
			for _, o := range p.Contents {
				if !yield(o, nil) {
					return
				}
			}
		}
	}
}

// Each calls do for the objects whose keys begin with prefix, several at once, until one fails.
func (c *Client) Each(ctx context.Context, prefix string, do func(context.Context, Object) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(atOnce)
	for o, err := range c.List(ctx, prefix) {
		calls.Go(func() error {
			if err != nil {
				return err
			}
			return do(ctx, o)
		})
	}
	return calls.Wait()
}

// Any reports whether some key begins with prefix.
func (c *Client) Any(ctx context.Context, prefix string) (bool, error) {
	p, err := c.page(ctx, prefix, "", 1)
	return len(p.Contents) > 0 || p.IsTruncated, err
}

// Stat describes one object.
func (c *Client) Stat(ctx context.Context, key string) (o Object, err error) {
	err = c.do(ctx, call{method: http.MethodHead, key: key}, func(resp *http.Response) error {
		o = Object{Key: key, Size: resp.ContentLength, ETag: resp.Header.Get("ETag"), Hash: resp.Header.Get(hashHeader)}
		o.LastModified, _ = http.ParseTime(resp.Header.Get("Last-Modified")) // zero, if it is not given
		if o.Size < 0 {
			return domain.Errorf(domain.ErrNotSupported, "%s does not give the size of %q; store it without a content encoding", c.where(), key)
		}
		return nil
	})
	return o, err
}

// Read returns a small object.
func (c *Client) Read(ctx context.Context, key string) (data []byte, err error) {
	err = c.do(ctx, call{method: http.MethodGet, key: key}, func(resp *http.Response) (err error) {
		if data, err = io.ReadAll(io.LimitReader(resp.Body, maxSmall+1)); len(data) > maxSmall {
			return domain.Errorf(domain.ErrTooLarge, "%q is over %d MiB, and so is not Aloft's; remove it", key, maxSmall>>20)
		}
		return err
	})
	return data, err
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// Write stores a small object.
func (c *Client) Write(ctx context.Context, key string, data []byte) error {
	return c.do(ctx, call{method: http.MethodPut, key: key, body: section(data)}, nil)
}

// Delete removes an object, if it is there.
func (c *Client) Delete(ctx context.Context, key string) error {
	if key == "" { // the call would be for the bucket
		return errors.New("an object has no key")
	}
	return unlessMissing(c.do(ctx, call{method: http.MethodDelete, key: key}, nil))
}

func unlessMissing(err error) error {
	if IsMissing(err) {
		return nil
	}
	return err
}

// CreateBucket makes the bucket. It fails with ErrMismatch if the name is taken.
func (c *Client) CreateBucket(ctx context.Context) error {
	var body []byte
	if region := c.Region(); c.Endpoint() == "" && region != c.Kind().Region {
		body = []byte("<CreateBucketConfiguration><LocationConstraint>" + region + "</LocationConstraint></CreateBucketConfiguration>")
	}
	return c.do(ctx, call{method: http.MethodPut, body: section(body)}, nil)
}

// DeleteBucket removes the bucket, which must be empty.
func (c *Client) DeleteBucket(ctx context.Context) error {
	return unlessMissing(c.do(ctx, call{method: http.MethodDelete}, nil))
}

// Find returns the object that the client's path names, or nil if that is a bucket or a prefix with something in it.
func (c *Client) Find(ctx context.Context) (*Object, error) {
	some, listErr := c.Any(ctx, c.Prefix())
	if some || c.Key == "" || listErr != nil && !IsDenied(listErr) { // an object may be public in a bucket that is not
		return nil, listErr
	}
	o, err := c.Stat(ctx, c.Key)
	if err != nil && listErr != nil {
		return nil, listErr
	}
	return &o, err
}
