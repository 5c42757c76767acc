package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/rest"
)

// maxTransfers is how often an upload may break off although the server answers
// in between. That is not an outage but, say, a proxy that drops large bodies.
const maxTransfers = 20

// Upload is a tree that the server has.
type Upload struct {
	ID   string
	Sent filesync.Want // what it lacked
}

// Upload gives the server a scanned folder or file, sending only the contents that
// it lacks. progress is called from another goroutine, and starts over if the upload does.
func (c *Client) Upload(ctx context.Context, source *filesync.Source, progress func(sent, total int64)) (upload Upload, err error) {
	var tree bytes.Buffer
	if err := source.Tree.Encode(&tree); err != nil {
		return upload, err
	}
	transfers, told := 0, false
	// One attempt is both steps: after a break, the server may lack less or more.
	err = c.retry(ctx, func(target Target) error {
		want, err := c.plan(ctx, target, tree.Bytes())
		if err != nil {
			return err
		}
		upload.Sent = want
		upload.ID, err = c.transfer(ctx, target, source, want, progress)
		if lost, ok := errors.AsType[outage](err); ok {
			if _, explained := errors.AsType[notNow](lost.error); explained {
				if !told { // each plan that succeeds starts the count of failures anew
					c.options.Notify(c.waiting(lost))
				}
				told = true
			} else if transfers++; transfers == maxTransfers {
				return fmt.Errorf("the upload broke off %d times (%w); check what limits uploads between here and %s",
					transfers, lost.error, target.Endpoint)
			}
		}
		return err
	})
	return upload, err
}

func (c *Client) plan(ctx context.Context, target Target, tree []byte) (filesync.Want, error) {
	resp, err := c.send(ctx, target, post("/upload/plan", bytes.NewReader(tree)))
	if err != nil {
		return filesync.Want{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return filesync.Want{}, outage{err}
	}
	want, err := filesync.DecodeWant(bytes.NewReader(data))
	if err != nil {
		return want, notAloft(target, resp.Request.URL.Path, fmt.Sprintf("something unreadable (%v)", err))
	}
	return want, nil
}

func (c *Client) transfer(ctx context.Context, target Target, source *filesync.Source, want filesync.Want,
	progress func(sent, total int64),
) (string, error) {
	body, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		var sent int64
		out := bufio.NewWriterSize(pipe, bufferSize)
		err := filesync.WriteTransfer(out, source.Tree, want, source, func(n int64) {
			sent += n
			progress(sent, want.Bytes)
		})
		if err == nil {
			err = out.Flush()
		}
		pipe.CloseWithError(err)
		written <- err
	}()
	uploaded, err := exchange[rest.Uploaded](ctx, c, target, post("/upload/tree", body))
	_ = body.Close() // frees the writer if the server stopped reading
	// To the transport, a file that we could not read looks like a broken connection.
	if ours := <-written; ours != nil && !errors.Is(ours, io.ErrClosedPipe) {
		return "", ours
	}
	return uploaded.ID, err
}
