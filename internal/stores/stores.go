// Package stores is the server's side of tasks' buckets: it checks them before a launch, and makes, fills and
// deletes those that tasks ask for by name.
//
// A bucket that it makes gets a marker, whose text and time of arrival are recorded. Only a bucket that
// still has that very marker is ever deleted.
package stores

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/uploads"
)

const (
	// checkPatience is short, since someone waits for a launch; workPatience lets a transfer ride out a hiccup.
	checkPatience = time.Second
	workPatience  = 30 * time.Second
)

// Keeper does that work. One process has it at a time.
type Keeper struct {
	Store   *store.Store
	Uploads *uploads.Store
	TempDir string
	// Endpoints are the private addresses that anyone may name.
	Endpoints []string
	// MaxBytes bounds a bucket that is copied through the server.
	MaxBytes int64

	turns sync.Map // a semaphore for each owner and name, which is held while someone works on that store
}

// open returns a client that goes only where the user may send the server.
func (k *Keeper) open(user domain.User, access domain.BucketAccess, patience time.Duration) *bucket.Client {
	named := strings.TrimRight(access.Account.Endpoint, "/")
	trusted := named == "" || user.Role == domain.RoleAdmin ||
		slices.ContainsFunc(k.Endpoints, func(listed string) bool { return strings.EqualFold(strings.TrimRight(listed, "/"), named) })
	return bucket.Open(access, bucket.Options{Patience: patience, PublicOnly: !trusted})
}

// turn waits until nobody else works on a store.
func (k *Keeper) turn(ctx context.Context, owner, name string) (done func(), err error) {
	found, _ := k.turns.LoadOrStore([2]string{owner, name}, semaphore.NewWeighted(1))
	turn, _ := found.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { turn.Release(1) }, nil
}

// Delete forgets one of a user's stores, unless it is in use, and deletes its bucket if Aloft made it.
// With purge, the bucket is left alone.
func (k *Keeper) Delete(ctx context.Context, user domain.User, name string, purge bool) error {
	return k.delete(ctx, user, name, purge, func(domain.NamedStore) bool { return true })
}

// Drop is [Keeper.Delete] for a store that is not persistent. It does nothing if that has changed, or the store is in use.
func (k *Keeper) Drop(ctx context.Context, n domain.NamedStore) error {
	if user, err := k.Store.StoreUser(ctx, n.ID); err != nil || user != "" {
		return err
	}
	owner, err := k.Store.Account(ctx, n.Owner)
	if err != nil {
		return err
	}
	return k.delete(ctx, owner.User, n.Name, false, func(now domain.NamedStore) bool { return now.ID == n.ID && !now.Persistent })
}

func (k *Keeper) delete(ctx context.Context, user domain.User, name string, purge bool, meant func(domain.NamedStore) bool) error {
	done, err := k.turn(ctx, user.ID, name)
	if err != nil {
		return err
	}
	defer done()
	n, err := k.Store.NamedStore(ctx, user.ID, name)
	if bucket.IsMissing(err) || err == nil && !meant(n) { // an earlier try has done it
		return nil
	} else if err != nil {
		return err
	}
	if by, err := k.Store.StoreUser(ctx, n.ID); err != nil {
		return err
	} else if by != "" {
		return domain.Errorf(domain.ErrInvalid, "storage %s is in use by %s; take that down or cancel it first", name, by)
	}
	accounts, err := k.Store.StoreAccounts(ctx, n.ID)
	if err != nil {
		return err
	}
	start, deleted := progress.Phase(ctx, "Deleting storage %s", name), false
	for _, account := range accounts {
		if n.MarkedAt.IsZero() || purge {
			break
		}
		c := k.open(user, domain.BucketAccess{BucketPath: domain.BucketPath{Store: n.Store, Bucket: n.Name}, Account: account}, workPatience)
		deleted, err = destroy(ctx, c, n)
		if c.Close(); !bucket.IsDenied(err) {
			break
		}
	}
	if err != nil {
		return domain.Errorf(domain.ErrUnavailable, "%v. To forget the storage and leave its bucket, pass --purge", err)
	}
	if err := k.Store.ForgetStore(ctx, n.ID); err != nil {
		return err
	}
	switch {
	case deleted:
		progress.Done(ctx, start, "Deleted storage %s and its bucket", name)
	case purge:
		progress.Done(ctx, start, "Forgot storage %s, and left its bucket alone", name)
	default:
		progress.Done(ctx, start, "Forgot storage %s. Any bucket of that name is not one that Aloft made, and is left alone", name)
	}
	return nil
}

// destroy deletes a bucket with its objects, if it is the one that was made for n.
func destroy(ctx context.Context, c *bucket.Client, n domain.NamedStore) (bool, error) {
	marker, err := c.Stat(ctx, domain.StoreMarker)
	if bucket.IsMissing(err) || err == nil && (marker.Hash != n.ID || !marker.LastModified.Equal(n.MarkedAt)) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// The marker goes last, so that a try that is cut short can be repeated.
	err = c.Each(ctx, "", func(ctx context.Context, o bucket.Object) error {
		if o.Key == domain.StoreMarker {
			return nil
		}
		return c.Delete(ctx, o.Key)
	})
	if err == nil {
		err = c.Delete(ctx, domain.StoreMarker)
	}
	if err == nil {
		err = c.DeleteBucket(ctx)
	}
	return err == nil, err
}
