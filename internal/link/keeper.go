package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/relay"
)

// The pauses between unattended logins double from the first to the last.
const (
	firstPause, lastPause = time.Second, 2 * time.Minute
	// After the site refused us, since sites block accounts that keep trying.
	firstRefusedPause, lastRefusedPause = 10 * time.Minute, 6 * time.Hour
	// steadyLife is how long a link must last for its loss not to count as a failed login.
	steadyLife = time.Minute
	// shortPause is the longest that Get waits out; with more to go it fails.
	shortPause = 2 * time.Second
)

// ErrClosed is what a closed [Keeper] answers.
var ErrClosed = errors.New("the SSH link is closed")

// Keeper holds the one link of a user and site. It is safe for concurrent use.
type Keeper struct {
	options Options
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	current    *attempt // the login under way, or the link that it made
	needsLogin bool
	failures   int // in a row
	failure    error
	notBefore  time.Time
	stamp      string // of the user's files at the last login
	// unanswered is when the site last asked a question and found nobody. Zero if the files have changed since.
	unanswered time.Time
}

// attempt is one login, and then the life of its link.
type attempt struct {
	asking chan struct{} // closed at the first question
	done   chan struct{} // closed once client or err is set
	over   chan struct{} // closed once it is no longer the keeper's current one
	life   context.Context
	drop   context.CancelFunc
	client *relay.Client
	err    error
	// expiring is a certificate of this login that the user is yet to be warned of. The keeper's lock guards it.
	expiring *certificate
}

// NewKeeper returns a keeper that has not logged in yet.
func NewKeeper(options Options) *Keeper {
	life, end := context.WithCancel(context.Background())
	return &Keeper{options: options, life: life, end: end}
}

// NeedsLogin reports whether the link is down and it takes the user's answer to bring it up.
func (k *Keeper) NeedsLogin() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.needsLogin
}

// Asked reports whether the present link took an answer from the user.
func (k *Keeper) Asked() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.current != nil && isClosed(k.current.asking)
}

// Forgive lets the next login come at once, with or without a terminal, whatever became of the last.
func (k *Keeper) Forgive() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.setNeedsLogin(false)
	k.failures, k.notBefore, k.unanswered = 0, time.Time{}, time.Time{}
}

// setNeedsLogin keeps the process's count in step, under mu.
func (k *Keeper) setNeedsLogin(needs bool) {
	if needs && !k.needsLogin {
		metrics.LinksNeedingLogin.Inc()
	} else if !needs && k.needsLogin {
		metrics.LinksNeedingLogin.Dec()
	}
	k.needsLogin = needs
}

// Drop ends the present link, or the login under way, as if the site had.
func (k *Keeper) Drop() {
	k.mu.Lock()
	a := k.current
	k.mu.Unlock()
	if a != nil {
		a.drop()
		<-a.over
	}
}

// Close drops the link for good.
func (k *Keeper) Close() error {
	k.mu.Lock()
	k.end()
	k.mu.Unlock()
	k.running.Wait()
	k.Forgive() // it waits for nobody now
	return nil
}

// Get returns the link's relay, logging in if need be. Callers do not close it,
// and get it anew for each piece of work.
//
// A caller with no terminal (see [WithTerminal]) gets domain.ErrNeedsLogin where
// a question must be answered, and the last failure while logins are paused. One
// with a terminal is the user, and may always try.
func (k *Keeper) Get(ctx context.Context) (*relay.Client, error) {
	attended := terminalOf(ctx) != nil
	for {
		a, own, err := k.join(ctx, attended)
		if err != nil {
			return nil, err
		}
		var asking <-chan struct{}
		if !attended && !isClosed(a.done) {
			asking = a.asking
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-asking:
			return nil, needsLogin(k.options.Site)
		case <-a.done:
		}
		switch {
		case a.err == nil && !isClosed(a.client.Done()):
			if attended {
				k.warnOfExpiry(ctx, a)
			}
			return a.client, nil
		case a.err == nil:
			<-a.over
		case own || !attended || domain.KindOf(a.err) != domain.ErrNeedsLogin:
			return nil, a.err
		}
		// The link has just dropped, or the login failed for want of a terminal and we have one.
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// join returns the current attempt, or starts one of the caller's own if that is allowed.
func (k *Keeper) join(ctx context.Context, attended bool) (a *attempt, own bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return nil, false, ctx.Err()
	case k.life.Err() != nil:
		return nil, false, ErrClosed
	case k.needsLogin && !attended:
		return nil, false, needsLogin(k.options.Site)
	case k.current != nil:
		return k.current, false, nil
	}
	pause := time.Until(k.notBefore)
	if stamp := filesStamp(k.options); stamp != k.stamp {
		k.stamp, k.failures, k.unanswered, pause = stamp, 0, time.Time{}, 0
	}
	switch {
	case attended && domain.KindOf(k.failure) != "":
		pause = 0
	case attended:
		pause = min(pause, shortPause)
	case pause > shortPause:
		return nil, false, k.failure
	}
	a = &attempt{asking: make(chan struct{}), done: make(chan struct{}), over: make(chan struct{})}
	a.life, a.drop = context.WithCancel(k.life)
	k.current = a
	// A script's terminal never opens, and each of its requests would be a failed login. Not
	// for ever, though: a key added to ssh-agent, or a new ControlMaster, may have ended the questions.
	terminalFirst := k.needsLogin && time.Since(k.unanswered) < firstRefusedPause
	k.running.Go(func() { k.live(ctx, a, pause, terminalFirst) })
	return a, true, nil
}

// live logs in, and stays until the link has ended. Others may share the login,
// so the end of the caller's context ends only the questions to that caller.
func (k *Keeper) live(caller context.Context, a *attempt, pause time.Duration, terminalFirst bool) {
	defer a.drop()
	select {
	case <-time.After(pause):
	case <-a.life.Done():
	}
	l := newLogin(a.life, caller, k.options, sync.OnceFunc(func() { close(a.asking) }))
	a.client, a.err = l.connect(terminalFirst)
	asked := isClosed(a.asking)
	if k.life.Err() == nil {
		metrics.LoggedIn(a.err)
	}
	if a.err != nil {
		if k.life.Err() != nil {
			a.err = ErrClosed
		}
		k.retire(a, asked, a.err, l.reached)
		close(a.done)
		return
	}
	k.mu.Lock()
	k.setNeedsLogin(false)
	a.expiring = l.certificate
	k.mu.Unlock()
	metrics.LinksUp.Inc()
	close(a.done)
	k.announce(false)

	born := time.Now()
	select {
	case <-a.client.Done():
	case <-a.life.Done():
	}
	if metrics.LinksUp.Dec(); k.life.Err() == nil {
		metrics.LinkDrops.Inc()
	}
	a.client.Close()
	var failure error
	if time.Since(born) < steadyLife && a.life.Err() == nil {
		failure = fmt.Errorf("the SSH link to %s keeps dropping; it will be tried again shortly", k.options.Site)
	}
	k.retire(a, asked, failure, true)
}

// retire makes way for the next login, and sets how soon that may be.
func (k *Keeper) retire(a *attempt, asked bool, failure error, reached bool) {
	k.mu.Lock()
	changed := asked && !k.needsLogin
	k.setNeedsLogin(k.needsLogin || asked)
	if asked && domain.KindOf(failure) == domain.ErrNeedsLogin {
		k.unanswered = time.Now()
	}
	k.failure, k.notBefore = failure, time.Time{}
	switch {
	case failure == nil:
		k.failures = 0
	case domain.KindOf(failure) == "":
		k.pause(firstPause, cmp.Or(k.options.LongestPause, lastPause))
	case reached:
		k.pause(firstRefusedPause, lastRefusedPause)
	}
	k.mu.Unlock()
	// While the attempt is still the current one, so that the next one's news cannot overtake this.
	if changed {
		k.announce(true)
	}
	k.mu.Lock()
	k.current = nil
	k.mu.Unlock()
	close(a.over)
}

func (k *Keeper) pause(first, last time.Duration) {
	const enoughDoublings = 16
	k.notBefore = time.Now().Add(min(first<<min(k.failures, enoughDoublings), last))
	k.failures++
}

func (k *Keeper) announce(needsLogin bool) {
	if k.options.OnChange != nil && k.life.Err() == nil {
		k.options.OnChange(needsLogin)
	}
}

func (k *Keeper) warnOfExpiry(ctx context.Context, a *attempt) {
	k.mu.Lock()
	c := a.expiring
	if c == nil || time.Until(c.expiry) > expiryNotice {
		k.mu.Unlock()
		return
	}
	a.expiring = nil
	renewed := filesStamp(k.options) != k.stamp
	k.mu.Unlock()
	if !renewed {
		c.warn(ctx, k.options.Site)
	}
}

func needsLogin(site string) error {
	return domain.Errorf(domain.ErrNeedsLogin, "%s needs a password, passphrase or code; run `aloft login %[1]s`", site)
}
