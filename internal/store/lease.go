package store

import (
	"context"
	"errors"
	"time"
)

// LeaseTopic changes when the lease is taken or given up.
const LeaseTopic Topic = "lease"

// ErrFenced refuses the write of a worker whose lease has passed to another.
var ErrFenced = errors.New("another worker has taken over")

// Lease is the right of one worker to own the links and watchers.
type Lease struct {
	Epoch, Beat int64
	Holder      string // a name for people; empty while it is free
	Address     string // of the holder, for the API
	RenewedAt   time.Time
}

// Lease returns the lease as it is now.
func (s *Store) Lease(ctx context.Context) (Lease, error) {
	found, err := all(s.read(ctx), func(l *Lease) []any { return []any{&l.Epoch, &l.Beat, &l.Holder, &l.Address, micros{&l.RenewedAt}} },
		`SELECT epoch, beat, holder, address, renewed_at FROM lease`)
	return first(found, err, errors.New("the table lease has lost its row; restore it from a backup"))
}

// TakeLease hands the lease to a new holder, if it is still as it was seen.
func (s *Store) TakeLease(ctx context.Context, seen Lease, holder, address string) (epoch int64, taken bool, err error) {
	err = s.write(ctx, func(t *tx) error {
		if taken = t.exec(`UPDATE lease SET epoch = epoch + 1, holder = $1, address = $2, renewed_at = $3 WHERE epoch = $4 AND beat = $5`,
			holder, address, at(t.now), seen.Epoch, seen.Beat); taken {
			t.touch(LeaseTopic)
		}
		return nil
	})
	return seen.Epoch + 1, taken && err == nil, err
}

// RenewLease shows that the holder of an epoch lives. It fails with [ErrFenced] once that epoch is over.
func (s *Store) RenewLease(ctx context.Context, epoch int64) error {
	return s.write(ctx, func(t *tx) error {
		if !t.exec(`UPDATE lease SET beat = beat + 1, renewed_at = $1 WHERE epoch = $2`, at(t.now), epoch) {
			return ErrFenced
		}
		return nil
	})
}

// GiveUpLease ends an epoch, unless it is over, so that a standby need not wait.
func (s *Store) GiveUpLease(ctx context.Context, epoch int64) error {
	return s.write(ctx, func(t *tx) error {
		if t.exec(`UPDATE lease SET epoch = epoch + 1, holder = '', address = '' WHERE epoch = $1`, epoch) {
			t.touch(LeaseTopic)
		}
		return nil
	})
}

// Fenced returns a view of the store whose writes fail with [ErrFenced] once an epoch of the lease is over.
func (s *Store) Fenced(epoch int64) *Store {
	view := *s
	view.epoch = epoch
	return &view
}

// CheckLease fails with [ErrFenced] if a write would. It is for what is done on a site with no write before it.
func (s *Store) CheckLease(ctx context.Context) error {
	if s.epoch == 0 {
		return nil
	}
	now, err := s.Lease(ctx)
	if err == nil && now.Epoch != s.epoch {
		return witnessed(ctx, ErrFenced)
	}
	return err
}

// fence fails a write that comes too late. Writes take turns, so the lease cannot change hands before it commits.
func (s *Store) fence(t *tx) error {
	if s.epoch == 0 {
		return nil
	}
	var now int64
	if err := t.row(`SELECT epoch FROM lease`).Scan(&now); err != nil || now == s.epoch {
		return err
	}
	return ErrFenced
}
