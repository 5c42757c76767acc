package ranks

import (
	"context"
	"fmt"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/redact"
)

// tendBuckets starts a stage that has no script, and that the agent carries out itself.
func (r *Runner) tendBuckets(k *rank, spec agentapi.RankSpec) {
	var ctx context.Context
	ctx, k.abort = context.WithCancel(context.Background())
	go func() {
		output, code := redact.New(spec.Secrets).Writer(k.output), 0
		if err := r.buckets.Do(ctx, spec, output); ctx.Err() != nil {
			code = agentapi.ExitKilled
		} else if err != nil {
			code = 1
			fmt.Fprintf(output, "error: %v\n", err)
		}
		output.Close()
		k.output.finish(code)
	}()
}

// beginSaving has a job's checkpoints saved from now on, and failures told in the output of the script that is starting.
func (r *Runner) beginSaving(k *rank, spec agentapi.RankSpec) {
	if spec.Attempt == nil || !spec.ID.Stage.OfTask() {
		return
	}
	r.buckets.Begin(spec.ID.Job, func(err error) {
		fmt.Fprintf(k.output, "aloft: warning: cannot save $ALOFT_CHECKPOINT_DIR, and will keep trying: %s\n", redact.New(spec.Secrets).String(err.Error()))
	})
}

// CloseBuckets flushes and removes the node's mounts. It follows [Runner.Close], and the end of all sessions.
func (r *Runner) CloseBuckets() { r.buckets.Close() }
