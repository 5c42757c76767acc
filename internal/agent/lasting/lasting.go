// Package lasting is a managed job's folder in storage that outlives its
// clusters: the checkpoints, the fence that keeps two attempts from running at
// once, and the addresses of a job group.
//
//	KEY/N/                      the checkpoints of task N; only the task writes here
//	KEY/N.attempts/attempt-A    attempt A has begun
//	KEY/N.attempts/beat-A-R     is locked, and changes every second, while node R has processes of attempt A
//	KEY/group/NAME              the addresses of the task with that name
//
// The folder may be on NFS. So names are found by listing and contents by opening,
// both of which make the client ask the server, and no caller waits without limit.
package lasting

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/aloft-run/aloft/internal/agentapi"
)

const groupName = "group"

// Attempt is one attempt's view of its job's folder.
type Attempt struct {
	job    string
	task   string
	number int
	// oneMachine says that every attempt runs on this machine.
	oneMachine bool
}

// Open locates an attempt's folder on a node: in the cluster's home if the site has no lasting storage.
func Open(config agentapi.Config, id agentapi.AttemptID) Attempt {
	root := config.Lasting
	if root == "" {
		root = filepath.Join(config.Home, ".aloft", "checkpoints")
	}
	return Attempt{job: filepath.Join(root, id.Key), task: strconv.Itoa(id.TaskIndex), number: id.Attempt, oneMachine: config.OneMachine}
}

// Checkpoints is the task's own folder.
func (a Attempt) Checkpoints() string { return filepath.Join(a.job, a.task) }

// Group is the folder of the group's addresses.
func (a Attempt) Group() string { return filepath.Join(a.job, groupName) }

func (a Attempt) fence() string { return a.Checkpoints() + ".attempts" }

// Tidy removes the traces of a first attempt that has ended for good and saved nothing.
// A later attempt's record stays, since it is what stops the earlier ones.
func (a Attempt) Tidy(ctx context.Context) {
	if a.number == 1 {
		_ = detach(ctx, a.tidy) // what cannot be removed is in use, or does no harm
	}
}

func (a Attempt) tidy() error {
	// With a heartbeat in place, an attempt that begins now makes its folder only after we are done.
	beat := a.heartbeat(0)
	if err := beat.pulse(); err != nil {
		return err
	}
	if latest, _, err := a.look(); err == nil && latest <= a.number {
		if err := syscall.Rmdir(a.Checkpoints()); err == nil || errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(a.marker())
		}
	}
	beat.rest()
	if err := syscall.Rmdir(a.fence()); err != nil {
		return err
	}
	// A task of the group that may still need the addresses has a fence here.
	if left, _ := os.ReadDir(a.job); len(left) == 1 && left[0].Name() == groupName {
		_ = os.RemoveAll(a.Group())
	}
	return syscall.Rmdir(a.job)
}

// detach runs f, which a hung mount may block for ever, and waits for it only while ctx lasts.
func detach(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
