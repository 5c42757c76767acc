package sshpool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/relay"
)

// contact is how things stand between the server and a host. It is in one of three
// states: answering, in trouble, or neither while a link is being made.
type contact struct {
	answering bool
	trouble   error
	// unaided says that the last login which succeeded took no answer from a user.
	unaided bool
	// troubled ends, with the trouble as its cause, the calls that are under way.
	troubled context.Context
	upset    context.CancelCauseFunc
	// heard is when the host last answered, or else when this process began to listen. Any lease counts from before it.
	heard time.Time
	sight hostapi.Sight
	// asked is when the latest look began, and looked is closed when the next is over.
	asked  time.Time
	looked chan struct{}
	// judged is when the look began that last found trouble, and stocked is when stock was last taken.
	judged, stocked time.Time
}

func newContact() contact {
	c := contact{heard: time.Now(), looked: make(chan struct{})}
	c.troubled, c.upset = context.WithCancelCause(context.Background())
	return c
}

// connecting reports whether it is yet to be found out if the host answers.
func (c contact) connecting() bool { return !c.answering && c.trouble == nil }

// lapsed reports whether a node with the given lease must have stopped itself by now.
func (c contact) lapsed(lease time.Duration) bool {
	const drift = 100 // the host's clock may be slower than ours, by one part in this many
	return lease > 0 && time.Since(c.heard) > lease+lease/drift+hostapi.StopMargin
}

func (h *host) status() contact {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.contact
}

// errSilent is the trouble of a host whose link is open.
var errSilent = errors.New("it did not answer")

// outOfContact is the failure of a call to a host in trouble. It may pass, even if the login was refused.
type outOfContact struct{ host, why string }

func (e outOfContact) Error() string { return e.host + " is out of contact: " + e.why }

// failure is the error for using a host that has the given trouble.
func (h *host) failure(trouble error) error {
	if domain.KindOf(trouble) == domain.ErrNeedsLogin {
		return trouble
	}
	return outOfContact{h.name, trouble.Error()}
}

// unheard reports whether a call failed because its host is in trouble.
func unheard(err error) bool {
	_, silent := errors.AsType[outOfContact](err)
	return silent || domain.KindOf(err) == domain.ErrNeedsLogin
}

// whileAnswering runs do with the host's relay, and cuts it short if the host falls silent.
func (h *host) whileAnswering(ctx context.Context, do func(context.Context, *relay.Client) error) error {
	now := h.status()
	if now.trouble != nil {
		return h.failure(now.trouble)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(now.troubled, cancel)()
	defer time.AfterFunc(time.Second, h.prod).Stop() // an idle host's next look may be long in coming
	client, err := h.connect(ctx)
	if err != nil && ctx.Err() == nil {
		h.prod()
		return h.failure(err)
	} else if err == nil {
		err = do(ctx, client)
	}
	if err != nil && now.troubled.Err() != nil {
		return h.failure(context.Cause(now.troubled))
	} else if errors.Is(err, errAgentGone) {
		h.prod()
	}
	return err
}

// prod asks for a look at once.
func (h *host) prod() {
	select {
	case h.kick <- struct{}{}:
	default:
	}
}

// hear notes a host's answer, with what it has seen if that was a look.
func (h *host) hear(sight *hostapi.Sight) {
	h.mu.Lock()
	h.heard = time.Now()
	news := sight != nil && (!maps.Equal(sight.Ended, h.sight.Ended) || !slices.Equal(sight.Unknown, h.sight.Unknown))
	if sight != nil {
		h.sight = *sight
	}
	h.mu.Unlock()
	if news {
		h.announce()
	}
}

// disconnected notes that the link has dropped, which is no trouble if it can be made again.
func (h *host) disconnected() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answering = false
}

// report notes the host's trouble, or that it has none, and records what is new in that.
func (h *host) report(row domain.Host, trouble error) {
	h.mu.Lock()
	before := h.contact
	h.answering, h.trouble = trouble == nil, trouble
	if trouble != nil {
		h.judged = h.asked
		h.upset(trouble)
	} else if before.trouble != nil {
		h.troubled, h.upset = context.WithCancelCause(context.Background())
	}
	h.mu.Unlock()

	text, needsLogin := "", domain.KindOf(trouble) == domain.ErrNeedsLogin
	if trouble != nil {
		text = trouble.Error()
	}
	if trouble != nil && row.Stock != nil && domain.KindOf(trouble) == "" {
		text = fmt.Sprintf("no contact since %s UTC: %s", before.heard.UTC().Format(time.DateTime), text)
	}
	if turned := (before.trouble == nil) != (trouble == nil); turned || text != row.Trouble || needsLogin != row.NeedsLogin {
		if err := h.Store.SetTrouble(h.life, row, text, needsLogin); err != nil && h.life.Err() == nil {
			h.Log.Warn("cannot record the state of a host", zap.String("pool", h.pool), zap.String("host", h.name), zap.Error(err))
		}
	}
	if before.answering != (trouble == nil) || before.connecting() {
		h.announce()
	}
}
