package auth

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// PassKind is a kind of pass: a random code that stands for a credential, on every replica,
// until either ends. So the credential itself never reaches a URL or a browser.
type PassKind string

// The kinds of pass.
const (
	SignInLink     PassKind = "link"    // it works once
	BrowserSession PassKind = "session" // for Temporal's UI
	// DashboardSession has a code of twice the length, so that either half is a secret.
	DashboardSession PassKind = "dashboard"
)

// ErrNoPass refuses a code that is unknown, used or too old, or whose credential has ended.
var ErrNoPass = errors.New("no such pass")

// storedCredential is a [Credential] as a pass holds it.
type storedCredential struct {
	User   domain.User  `json:"user"`
	Method Method       `json:"method"`
	Token  domain.Token `json:"token"`
	Proof  *string      `json:"proof"`
}

// stored is what the store knows a code by, so that one kind is of no use as another.
func (k PassKind) stored(code string) string { return string(k) + ":" + code }

// IssuePass returns the code of a new pass.
func (a *Authenticator) IssuePass(ctx context.Context, kind PassKind, c Credential, life time.Duration) (string, error) {
	text, err := json.Marshal(storedCredential{c.User, c.Method, c.Token, c.proof})
	if err != nil {
		return "", err
	}
	code := rand.Text()
	if kind == DashboardSession {
		code += rand.Text()
	}
	return code, a.Store.AddPass(ctx, kind.stored(code), text, time.Now().Add(life))
}

// RedeemPass returns the credential that a code stands for, or [ErrNoPass].
func (a *Authenticator) RedeemPass(ctx context.Context, kind PassKind, code string) (Credential, error) {
	text, err := a.Store.Pass(ctx, kind.stored(code)) // a read, so that a wrong code costs no write
	if err != nil {
		return Credential{}, err
	} else if text == nil {
		return Credential{}, ErrNoPass
	}
	var stored storedCredential
	if err := json.Unmarshal(text, &stored); err != nil {
		return Credential{}, err
	}
	c := Credential{User: stored.User, Method: stored.Method, Token: stored.Token, proof: stored.Proof}
	err = a.Recheck(ctx, c)
	_, ended := errors.AsType[*Refusal](err)
	if err != nil && !ended {
		return Credential{}, err
	}
	if ended || kind == SignInLink {
		if first, err := a.Store.SpendPass(ctx, kind.stored(code)); err != nil {
			return Credential{}, err
		} else if ended || !first {
			return Credential{}, ErrNoPass
		}
	}
	return c, nil
}

// EndPass makes a code useless, if it was of any use.
func (a *Authenticator) EndPass(ctx context.Context, kind PassKind, code string) error {
	text, err := a.Store.Pass(ctx, kind.stored(code))
	if err == nil && text != nil {
		_, err = a.Store.SpendPass(ctx, kind.stored(code))
	}
	return err
}
