package sshpool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// A host is looked at this often while it has nodes or is in trouble, and otherwise.
	busyLook, idleLook = 2 * time.Second, 10 * time.Second
	// patience is how long a look may take before the host counts as silent. The
	// first on a link waits for the login profile too, which has 20 s.
	patience, firstPatience = 5 * time.Second, 30 * time.Second
	// freshLook is the age at which a look no longer answers for the present.
	freshLook = 250 * time.Millisecond
	// A refused login is pardoned after the first of these, and then after twice as long each time.
	firstPardon, maxPardons = 15 * time.Second, 4
	// chorePause is the time between two tries at clearing up that failed.
	chorePause = time.Minute
)

// tender is the goroutine that looks at one host. Only it says whether the host answers.
type tender struct {
	*host
	client *relay.Client // of the last look that was answered
	busy   bool
	// pardons counts the extra logins since the host began to refuse them.
	pardons int
	refused time.Time
	// choring is set while chores are under way, or pause after a failure.
	choring atomic.Bool
	groups  map[string]string // what the files of job groups were last given, by path
}

func (h *host) tend() {
	t := &tender{host: h}
	for h.life.Err() == nil {
		h.mu.Lock()
		looked := h.looked
		h.asked = time.Now()
		h.mu.Unlock()
		trouble := t.round(h.life)
		h.mu.Lock()
		h.looked = make(chan struct{})
		h.mu.Unlock()
		close(looked)

		pause, dropped := busyLook, (<-chan struct{})(nil)
		if trouble == nil && t.client != nil {
			if dropped = t.client.Done(); !t.busy {
				pause = idleLook
			}
		}
		select {
		case <-dropped:
			t.client = nil
			h.disconnected()
		case <-h.kick:
		case <-time.After(pause):
		case <-h.life.Done():
		}
	}
}

// round looks once, and reports the outcome.
func (t *tender) round(ctx context.Context) error {
	row, err := t.Store.Host(ctx, t.id)
	if err != nil {
		return err
	}
	t.pardon(ctx)
	var client *relay.Client
	trouble := t.impatiently(row, firstPatience, func() (err error) {
		client, err = t.connect(ctx)
		return err
	})
	if trouble == nil {
		trouble = t.look(ctx, client, &row)
	}
	if t.isWiped() || ctx.Err() != nil {
		return trouble
	}
	if client != nil && trouble != nil {
		if errors.Is(trouble, errAgentGone) {
			_ = client.Close()
		}
		if isDone(client.Done()) && t.status().answering { // a second try will tell
			t.disconnected()
			t.prod()
			return trouble
		}
	}
	if t.report(row, trouble); trouble == nil {
		t.beginChores(row)
	}
	return trouble
}

func isDone(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// pardon lets a refused login be tried again soon, a few times, if the last one took no answer:
// a host that is booting may have its sshd before it has its users' homes.
func (t *tender) pardon(ctx context.Context) {
	now := t.status()
	if domain.KindOf(now.trouble) == "" {
		t.pardons, t.refused = 0, time.Now()
	} else if now.unaided && t.pardons < maxPardons && time.Since(t.refused) > firstPardon<<t.pardons {
		if keeper, err := t.link(ctx); err == nil {
			keeper.Forgive()
		}
		t.pardons++
	}
}

// impatiently waits for do to return, and reports the host as silent meanwhile if that takes over the limit.
func (t *tender) impatiently(row domain.Host, limit time.Duration, do func() error) error {
	reported := make(chan struct{})
	silence := time.AfterFunc(limit, func() {
		defer close(reported)
		t.report(row, fmt.Errorf("%w within %s", errSilent, limit))
	})
	defer func() {
		if !silence.Stop() {
			<-reported
		}
	}()
	return do()
}

// look asks how the host's nodes stand, which renews their leases. It reads the row anew, as a login may have taken long.
func (t *tender) look(ctx context.Context, client *relay.Client, row *domain.Host) error {
	limit := patience
	if client != t.client {
		limit, t.groups = firstPatience, nil
		if fresh, err := t.Store.Host(ctx, t.id); err == nil {
			*row = fresh
		}
	}
	running := slices.DeleteFunc(row.Tenants(), func(s domain.Seat) bool { return !s.Held || s.Released })
	look := hostapi.Look{Heard: t.status().sight.Clock}
	for _, seat := range running {
		look.Nodes = append(look.Nodes, nodeOf(seat))
	}
	t.busy = len(running) > 0 || row.Leaving
	var reply hostapi.Reply
	err := t.impatiently(*row, limit, func() (err error) {
		reply, err = t.run(ctx, client, hostapi.Call{Look: &look})
		return err
	})
	if err == nil && (row.Stock == nil && !row.Leaving || row.Stock != nil && row.Stock.Boot != reply.Sight.Clock.Boot) {
		_, err = t.restock(ctx, client, *row)
	}
	if err != nil {
		return err
	}
	t.client = client
	t.hear(reply.Sight)
	if err := t.introduce(ctx, client, running); err != nil && ctx.Err() == nil {
		t.Log.Warn("cannot tell a job group's tasks of one another", zap.String("host", t.name), zap.Error(err))
	}
	return nil
}

// refresh asks for a look, unless there has just been one or it would take long. The channel is closed when it is over.
func (h *host) refresh() <-chan struct{} {
	now := h.status()
	if overdue := now.asked.After(now.heard) && time.Since(now.asked) > time.Second; !now.answering || overdue || time.Since(now.heard) < freshLook {
		return nil
	}
	h.prod()
	return now.looked
}

// introduce gives the tasks of a job group one another's addresses, as hosts that share no disk cannot.
func (t *tender) introduce(ctx context.Context, client *relay.Client, running []domain.Seat) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // a hung disk must not hold up the leases
	defer cancel()
	files := map[string]string{}
	for _, seat := range running {
		if seat.JobID == 0 {
			continue
		}
		found, err := t.groupFiles(ctx, client, seat.JobID)
		if err != nil {
			return err
		}
		maps.Copy(files, found)
	}
	for path, text := range files {
		if t.groups[path] == text {
			continue
		}
		if err := client.WriteFile(ctx, path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	t.groups = files
	return nil
}

// unchanging reports whether nobody is enrolling or retiring the host.
func (t *tender) unchanging() bool {
	free := t.changing.TryAcquire(1)
	if free {
		t.changing.Release(1)
	}
	return free
}

// beginChores clears up, beside the looks, what had to be left on the host while it was silent, and retires it if it is due.
func (t *tender) beginChores(row domain.Host) {
	owed := slices.DeleteFunc(slices.Clone(row.Seats), func(s domain.Seat) bool { return !s.Abandoned && (!s.Held || !s.Released) })
	due := row.Leaving && len(row.Tenants()) == 0 && t.unchanging()
	if len(owed) == 0 && !due || !t.choring.CompareAndSwap(false, true) {
		return
	}
	t.background(func() {
		defer t.choring.Store(false)
		var err error
		for _, seat := range owed {
			if seat.Abandoned {
				err = errors.Join(err, t.clear(t.life, seat, domain.ReleaseDown))
			} else {
				err = errors.Join(err, t.stop(t.life, seat))
			}
		}
		if due {
			err = errors.Join(err, t.retireIfDue(t.life))
		}
		if err != nil && !unheard(err) && t.life.Err() == nil {
			t.Log.Warn("cannot clear up on a host", zap.String("pool", t.pool), zap.String("host", t.name), zap.Error(err))
			waits.Sleep(t.life, chorePause)
		}
	})
}
