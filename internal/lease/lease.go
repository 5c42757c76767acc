// Package lease picks the one worker that owns the links and watchers, and replaces it when it falls silent.
//
// No two clocks are compared: a standby takes over when it has itself watched the lease go unrenewed.
// Nor does safety rest on time. The store refuses the writes of a holder that has been replaced, and
// whatever is done on a site is recorded first. So a holder that cannot reach the store keeps its
// links, whose logins may each have cost a code, until it learns of a successor.
package lease

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	defaultBeat = time.Second
	// silentBeats is how many renewals a holder may miss. It outlasts the wait for a write that a paused process has left open.
	silentBeats = 8
)

// Ledger keeps the lease.
type Ledger interface {
	Lease(ctx context.Context) (store.Lease, error)
	TakeLease(ctx context.Context, seen store.Lease, holder, address string) (epoch int64, taken bool, err error)
	RenewLease(ctx context.Context, epoch int64) error
	GiveUpLease(ctx context.Context, epoch int64) error
	Watch(topic store.Topic) (changed <-chan struct{}, stop func())
}

// Candidate is a worker that may hold the lease.
type Candidate struct {
	Ledger        Ledger
	Name, Address string
	Log           *zap.Logger
	Beat          time.Duration // between renewals; zero is a second
}

// Run calls lead for each term in which the candidate holds the lease, until ctx ends or lead fails.
// A term's context ends only if the lease is lost. So when ctx ends, lead may finish its work
// first, and the lease is renewed until it returns.
func (c Candidate) Run(ctx context.Context, lead func(term context.Context, epoch int64) error) error {
	c.Beat = cmp.Or(c.Beat, defaultBeat)
	for {
		epoch, won := c.await(ctx)
		if !won {
			return nil
		}
		if err := c.hold(context.WithoutCancel(ctx), epoch, lead); err != nil {
			return err
		}
	}
}

// await stands by until it has taken the lease, or the context ends.
func (c Candidate) await(ctx context.Context) (epoch int64, won bool) {
	changed, stop := c.Ledger.Watch(store.LeaseTopic)
	defer stop()
	var seen store.Lease
	for silent := 0; ctx.Err() == nil; {
		now, err := c.Ledger.Lease(ctx)
		// While we could not reach the store, the holder probably could not either.
		if err != nil || now.Epoch != seen.Epoch || now.Beat != seen.Beat {
			silent = 0
		}
		if err == nil && now.Holder != "" && now.Epoch != seen.Epoch {
			c.Log.Info("standing by", zap.String("holder", now.Holder))
		}
		if err == nil {
			seen = now
		}
		if err == nil && (now.Holder == "" || silent >= silentBeats) {
			if epoch, taken, _ := c.Ledger.TakeLease(ctx, now, c.Name, c.Address); taken { // after a failure, the next look tells
				return epoch, true
			}
		}
		select {
		case <-changed:
		case <-time.After(c.Beat):
			silent++
		case <-ctx.Done():
		}
	}
	return 0, false
}

// hold runs one term.
func (c Candidate) hold(ctx context.Context, epoch int64, lead func(context.Context, int64) error) error {
	c.Log.Info("took the lease", zap.Int64("epoch", epoch))
	term, end := context.WithCancel(ctx)
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		defer end()
		c.renew(term, epoch)
	}()
	err := lead(term, epoch)
	if term.Err() != nil {
		err = nil // it was cut short
	}
	end()
	<-renewing
	ctx, cancel := context.WithTimeout(ctx, silentBeats*c.Beat/2)
	defer cancel()
	_ = c.Ledger.GiveUpLease(ctx, epoch) // otherwise it runs out
	return err
}

// renew returns when the context ends or the lease is lost.
func (c Candidate) renew(ctx context.Context, epoch int64) {
	for failing := false; ; {
		if !waits.Sleep(ctx, c.Beat) {
			return
		}
		err := c.Ledger.RenewLease(ctx, epoch)
		if errors.Is(err, store.ErrFenced) {
			c.Log.Warn("lost the lease to another worker; closing the links", zap.Int64("epoch", epoch))
			return
		}
		if err != nil && !failing && ctx.Err() == nil {
			c.Log.Warn("cannot renew the lease; keeping the links until another worker is known to have it", zap.Error(err))
		}
		failing = err != nil
	}
}
