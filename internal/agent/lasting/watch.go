package lasting

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// enterWait and closeWait bound the waits for storage that does not answer.
	enterWait = 10 * time.Second
	closeWait = 2 * time.Second
)

// Watch is one node's side of the fence. Only its own goroutine touches the disk.
type Watch struct {
	attempt    Attempt
	beat       string
	superseded func()

	inside   atomic.Int32 // scripts that have entered and not left
	entering chan chan error
	left     chan struct{}
	closing  chan struct{}
	closed   chan struct{}

	beats int // written since the file was last removed
}

// Watch looks at the fence every second until it is closed, and calls superseded whenever it sees a later attempt.
func (a Attempt) Watch(rank int, superseded func()) *Watch {
	w := &Watch{
		attempt: a, beat: a.beat(rank), superseded: superseded,
		entering: make(chan chan error), left: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go w.run()
	return w
}

// Enter starts the heartbeat and makes the checkpoint folder, for a script that is about to start. With
// [ErrSuperseded] that must not start. Whatever the outcome, [Watch.Leave] must follow.
func (w *Watch) Enter(ctx context.Context) error {
	w.inside.Add(1)
	ctx, cancel := context.WithTimeout(ctx, enterWait)
	defer cancel()
	return detach(ctx, func() error {
		answer := make(chan error, 1)
		select {
		case w.entering <- answer:
			return <-answer
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// Leave says that a script's processes are all dead. After the last, the heartbeat is removed.
func (w *Watch) Leave() {
	w.inside.Add(-1)
	select {
	case w.left <- struct{}{}:
	default:
	}
}

// Close removes the heartbeat and ends the watch.
func (w *Watch) Close() {
	close(w.closing)
	select {
	case <-w.closed:
	case <-time.After(closeWait):
	}
}

func (w *Watch) run() {
	defer close(w.closed)
	defer w.rest()
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for {
		select {
		case answer := <-w.entering:
			err := errors.Join(os.MkdirAll(w.attempt.fence(), 0o700), w.round())
			if !errors.Is(err, ErrSuperseded) {
				err = errors.Join(err, os.MkdirAll(w.attempt.Checkpoints(), 0o700))
			}
			answer <- err
		case <-w.left:
			_ = w.round() // storage that fails is no evidence, and the next round tries again
		case <-ticker.C:
			_ = w.round()
		case <-w.closing:
			return
		}
	}
}

func (w *Watch) round() (err error) {
	if w.inside.Load() > 0 {
		err = w.pulse()
	} else {
		w.rest()
	}
	latest, _, lookErr := w.attempt.look()
	if latest > w.attempt.number {
		w.superseded()
		return ErrSuperseded
	}
	return errors.Join(err, lookErr)
}

// pulse writes in place, which costs a local disk nothing, and closes the file, which sends it to an NFS server.
func (w *Watch) pulse() error {
	w.beats++
	f, err := os.OpenFile(w.beat, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(strconv.Itoa(w.beats) + "\n")
	return errors.Join(err, f.Close())
}

func (w *Watch) rest() {
	if w.beats > 0 {
		_ = os.Remove(w.beat) // if it stays, it stands still
		w.beats = 0
	}
}
