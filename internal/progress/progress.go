// Package progress tells the user who made a request how it is going. The
// request's log travels in the context, so that any layer can write to it; with
// none there, as when a watcher calls, the functions here do nothing.
package progress

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/shell"
)

type sinkKey struct{}

// With returns a context whose progress goes to write, whole lines at a time.
func With(ctx context.Context, write func(lines string)) context.Context {
	return context.WithValue(ctx, sinkKey{}, write)
}

// Say logs plain text.
func Say(ctx context.Context, format string, args ...any) {
	if write, ok := ctx.Value(sinkKey{}).(func(string)); ok {
		write(strings.TrimSuffix(fmt.Sprintf(format, args...), "\n") + "\n")
	}
}

// Warn logs something that the user should know, though the request goes on.
func Warn(ctx context.Context, format string, args ...any) {
	Say(ctx, rest.MarkWarning+format, args...)
}

// Fail logs why the current phase failed.
func Fail(ctx context.Context, format string, args ...any) {
	Say(ctx, rest.MarkFailed+format, args...)
}

// Command logs a command that is run on a site, in a form that can be pasted into a shell.
func Command(ctx context.Context, argv ...string) {
	Say(ctx, "%s%s", rest.MarkDetail, shell.Line(argv...))
}

// Phase logs that a phase begins, and returns when it did.
func Phase(ctx context.Context, format string, args ...any) time.Time {
	start := time.Now()
	Say(ctx, rest.MarkPhase+format, args...)
	return start
}

// Done logs that the phase which began at start has succeeded.
func Done(ctx context.Context, start time.Time, format string, args ...any) {
	took := time.Since(start)
	elapsed := fmt.Sprintf("%.2fs", took.Seconds())
	if took >= time.Minute {
		elapsed = took.Round(time.Second).String()
	}
	Say(ctx, "%s%s (%s)", rest.MarkDone, fmt.Sprintf(format, args...), elapsed)
}
