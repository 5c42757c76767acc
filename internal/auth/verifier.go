package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/semaphore"
)

const (
	// maxPending is how many guesses may wait for a core.
	maxPending = 64
	// failureTime is the least that a wrong password takes, so that hashes of all costs look alike.
	failureTime = 500 * time.Millisecond
	// maxHomes is how many addresses are remembered for each name.
	maxHomes = 8
)

type digest [sha256.Size]byte

// verifier checks passwords, paying for bcrypt once for each right one and only so often for wrong ones.
type verifier struct {
	cost  int
	floor time.Duration
	key   string              // of the digests, so that none is of use outside this process
	cores *semaphore.Weighted // half of them at most, which leaves the rest to callers with tokens

	mu       sync.Mutex // guards the fields below
	throttle throttle
	verified map[digest]verified // by name
	pending  map[digest]*guess   // by proof
}

// verified is a name's last right password. Its proof covers the stored hash, so a change voids it at once.
type verified struct {
	proof digest
	homes []netip.Addr // where it came from, the latest last
}

// guess is a check under way, which calls with the same name and password share.
type guess struct {
	done  chan struct{}
	right bool
}

func newVerifier(quick bool) *verifier {
	v := &verifier{
		cost: bcrypt.DefaultCost, floor: failureTime, key: rand.Text(), cores: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))),
		verified: map[digest]verified{}, pending: map[digest]*guess{},
	}
	if quick {
		v.cost, v.floor = bcrypt.MinCost, 0
	}
	return v
}

func (v *verifier) digest(parts ...string) digest {
	mac := hmac.New(sha256.New, []byte(v.key))
	for _, part := range parts {
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return digest(mac.Sum(nil))
}

// verify reports whether a password matches a hash, which is empty for an unknown name; or else how long to wait before asking.
func (v *verifier) verify(ctx context.Context, name string, from netip.Addr, hash, password string) (right bool, wait time.Duration, err error) {
	name = strings.ToLower(name)
	g, wait := v.admit(source{v.digest(name), from}, v.digest(name, hash, password), func() bool {
		// With no hash, one that nothing matches costs the same.
		decoy := fmt.Sprintf("$2a$%02d$%s", v.cost, strings.Repeat(".", 53))
		if hash == "" {
			matches(decoy, password)
			return false
		}
		return matches(hash, password)
	})
	if g == nil {
		return wait == 0, wait, nil
	}
	select {
	case <-g.done:
		return g.right, 0, nil
	case <-ctx.Done():
		return false, 0, ctx.Err()
	}
}

// admit returns a guess to wait for, or a time to stay away, or neither if the password is known to be right.
// The throttle comes before the cache, which would otherwise answer guesses without limit.
func (v *verifier) admit(from source, proof digest, check func() bool) (*guess, time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if g := v.pending[proof]; g != nil {
		return g, 0
	}
	known, now := v.verified[from.name], time.Now()
	budgets := from.budgets(slices.Contains(known.homes, from.address))
	switch wait := v.throttle.wait(budgets, now); {
	case wait > 0:
		return nil, wait
	case known.proof == proof:
		v.remember(from, proof)
		return nil, 0
	case len(v.pending) >= maxPending:
		// Spent, or the cache would answer guesses for as long as the queue is full.
		v.throttle.spend(budgets, now)
		return nil, time.Second
	}
	v.throttle.spend(budgets, now)
	g := &guess{done: make(chan struct{})}
	v.pending[proof] = g
	go func() {
		defer close(g.done)
		g.right = v.run(check)
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.pending, proof)
		if g.right {
			v.throttle.refund(budgets)
			v.remember(from, proof)
		}
	}()
	return g, 0
}

func (v *verifier) run(check func() bool) bool {
	_ = v.cores.Acquire(context.Background(), 1) // it fails only when its context ends
	soonest := time.Now().Add(v.floor)
	right := check()
	v.cores.Release(1)
	if !right {
		time.Sleep(time.Until(soonest))
	}
	return right
}

func (v *verifier) remember(from source, proof digest) {
	homes := v.verified[from.name].homes
	if !slices.Contains(homes, from.address) {
		homes = append(homes[max(0, len(homes)+1-maxHomes):], from.address)
	}
	v.verified[from.name] = verified{proof, homes}
}
