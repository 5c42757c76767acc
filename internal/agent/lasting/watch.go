package lasting

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"
)

const (
	// enterWait and closeWait bound the waits for storage that does not answer.
	enterWait = 10 * time.Second
	closeWait = 2 * time.Second
	// idleLook is the time between looks on one machine, where a later attempt waits for our lock however long it takes.
	idleLook = time.Minute
)

// Watch is one node's side of the fence. Only its own goroutine touches the disk.
type Watch struct {
	attempt    Attempt
	beat       heartbeat
	superseded func()

	inside   atomic.Int32 // scripts that have entered and not left
	entering chan chan entry
	left     chan struct{}
	closing  chan struct{}
	closed   chan struct{}
}

type entry struct {
	lock *os.File
	err  error
}

// Watch looks at the fence again and again until it is closed, and calls superseded whenever it sees a later attempt.
func (a Attempt) Watch(rank int, superseded func()) *Watch {
	w := &Watch{
		attempt: a, beat: a.heartbeat(rank), superseded: superseded,
		entering: make(chan chan entry), left: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go w.run()
	return w
}

// Enter starts the heartbeat and makes the checkpoint folder, for a script that is about to start. With
// [ErrSuperseded] that must not start. Whatever the outcome, [Watch.Leave] must follow.
// If lock is not nil, the attempt counts as alive for as long as any process has it open.
func (w *Watch) Enter(ctx context.Context) (lock *os.File, err error) {
	w.inside.Add(1)
	ctx, cancel := context.WithTimeout(ctx, enterWait)
	defer cancel()
	answer := make(chan entry, 1)
	for entering := w.entering; ; entering = nil {
		select {
		case entering <- answer:
		case e := <-answer:
			return e.lock, e.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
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
	defer w.beat.rest()
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	if w.attempt.oneMachine {
		ticker.Reset(idleLook)
	}
	for {
		select {
		case answer := <-w.entering:
			err := errors.Join(os.MkdirAll(w.attempt.fence(), 0o700), w.round())
			if !errors.Is(err, ErrSuperseded) {
				err = errors.Join(err, os.MkdirAll(w.attempt.Checkpoints(), 0o700))
			}
			answer <- entry{w.beat.lock, err}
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
		err = w.beat.pulse()
	} else {
		w.beat.rest()
	}
	latest, _, lookErr := w.attempt.look()
	if latest > w.attempt.number {
		w.superseded()
		return ErrSuperseded
	}
	return errors.Join(err, lookErr)
}
