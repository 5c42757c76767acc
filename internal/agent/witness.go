package agent

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// echoWait only keeps a lost signal from holding up a job.
const echoWait = time.Second

// witness says whether the process has been sent SIGTERM. A channel alone cannot:
// on a busy machine, a task may be seen to exit while the signal is still on its way there.
type witness struct {
	terms chan os.Signal // never drained

	mu   sync.Mutex // one echo at a time
	echo chan os.Signal
}

func newWitness() *witness {
	w := &witness{terms: make(chan os.Signal, 1), echo: make(chan os.Signal, 1)}
	signal.Notify(w.terms, syscall.SIGTERM)
	signal.Notify(w.echo, syscall.SIGWINCH)
	return w
}

// signalled sends a harmless signal down the same path and waits for it. Its
// number is above SIGTERM's, and both the kernel and Go deliver the lowest first.
func (w *witness) signalled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.echo) > 0 {
		<-w.echo
	}
	if len(w.terms) == 0 && syscall.Kill(os.Getpid(), syscall.SIGWINCH) == nil {
		select {
		case <-w.echo:
		case <-time.After(echoWait):
		}
	}
	return len(w.terms) > 0
}

func (w *witness) stop() {
	signal.Stop(w.terms)
	signal.Stop(w.echo)
}
