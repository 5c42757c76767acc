package agentapi

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi/wire"
	"github.com/aloft-run/aloft/internal/domain"
)

// This file is the head's side of its talk with a peer. For each rank it calls
// StartRank, then PullRank until the exit code comes, and WarnRank or StopRank at any time.

// ExitKilled is the exit code of a rank that the agent ended.
const ExitKilled = 137

// MaxPull is the most output that one pull returns, in bytes, and so the size for its buffer.
const MaxPull = 256 << 10

// Stage is one of a job's two scripts, or else names one run of a hook or a callback.
type Stage string

// What a successful setup leaves in the background lives on; what a run leaves does not.
const (
	StageSetup Stage = "setup"
	StageRun   Stage = "run"
)

// OfTask reports whether the stage is the task's own work, which an interruption ends.
func (s Stage) OfTask() bool { return s == StageFetch || s == StageSetup || s == StageRun }

// RankID names one script of one job on the node that is asked.
type RankID struct {
	Job   int   `json:"job"`
	Stage Stage `json:"stage"`
}

// RankSpec is a script to run on one node.
type RankSpec struct {
	ID      RankID            `json:"id"`
	Script  string            `json:"script"`
	Env     map[string]string `json:"env"`               // laid over the agent's own
	Secrets []string          `json:"secrets,omitempty"` // values to hide in the output
	// Request is as in [Job].
	Request string `json:"request,omitempty"`
	// Attempt is set for a managed job. The node gives the script its checkpoint folder, and watches the fence.
	Attempt *AttemptID `json:"attempt,omitempty"`
	// Borrowed says that the node outlives the attempt, and runs others beside it.
	Borrowed bool `json:"borrowed,omitempty"`
	// Buckets takes the place of a script in [StageFetch] and [StageFlush].
	Buckets *Buckets `json:"buckets,omitempty"`
	// Signal is the one that a [RankWarning] may bring, besides TERM.
	Signal Signal `json:"signal,omitempty"`
}

// RankWarning tells a script that it is about to be ended.
type RankWarning struct {
	ID     RankID `json:"id"`
	Signal Signal `json:"signal"`
	// Grace is the time until SIGKILL. A node that has been sent SIGTERM leaves that to its site.
	Grace time.Duration `json:"grace_ns"`
}

// RankPull asks for a rank's output from Offset on, and lets the node forget what lies before.
type RankPull struct {
	ID     RankID `json:"id"`
	Offset int64  `json:"offset"`
}

// RankOutput is a piece of a rank's output.
type RankOutput struct {
	Data []byte
	// ExitCode is set, and Data empty, once all output has been acknowledged and the rank has ended.
	ExitCode *int
	// Cause goes with ExitCode if the node has been told to end. The code then says nothing of the task.
	Cause domain.EndCause
	// OOM goes with an ExitCode other than 0 if the kernel killed a process of the node for memory while the rank ran.
	OOM bool
}

// StartRank starts a script unless its id has been started or stopped before.
// It returns the script's process id, or 0 if it was stopped first.
func (c *Client) StartRank(ctx context.Context, spec RankSpec) (int, error) {
	return call[int](ctx, c, wire.PathRankStart, spec, nil)
}

// PullRank waits until there is output at the offset or the rank has ended. The result may use buf's memory.
func (c *Client) PullRank(ctx context.Context, pull RankPull, buf []byte) (RankOutput, error) {
	resp, err := post(ctx, c, wire.PathRankPull, pull, nil)
	if err != nil {
		return RankOutput{}, err
	}
	defer resp.Body.Close()
	if text := resp.Header.Get(wire.HeaderExit); text != "" {
		code, err := strconv.Atoi(text)
		return RankOutput{ExitCode: &code, Cause: domain.EndCause(resp.Header.Get(wire.HeaderCause)), OOM: resp.Header.Get(wire.HeaderOOM) == "true"}, err
	}
	n, err := io.ReadFull(resp.Body, buf[:min(int64(len(buf)), max(resp.ContentLength, 0))])
	if err != nil {
		return RankOutput{}, fmt.Errorf("read a rank's output: %w", err)
	}
	return RankOutput{Data: buf[:n]}, nil
}

// StopRank begins to end a script's processes, or keeps it from ever starting.
func (c *Client) StopRank(ctx context.Context, id RankID) error {
	return send(ctx, c, wire.PathRankStop, id)
}

// WarnRank signals a script's processes, once, or keeps it from ever starting.
func (c *Client) WarnRank(ctx context.Context, warning RankWarning) error {
	return send(ctx, c, wire.PathRankWarn, warning)
}

// AwaitFate waits until the node has been sent SIGTERM or has seen a later attempt, and says which.
func (c *Client) AwaitFate(ctx context.Context) (domain.EndCause, error) {
	return call[domain.EndCause](ctx, c, wire.PathFate, struct{}{}, nil)
}
