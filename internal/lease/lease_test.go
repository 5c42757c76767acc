package lease

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/store"
)

// ledger is the lease's row in memory, so that time can be simulated.
type ledger struct {
	mu    sync.Mutex
	lease store.Lease
}

// runner is a candidate, and its way to the ledger.
type runner struct {
	*ledger
	cut   bool
	terms int
	epoch int64 // of the term that it is in, or 0
	stop  func()
}

var errCut = errors.New("no route to the store")

func (r *runner) locked(do func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cut {
		return errCut
	}
	return do()
}

func (r *runner) Lease(context.Context) (l store.Lease, err error) {
	err = r.locked(func() error { l = r.lease; return nil })
	return l, err
}

func (r *runner) TakeLease(_ context.Context, seen store.Lease, holder, _ string) (epoch int64, taken bool, err error) {
	err = r.locked(func() error {
		if taken = seen == r.lease; taken {
			r.lease.Epoch, r.lease.Holder = seen.Epoch+1, holder
		}
		return nil
	})
	return seen.Epoch + 1, taken, err
}

func (r *runner) RenewLease(_ context.Context, epoch int64) error {
	return r.locked(func() error {
		if epoch != r.lease.Epoch {
			return store.ErrFenced
		}
		r.lease.Beat++
		return nil
	})
}

func (r *runner) GiveUpLease(_ context.Context, epoch int64) error {
	return r.locked(func() error {
		if epoch == r.lease.Epoch {
			r.lease.Epoch, r.lease.Holder = epoch+1, ""
		}
		return nil
	})
}

func (*runner) Watch(store.Topic) (<-chan struct{}, func()) { return nil, func() {} }

func (r *runner) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// enter starts a candidate that takes drain to finish its work.
func (l *ledger) enter(t *testing.T, name string, drain time.Duration) *runner {
	ctx, cancel := context.WithCancel(t.Context())
	r, done := &runner{ledger: l}, make(chan error, 1)
	go func() {
		done <- Candidate{Ledger: r, Name: name, Log: zap.NewNop()}.Run(ctx, func(term context.Context, epoch int64) error {
			r.set(func() { r.terms, r.epoch = r.terms+1, epoch })
			defer r.set(func() { r.epoch = 0 })
			select {
			case <-term.Done():
			case <-ctx.Done():
				time.Sleep(drain)
			}
			return nil
		})
	}()
	r.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-done)
	})
	t.Cleanup(r.stop)
	synctest.Wait()
	return r
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAStandbyTakesOverFromASilentHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		a, b := l.enter(t, "a", 0), l.enter(t, "b", 0)
		pass(time.Hour)
		require.Equal(t, []int{1, 0}, []int{a.terms, b.terms})

		a.set(func() { a.cut = true })
		pass(10 * time.Second)
		require.NotZero(t, b.epoch)
		a.set(func() { a.cut = false })
		pass(time.Second)
		require.Zero(t, a.epoch, "it has learnt of its successor")
	})
}

func TestAnOutageOfTheStoreEndsNoTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		a, b := l.enter(t, "a", 0), l.enter(t, "b", 0)
		a.set(func() { a.cut, b.cut = true, true })
		pass(time.Hour)
		b.set(func() { b.cut = false })
		pass(5 * time.Second) // the holder may be slower to reconnect
		a.set(func() { a.cut = false })
		pass(time.Minute)
		require.Equal(t, []int{1, 0}, []int{a.terms, b.terms})
		require.NotZero(t, a.epoch)
	})
}

func TestAHolderKeepsTheLeaseWhileItDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(ledger)
		a, b := l.enter(t, "a", time.Minute), l.enter(t, "b", 0)
		go a.stop()
		pass(time.Minute - time.Second)
		require.Zero(t, b.terms)
		pass(2 * time.Second)
		require.Equal(t, 1, b.terms)
	})
}

func TestExactlyOneLeadsOnceFaultsHavePassed(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			l, random := new(ledger), rand.New(rand.NewPCG(seed, 0))
			all := []*runner{l.enter(t, "a", 0), l.enter(t, "b", 0), l.enter(t, "c", 0)}
			for step := range 30 {
				if i := random.IntN(len(all)); random.IntN(4) == 0 {
					all[i].stop()
					all[i] = l.enter(t, fmt.Sprint(step), 0)
				} else {
					all[i].set(func() { all[i].cut = !all[i].cut })
				}
				pass(time.Duration(random.IntN(12_000)) * time.Millisecond)
			}
			for _, r := range all {
				r.set(func() { r.cut = false })
			}
			pass(10 * time.Second)
			var leading []int64
			for _, r := range all {
				if r.epoch != 0 {
					leading = append(leading, r.epoch)
				}
			}
			require.Equal(t, []int64{l.lease.Epoch}, leading, "seed %d", seed)
		})
	}
}
