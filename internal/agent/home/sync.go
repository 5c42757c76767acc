package home

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"syscall"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
)

// SyncHandler serves the two calls of agentapi's Client.Sync.
func (h Home) SyncHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+wire.PathSyncPlan, syncCall(h.plan))
	mux.Handle("POST "+wire.PathSyncApply, syncCall(h.apply))
	return mux
}

func syncCall[Out any](f func(ctx context.Context, dest string, body io.Reader) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		target, body, err := wire.Decode[wire.SyncTarget](r)
		if err != nil {
			wire.WriteError(w, err)
			return
		}
		out, err := f(r.Context(), target.Dest, body)
		wire.Reply(w, out, explain(target.Dest, err))
	}
}

func (h Home) plan(ctx context.Context, dest string, body io.Reader) (want filesync.Want, err error) {
	tree, err := filesync.DecodeTree(body)
	if err != nil {
		return want, err
	}
	err = h.withTarget(ctx, dest, tree, func(t filesync.Target) (err error) {
		want, err = t.Plan(tree)
		return err
	})
	return want, err
}

func (h Home) apply(ctx context.Context, dest string, body io.Reader) (struct{}, error) {
	tree, want, err := filesync.ReadTransfer(body)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, h.withTarget(ctx, dest, tree, func(t filesync.Target) error { return t.Apply(tree, want, body) })
}

// withTarget readies dest for tree, and runs f while no other sync in this home works on the same place.
func (h Home) withTarget(ctx context.Context, dest string, tree *filesync.Tree, f func(filesync.Target) error) error {
	return h.Place(ctx, dest, !tree.IsFile(), func(path string) error {
		return f(filesync.Target{Dest: path, StateDir: filepath.Join(h.Dir, stateName, "sync")})
	})
}

// explain turns the failures that a retry would only repeat into errors for the user.
func explain(dest string, err error) error {
	switch {
	case err == nil || domain.KindOf(err) != "":
		return err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return domain.Errorf(domain.ErrDiskFull, "cannot write %s on the node: %v; free some space there and try again", dest, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR),
		errors.Is(err, syscall.ELOOP), errors.Is(err, syscall.ENAMETOOLONG):
		return domain.Errorf(domain.ErrInvalid, "cannot write %s on the node: %v; choose another destination, such as a new folder under ~/", dest, err)
	default:
		return err
	}
}
