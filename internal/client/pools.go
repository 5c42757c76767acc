package client

import (
	"bytes"
	"context"
	"errors"
	"mime/multipart"
	"net/http"
	"net/url"

	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
)

// The operations on SSH node pools, which take a [rest.PoolBody].
const (
	DeployPools   Operation = rest.PathPools + "/deploy"
	TearDownPools Operation = rest.PathPools + "/down"
)

// Pools lists the hosts of a pool, or for "" of all.
func (c *Client) Pools(ctx context.Context, name string) (rest.PoolListing, error) {
	return do[rest.PoolListing](ctx, c, get(rest.PathPools+"/hosts", url.Values{"pool": {name}}))
}

// PostPools adds or replaces definitions.
func (c *Client) PostPools(ctx context.Context, pools []poolfile.Pool) error {
	_, err := do[rest.PoolReply](ctx, c, post(rest.PathPools, poolfile.ByName(pools)))
	return err
}

// Drain keeps new clusters off hosts of a pool, or undoes that.
func (c *Client) Drain(ctx context.Context, pool string, body rest.DrainBody) error {
	_, err := do[rest.PoolReply](ctx, c, post(rest.PathPools+"/"+url.PathEscape(pool)+"/drain", body))
	return err
}

// UploadKey adds or replaces a key.
func (c *Client) UploadKey(ctx context.Context, name string, key []byte) error {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("key_file", name)
	if err != nil {
		return err
	}
	_, err = file.Write(key)
	if err = errors.Join(err, form.WriteField("key_name", name), form.Close()); err != nil {
		return err
	}
	return c.retry(ctx, func(target Target) error {
		upload := call{method: http.MethodPost, path: rest.PathPools + "/keys", body: bytes.NewReader(body.Bytes()), contentType: form.FormDataContentType()}
		_, err := exchange[rest.PoolReply](ctx, c, target, upload)
		return err
	})
}

// DeleteKey deletes an uploaded key, unless a pool uses it.
func (c *Client) DeleteKey(ctx context.Context, name string) error {
	_, err := do[rest.PoolReply](ctx, c, call{method: http.MethodDelete, path: rest.PathPools + "/keys/" + url.PathEscape(name)})
	return err
}
