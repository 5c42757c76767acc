package infra

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// Traces is where a [Site] records what it is about to do, so that whichever worker comes next can find
// or undo it. With no trace there is nothing on the site, and so no need to reach it.
type Traces interface {
	// Traces returns a subject's traces in any order, or for "" all those of the scope.
	Traces(ctx context.Context, scope, subject string) ([]domain.Trace, error)
	// AddTrace durably records a trace, and reports whether it did: the first with its scope, subject and name stands.
	AddTrace(ctx context.Context, trace domain.Trace) (added bool, err error)
	// DropTraces deletes a subject's traces, if it has any.
	DropTraces(ctx context.Context, scope, subject string) error
}
