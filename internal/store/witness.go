package store

import (
	"context"
	"errors"
	"sync/atomic"
)

type witnessKey struct{}

// Witness returns a context that remembers whether the store has failed a call made with it. See [Faltered].
func Witness(ctx context.Context) context.Context {
	return context.WithValue(ctx, witnessKey{}, new(atomic.Bool))
}

// Faltered reports whether a call made with a [Witness] has found the database away, or the lease gone.
// Then a refusal may be only that error in other words, and must decide nothing.
func Faltered(ctx context.Context) bool {
	seen, ok := ctx.Value(witnessKey{}).(*atomic.Bool)
	return ok && seen.Load()
}

// witnessed returns err, after telling the context's witness of it.
func witnessed(ctx context.Context, err error) error {
	if IsUnreachable(err) || errors.Is(err, ErrFenced) {
		if seen, ok := ctx.Value(witnessKey{}).(*atomic.Bool); ok {
			seen.Store(true)
		}
	}
	return err
}
