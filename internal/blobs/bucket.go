package blobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// partSize is all that a Put holds of a blob. S3 takes at most maxParts of them.
	partSize = 8 << 20
	maxParts = 10_000
	// abortPatience bounds the clearing up after a Put that failed.
	abortPatience = 2 * time.Second
)

// bucket is a [Store] in an S3-compatible bucket.
type bucket struct {
	client *s3.Client
	name   string
	prefix string // empty, or ends with a slash
}

func (b *bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

func (b *bucket) locate(key string) (*string, error) { return new(b.prefix + key), checkKey(key) }

func (b *bucket) Put(ctx context.Context, key string, r io.Reader) (int64, error) {
	object, err := b.locate(key)
	if err != nil {
		return 0, err
	}
	r = contextReader{ctx, r}
	part, err := readPart(r, nil)
	if err != nil {
		return 0, err
	}
	if len(part) < partSize {
		if _, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: object, Body: bytes.NewReader(part)}); err != nil {
			return 0, b.explain(ctx, err)
		}
		return int64(len(part)), nil
	}
	begun, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &b.name, Key: object})
	if err != nil {
		return 0, b.explain(ctx, err)
	}
	size, err := b.putParts(ctx, object, begun.UploadId, part, r)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortPatience)
		defer cancel()
		// Parts that stay are no blob, and only take space.
		_, _ = b.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: object, UploadId: begun.UploadId})
		return 0, err
	}
	return size, nil
}

// putParts sends part and then the rest of r, and makes one object of them.
func (b *bucket) putParts(ctx context.Context, object, upload *string, part []byte, r io.Reader) (size int64, err error) {
	var sent []types.CompletedPart
	for len(part) > 0 {
		if len(sent) == maxParts {
			return 0, domain.Errorf(domain.ErrTooLarge, "the server's bucket takes at most %d GiB at a time; upload less", maxParts*partSize>>30)
		}
		number := new(int32(len(sent) + 1))
		reply, err := b.client.UploadPart(ctx, &s3.UploadPartInput{Bucket: &b.name, Key: object, UploadId: upload, PartNumber: number, Body: bytes.NewReader(part)})
		if err != nil {
			return 0, b.explain(ctx, err)
		}
		sent, size = append(sent, types.CompletedPart{PartNumber: number, ETag: reply.ETag}), size+int64(len(part))
		if len(part) < partSize {
			break
		}
		if part, err = readPart(r, part); err != nil {
			return 0, err
		}
	}
	_, err = b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &b.name, Key: object, UploadId: upload, MultipartUpload: &types.CompletedMultipartUpload{Parts: sent},
	})
	return size, b.explain(ctx, err)
}

// readPart reads partSize bytes, or all that r has left, into buf, which it enlarges as needed.
// io.ReadFull would not tell the end of r from an io.ErrUnexpectedEOF of r's own.
func readPart(r io.Reader, buf []byte) ([]byte, error) {
	const least, growth = 128 << 10, 4
	for buf = buf[:0]; len(buf) < partSize; {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, min(max(least, growth*len(buf)), partSize)-len(buf))
		}
		n, err := r.Read(buf[len(buf):min(cap(buf), partSize)])
		if buf = buf[:len(buf)+n]; err == io.EOF {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return buf, nil
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	d := &download{ctx: ctx, bucket: b, key: key, at: offset, left: length}
	if err := d.open(); err != nil {
		return nil, err
	}
	return d, nil
}

// download reads a stretch of an object. A bucket hangs up on a slow reader, so it goes on from where it was cut.
type download struct {
	ctx      context.Context
	bucket   *bucket
	key      string
	at, left int64 // left is negative for all that there is
	opened   int64 // where body began
	body     io.ReadCloser
}

func (d *download) open() error {
	in := &s3.GetObjectInput{Bucket: &d.bucket.name, Key: new(d.bucket.prefix + d.key)}
	switch {
	case d.left >= 0: // no range is empty, so that takes one byte too many
		in.Range = new(fmt.Sprintf("bytes=%d-%d", d.at, d.at+max(d.left, 1)-1))
	case d.at > 0:
		in.Range = new(fmt.Sprintf("bytes=%d-", d.at))
	}
	d.opened, d.body = d.at, http.NoBody
	reply, err := d.bucket.client.GetObject(d.ctx, in)
	switch {
	case codeOf(err) == "NoSuchKey":
		return notFound(d.key)
	case statusOf(err) == http.StatusRequestedRangeNotSatisfiable:
		return nil
	case err != nil:
		return d.bucket.explain(d.ctx, err)
	case d.at > 0 && reply.ContentRange == nil && aws.ToInt64(reply.ContentLength) != 0:
		_ = reply.Body.Close()
		return d.bucket.explain(d.ctx, errors.New("it sent a whole object when asked for a range"))
	}
	d.body = reply.Body
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	if d.left == 0 {
		return 0, io.EOF
	} else if d.left > 0 {
		p = p[:min(int64(len(p)), d.left)]
	}
	n, err := d.body.Read(p)
	if d.at += int64(n); d.left > 0 {
		d.left -= int64(n)
	}
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case d.at == d.opened || d.ctx.Err() != nil:
		return n, d.bucket.explain(d.ctx, err)
	}
	_ = d.body.Close()
	if err = d.open(); err != nil {
		d.body = io.NopCloser(failed{err})
	}
	if n == 0 && err == nil {
		return d.Read(p)
	}
	return n, err
}

func (d *download) Close() error { return d.body.Close() }

// failed is a reader that has only an error, so that one which is passed over does not turn into the end.
type failed struct{ err error }

func (f failed) Read([]byte) (int, error) { return 0, f.err }

func (b *bucket) List(ctx context.Context, folder string) ([]Info, error) {
	top, err := b.locate(folder)
	if err != nil {
		return nil, err
	}
	var found []Info
	for pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(*top + "/")}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, b.explain(ctx, err)
		}
		for _, object := range page.Contents {
			// Some tools, and some servers, make an object for each folder.
			if key := strings.TrimPrefix(aws.ToString(object.Key), b.prefix); checkKey(key) == nil {
				found = append(found, Info{Key: key, Size: aws.ToInt64(object.Size), Modified: aws.ToTime(object.LastModified)})
			}
		}
	}
	return found, nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	object, err := b.locate(key)
	if err != nil {
		return err
	}
	if _, err = b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: object}); codeOf(err) == "NoSuchKey" {
		return nil // Amazon says nothing of it, but others do
	}
	return b.explain(ctx, err)
}

// explain takes every failure but a lack of room to be passing: an admin can mend even a refusal, and nothing is to be lost meanwhile.
// The cause is not wrapped, or a connection's io.EOF would pass for the end of a blob.
func (b *bucket) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case statusOf(err) == http.StatusInsufficientStorage || codeOf(err) == "QuotaExceeded":
		return domain.Errorf(domain.ErrDiskFull, "the server's bucket is full (%s); free some space there and try again", b)
	}
	return fmt.Errorf("%w (%s: %s)", ErrUnreachable, b, causeOf(err))
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// statusOf returns the HTTP status behind an error, or 0 if there was no reply.
func statusOf(err error) int {
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return reply.HTTPStatusCode()
	}
	return 0
}

// causeOf leaves out the library's account of its attempts.
func causeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return strings.TrimSuffix(refusal.ErrorCode()+": "+strings.TrimSuffix(refusal.ErrorMessage(), "."), ": ")
	}
	if call, ok := errors.AsType[*url.Error](err); ok {
		return call.Err.Error()
	}
	return err.Error()
}
