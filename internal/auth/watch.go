package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

// recheckWait is how soon a credential is looked at again if the store failed.
const recheckWait = time.Second

// Recheck returns a [*Refusal] if a credential has ended, or has lost some of its role.
func (a *Authenticator) Recheck(ctx context.Context, c Credential) error {
	var role domain.Role
	if c.Method == ByToken {
		now, err := a.byToken(ctx, *c.proof)
		if err != nil {
			return err
		}
		role = now.User.Role
	} else {
		account, err := a.Store.Account(ctx, c.User.ID)
		switch {
		case domain.KindOf(err) == domain.ErrNotFound:
			return &Refusal{Reason: "your account was deleted; ask an admin"}
		case err != nil:
			return err
		case c.Method == ByPassword && account.PasswordHash != *c.proof:
			return &Refusal{Reason: "your password was changed; sign in with the new one"}
		}
		role = account.Role
	}
	if !role.Covers(c.User.Role) {
		return &Refusal{Reason: fmt.Sprintf("your role was lowered from %s to %s, which ends what you had open; ask an admin", c.User.Role, role)}
	}
	return nil
}

// Hold calls identify, and returns a context that ends when the credential does, with
// a [*Refusal] as its cause. Unless it fails, release must be called when the call is over.
func (a *Authenticator) Hold(ctx context.Context, identify func() (Credential, error)) (c Credential, held context.Context, release func(), err error) {
	changed, stop := a.Store.Watch(store.CredentialsTopic) // first, so that no change is missed
	if c, err = identify(); err != nil {
		stop()
		return c, nil, nil, err
	}
	held, end := context.WithCancelCause(ctx)
	go func() {
		defer stop()
		end(a.awaitEnd(held, c, changed))
	}()
	return c, held, func() { end(nil) }, nil
}

func (a *Authenticator) awaitEnd(ctx context.Context, c Credential, changed <-chan struct{}) error {
	for failed := false; ; {
		var due <-chan time.Time
		if failed {
			due = time.After(recheckWait)
		} else if !c.Token.ExpiresAt.IsZero() {
			due = time.After(time.Until(c.Token.ExpiresAt))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-due:
		}
		err := a.Recheck(ctx, c)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			return refusal
		}
		failed = err != nil
	}
}

// Ended returns why a context from [Authenticator.Hold] has ended, if that is because its credential has.
func Ended(ctx context.Context) (*Refusal, bool) { return errors.AsType[*Refusal](context.Cause(ctx)) }
