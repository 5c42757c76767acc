// Package bucket is the client for tasks' buckets, on the server and on nodes. It speaks the little of S3's
// protocol that they need, since Amazon's own client would not fit in the agent. It uses the account that it is
// given and no other: no variable, file or metadata service of the machine that it runs on.
//
// A refusal is a *domain.Error that names the next step. Anything else has been retried for [Options.Patience].
package bucket

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// leastTries holds whatever the patience, since one slow failure may use it all up.
	leastTries = 2
	maxReply   = 16 << 20
	unsigned   = "UNSIGNED-PAYLOAD"
)

// Options are a client's manners.
type Options struct {
	// Patience is how long a call that keeps failing is tried again.
	Patience time.Duration
	// PublicOnly refuses an endpoint that is not on the public internet.
	PublicOnly bool
}

// Client calls one bucket. It is safe for concurrent use.
type Client struct {
	domain.BucketAccess
	patience time.Duration
	http     *http.Client
	region   atomic.Pointer[string] // the service may correct it
}

// Open returns a client, without calling anything. Close it after use.
func Open(access domain.BucketAccess, o Options) *Client {
	c := &Client{BucketAccess: access, patience: o.Patience, http: &http.Client{
		Transport:     transport(access.Account.CA, o.PublicOnly),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.region.Store(new(cmp.Or(access.Account.Region, access.Kind().Region)))
	return c
}

// Close drops the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Region is the bucket's, as far as it is known.
func (c *Client) Region() string { return *c.region.Load() }

// Endpoint is the address of the service, or empty for Amazon's.
func (c *Client) Endpoint() string {
	return strings.TrimRight(cmp.Or(c.Account.Endpoint, c.Kind().Endpoint), "/")
}

// HostStyle reports whether the bucket's name goes in the host's, and not in the path. No certificate covers a name with dots.
func (c *Client) HostStyle() bool {
	return (c.Endpoint() == "" || c.Endpoint() == "https://cwobject.com") && !strings.ContainsAny(c.Bucket, "._") && c.Bucket == strings.ToLower(c.Bucket)
}

func (c *Client) url(key string, query url.Values) string {
	base := cmp.Or(c.Endpoint(), "https://s3."+c.Region()+".amazonaws.com")
	if c.HostStyle() {
		base = strings.Replace(base, "://", "://"+c.Bucket+".", 1) + "/"
	} else if base += "/" + c.Bucket; key != "" {
		base += "/"
	}
	if base += httpbinding.EscapePath(key, false); len(query) > 0 {
		base += "?" + strings.ReplaceAll(query.Encode(), "+", "%20")
	}
	return base
}

// call is one request.
type call struct {
	method, key string
	query       url.Values
	header      http.Header
	body        *io.SectionReader
}

// do makes a call, and has read take its reply, until both succeed.
func (c *Client) do(ctx context.Context, r call, read func(*http.Response) error) error {
	return c.retry(ctx, func() error { return c.once(ctx, r, read) })
}

// errProgress marks a failure after which less is left to do, so that patience begins again.
var errProgress = errors.New("the transfer broke off")

func (c *Client) retry(ctx context.Context, try func() error) error {
	var since time.Time
	for tries, pause := 1, firstPause; ; tries, pause = tries+1, min(2*pause, longestPause) {
		err := try()
		if refusal, final := errors.AsType[*domain.Error](err); final {
			return refusal
		} else if err == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if tries == 1 || errors.Is(err, errProgress) {
			since, tries, pause = time.Now(), 1, firstPause
		}
		if tries >= leastTries && time.Since(since) >= c.patience {
			if inner, ok := errors.AsType[*url.Error](err); ok {
				err = inner.Err
			}
			return fmt.Errorf("%w %s at %s: %w", ErrUnreachable, c.BucketPath, c.where(), err)
		}
		if !waits.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (c *Client) once(ctx context.Context, r call, read func(*http.Response) error) error {
	region := c.Region()
	req, err := http.NewRequestWithContext(ctx, r.method, c.url(r.key, r.query), nil)
	if err != nil {
		return domain.Errorf(domain.ErrInvalid, "%s cannot be put in a URL; check %s_ENDPOINT_URL", c.BucketPath, c.Kind().Vars)
	}
	if r.header != nil {
		req.Header = r.header.Clone()
	}
	if r.body != nil && r.body.Size() > 0 {
		req.Body, req.ContentLength = io.NopCloser(io.NewSectionReader(r.body, 0, r.body.Size())), r.body.Size()
	}
	if a := c.Account; a.KeyID != "" {
		req.Header.Set("X-Amz-Content-Sha256", unsigned)
		keys := aws.Credentials{AccessKeyID: a.KeyID, SecretAccessKey: a.Secret, SessionToken: a.Token}
		signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
		if err := signer.SignHTTP(ctx, keys, req, unsigned, "s3", region, time.Now()); err != nil {
			return err
		}
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		if read == nil {
			return nil
		}
		return read(resp)
	}
	var fault struct{ Code, Region string }
	_ = decode(resp, &fault) // a reply to HEAD has no body
	right := cmp.Or(resp.Header.Get("X-Amz-Bucket-Region"), fault.Region)
	if resp.StatusCode <= http.StatusBadRequest && right != region && word.MatchString(right) {
		c.region.Store(&right)
		return fmt.Errorf("the bucket is in the region %s", right)
	}
	return c.explain(r, resp.StatusCode, fault.Code)
}

// word is all that is repeated of a reply, which may come from something other than a storage service.
var word = regexp.MustCompile(`^[A-Za-z0-9-]{1,64}$`)

func decode[T any](resp *http.Response, into *T) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err == nil && xml.Unmarshal(body, into) != nil {
		return domain.Errorf(domain.ErrInvalid, "the bucket's endpoint does not answer as S3 does; check its address")
	}
	return err
}
