package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/aloft-run/aloft/internal/rest"
)

// Window is the part of a log to read.
type Window struct {
	Follow bool // until the log is whole
	Tail   int  // start this many lines from the end; 0 is at the start
}

// Job names a job for good, whatever becomes of its cluster's name.
type Job struct {
	Cluster rest.ClusterRef
	ID      *int // nil is the latest
}

// JobLog copies a job's log to w. It fills in job as soon as the server says which it is.
func (c *Client) JobLog(ctx context.Context, job *Job, window Window, w io.Writer) error {
	return c.stream(ctx, w, func(offset *int64) call {
		return post("/logs", rest.LogsBody{ClusterRef: job.Cluster, JobID: job.ID, Follow: &window.Follow, Tail: window.Tail, Offset: offset})
	}, func(header http.Header) {
		pinCluster(&job.Cluster, header)
		if id, err := strconv.Atoi(header.Get(rest.HeaderJobID)); err == nil {
			job.ID = &id
		}
	})
}

// RequestLog copies a request's log to w.
func (c *Client) RequestLog(ctx context.Context, requestID string, window Window, w io.Writer) error {
	return c.stream(ctx, w, func(offset *int64) call { return requestLogCall(requestID, window, offset) }, func(http.Header) {})
}

// ProvisionLog copies the log of a cluster's latest launch or start to w.
func (c *Client) ProvisionLog(ctx context.Context, cluster rest.ClusterRef, window Window, w io.Writer) error {
	var requestID string // by the time that we resume, another launch may be the latest
	return c.stream(ctx, w, func(offset *int64) call {
		if requestID != "" {
			return requestLogCall(requestID, window, offset)
		}
		return post("/provision_logs", rest.ProvisionLogsBody{ClusterRef: cluster, Follow: &window.Follow, Tail: window.Tail, Offset: offset})
	}, func(header http.Header) {
		pinCluster(&cluster, header)
		if requestID == "" {
			requestID = header.Get(rest.HeaderStreamRequestID)
		}
	})
}

// Download copies the log at a path from [Client.LogPaths] to w. A broken
// download starts over and skips what w already has.
func (c *Client) Download(ctx context.Context, path string, w io.Writer) error {
	return c.stream(ctx, w, func(*int64) call { return get(onServer(path), nil) }, func(http.Header) {})
}

func requestLogCall(requestID string, window Window, offset *int64) call {
	query := url.Values{"request_id": {requestID}, "follow": {strconv.FormatBool(window.Follow)}, "format": {"plain"}}
	switch {
	case offset != nil:
		query.Set("offset", strconv.FormatInt(*offset, 10))
	case window.Tail > 0:
		query.Set("tail", strconv.Itoa(window.Tail))
	default:
		query.Set("offset", "0")
	}
	return get("/api/stream", query)
}

func pinCluster(cluster *rest.ClusterRef, header http.Header) {
	if hash := header.Get(rest.HeaderClusterHash); hash != "" {
		cluster.ClusterHash = hash
	}
}

// stream copies a log to w until a reply ends cleanly. open makes the call that
// reads from an offset, which is nil until the server has said where the log
// starts for us; opened sees the header of each reply.
func (c *Client) stream(ctx context.Context, w io.Writer, open func(offset *int64) call, opened func(http.Header)) error {
	var next *int64
	buffer := make([]byte, bufferSize)
	return c.retry(ctx, func(target Target) error {
		resp, err := c.send(ctx, target, open(next))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		opened(resp.Header)
		start, _ := strconv.ParseInt(resp.Header.Get(rest.HeaderOffset), 10, 64) // none is the log's start
		if next == nil {
			next = new(start)
		}
		if start > *next {
			return fmt.Errorf("the server resumed the log at byte %d, not %d, so a part would be missing; read it again", start, *next)
		}
		body := outageReader{resp.Body}
		if _, err := io.CopyN(io.Discard, body, *next-start); errors.Is(err, io.EOF) {
			return errors.New("the log is now shorter than what was already read; read it again")
		} else if err != nil {
			return err
		}
		// The wrapper hides a file's ReadFrom, which would not use our buffer.
		n, err := io.CopyBuffer(struct{ io.Writer }{w}, body, buffer)
		*next += n
		return err
	})
}

// outageReader tells a broken reply, which is resumed, from a broken destination, which is not.
type outageReader struct{ body io.Reader }

func (r outageReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = outage{err}
	}
	return n, err
}
