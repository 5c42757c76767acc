package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

// AdminCanSignIn reports whether an admin has a way in other than the server's token file: a password, a token or a proxy's word.
func (a *Authenticator) AdminCanSignIn(ctx context.Context) (bool, error) {
	people, err := a.Store.People(ctx)
	if err != nil {
		return false, err
	}
	tokens, err := a.Store.Tokens(ctx, "")
	return slices.ContainsFunc(people, func(p domain.Account) bool {
		return p.Role == domain.RoleAdmin && (p.PasswordHash != "" && a.Settings.TakesPasswords() || !p.Local && len(a.proxies) > 0)
	}) || slices.ContainsFunc(tokens, func(k domain.Token) bool {
		return k.Role() == domain.RoleAdmin && !k.Expired(time.Now()) && (k.Kind != domain.TokenService || a.Settings.TakesServiceAccounts())
	}), err
}

// SeedAdmin makes the first admin from NAME:PASSWORD, NAME:HASH or, behind a proxy, NAME. Once an admin has
// a password or a proxy's word it does nothing, so that a setting left in place undoes no later change.
func (a *Authenticator) SeedAdmin(ctx context.Context, given string) error {
	name, password, _ := strings.Cut(given, ":")
	// No error quotes what was given: with its colon missing, all of it may be the password.
	if domain.CheckUserName(name) != nil || password == "" && len(a.proxies) == 0 {
		return errors.New("write NAME:PASSWORD or NAME:HASH; a name alone is for a server with auth.proxy.trusted_addresses")
	}
	people, err := a.Store.People(ctx)
	if err != nil || slices.ContainsFunc(people, func(p domain.Account) bool {
		return p.Role == domain.RoleAdmin && (p.PasswordHash != "" || password == "" && !p.Local)
	}) {
		return err
	}
	admin := domain.Account{User: domain.User{Name: name, Role: domain.RoleAdmin}}
	if password != "" {
		if admin.PasswordHash, err = a.HashUnlessHashed(ctx, password); err != nil {
			return err
		}
	}
	const credential = "initial admin"
	known, err := a.Store.AccountNamed(ctx, name)
	switch {
	case domain.KindOf(err) == domain.ErrNotFound:
		_, err = a.welcome(ctx, credential, admin)
		return err
	case err != nil:
		return err
	case known.Role != domain.RoleAdmin || known.Creator != "" || password == "":
		return fmt.Errorf("the name %s is taken; choose another, or remove the setting and use `aloft users update`", known.Name)
	}
	if err := a.Store.UpdateUser(ctx, known.ID, store.UserChange{PasswordHash: admin.PasswordHash}); err != nil {
		return err
	}
	return a.Store.Audit(ctx, domain.AuditEntry{
		User: known.User, Credential: credential, Action: "user.update", Outcome: domain.AuditAccepted, Object: "user " + known.Name, Detail: "new password",
	})
}
