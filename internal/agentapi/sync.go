package agentapi

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/filesync"
)

const uploadBuffer = 256 << 10

// Sent is what a sync had to transfer.
type Sent struct {
	Files int
	Bytes int64
}

// Sync brings dest on the agent's node up to date with tree. "~/x" is in the
// cluster home, a relative dest is under ~/sky_workdir, and an absolute one is
// used as it is. writeContents supplies what the node lacks; an error of its own
// is returned unchanged.
func (c *Client) Sync(ctx context.Context, dest string, tree *filesync.Tree,
	writeContents func(io.Writer, filesync.Want) error,
) (Sent, error) {
	target := wire.SyncTarget{Dest: dest}
	want, err := upload[filesync.Want](ctx, c, wire.PathSyncPlan, target, tree.Encode)
	if err != nil {
		return Sent{}, err
	}
	_, err = upload[struct{}](ctx, c, wire.PathSyncApply, target, func(w io.Writer) error {
		return filesync.WriteTransfer(w, tree, want, senderFunc(writeContents), nil)
	})
	if err != nil {
		return Sent{}, err
	}
	return Sent{Files: len(want.Entries), Bytes: want.Bytes}, nil
}

type senderFunc func(io.Writer, filesync.Want) error

func (f senderFunc) WriteContents(w io.Writer, want filesync.Want, _ func(int64)) error {
	return f(w, want)
}

// upload makes a call whose body goes on with what write produces.
func upload[Out any](ctx context.Context, c *Client, path string, target wire.SyncTarget, write func(io.Writer) error) (Out, error) {
	r, w := io.Pipe()
	failed := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriterSize(w, uploadBuffer)
		err := write(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		failed <- err
		w.CloseWithError(err)
	}()
	out, err := call[Out](ctx, c, path, target, r)
	// A writer that failed first is the cause. One that fails from here on has only lost its reader.
	var cause error
	select {
	case cause = <-failed:
	default:
		r.Close()
		<-failed
	}
	if err != nil && cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return out, cause
	}
	return out, err
}
