package auth

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/waits"
)

// saveUsesEvery is how much of the tokens' times of use a crash can lose.
const saveUsesEvery = time.Minute

// NewSecret makes a token of 130 random bits. SkyPilot's client insists on the prefix.
func NewSecret() string { return "sky_" + rand.Text() }

// uses is when tokens were last used. They are saved in batches, so that no call waits for the disk.
type uses struct {
	mu   sync.Mutex
	last map[string]time.Time // by id
}

func (u *uses) note(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.last == nil {
		u.last = map[string]time.Time{}
	}
	u.last[id] = time.Now()
}

// SaveUses brings the tokens' times of use in the store up to date. If that fails, each token's next use mends it.
func (a *Authenticator) SaveUses(ctx context.Context) {
	a.uses.mu.Lock()
	last := a.uses.last
	a.uses.last = nil
	a.uses.mu.Unlock()
	if len(last) > 0 {
		_ = a.Store.NoteTokenUse(context.WithoutCancel(ctx), last)
	}
}

// Run saves the times of use now and then, and once more when the context ends.
func (a *Authenticator) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		waits.Sleep(ctx, saveUsesEvery)
		a.SaveUses(ctx)
	}
	return nil
}
