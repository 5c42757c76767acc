// Package auth finds out who makes a call, and when their credential ends. It reads the
// store on every call, so that a change takes effect at once; only bcrypt's work is cached.
package auth

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
)

// Method is a way of saying who calls.
type Method string

// The methods, in the order in which they are tried.
const (
	ByToken    Method = "token"
	ByPassword Method = "password"
	ByProxy    Method = "proxy"
)

// headerMode is set to "token" by SkyPilot's client when it has one.
const headerMode = "X-Skypilot-Auth-Mode"

// Credential is who makes a call, and how that is known.
type Credential struct {
	User   domain.User // with the role that this credential has
	Method Method
	Token  domain.Token // zero for the other methods
	// proof is the token's hash, or the one that the password matched. It is behind a pointer so that it is never printed.
	proof *string
}

// String describes the credential without its secret.
func (c Credential) String() string {
	if c.Method != ByToken || c.Token.Kind == domain.TokenLocal {
		return string(c.Method)
	}
	return fmt.Sprintf("token %s (%s)", c.Token.Name, c.Token.ID)
}

// Refusal is why a caller is not let in, or no longer.
type Refusal struct {
	Reason string // for the caller; it fits a WebSocket's close frame
	// Method and User are for the audit log. Method is empty if the call had no credential,
	// and User unless it named someone who exists: any other name may be a mistyped password.
	Method Method
	User   domain.User
	// RetryAfter is set if the credential was not looked at.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return r.Reason }

// ErrAnonymous refuses a call that has no credential.
var ErrAnonymous = &Refusal{Reason: "this call needs a valid token; run `aloft api login`, or send `Authorization: Bearer TOKEN`, " +
	"with the token that `aloft api token` prints on the server's machine"}

// ErrNoPasswords refuses a password on a server that takes none.
var ErrNoPasswords = &Refusal{Reason: "this server takes no passwords (auth.basic is false); use a token", Method: ByPassword}

// Options is what an [Authenticator] works on.
type Options struct {
	Store    *store.Store
	Settings config.Auth // already checked
	// DefaultRole is that of new people. Empty is user.
	DefaultRole domain.Role
	// Quick makes hashes cheap and failures prompt. It is for tests.
	Quick bool
}

// Authenticator identifies callers. It is safe for concurrent use.
type Authenticator struct {
	Options
	proxies   []netip.Prefix
	passwords *verifier
	uses      uses
}

// New returns an Authenticator.
func New(o Options) *Authenticator {
	o.DefaultRole = cmp.Or(o.DefaultRole, domain.RoleUser)
	proxies, _ := o.Settings.Proxy.Networks() // if they are unsound, none is trusted
	return &Authenticator{Options: o, proxies: proxies, passwords: newVerifier(o.Quick)}
}

// Identify returns a call's credential, or a [*Refusal]. The first method that the call uses
// decides. Nothing else says who calls: not the body, not the address.
func (a *Authenticator) Identify(r *http.Request) (Credential, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	names := r.Header.Values(a.Settings.Proxy.UserHeader())
	switch basic := strings.EqualFold(scheme, "Basic"); {
	case strings.EqualFold(scheme, "Bearer"):
		return a.ByToken(r.Context(), secret)
	case r.Header.Get(headerMode) == "token":
		return Credential{}, ErrAnonymous
	case basic && a.Settings.TakesPasswords():
		name, password, _ := r.BasicAuth() // a malformed pair is a wrong one
		return a.ByPassword(r, name, password)
	case len(names) > 0 && a.fromProxy(r):
		return a.byProxy(r.Context(), names)
	case basic:
		return Credential{}, ErrNoPasswords
	case len(names) > 0:
		return Credential{}, &Refusal{Method: ByProxy, Reason: fmt.Sprintf("%s is believed only from auth.proxy.trusted_addresses, which lacks %s; use a token",
			a.Settings.Proxy.UserHeader(), peer(r))}
	}
	return Credential{}, ErrAnonymous
}

// ByToken checks a token that came with a call.
func (a *Authenticator) ByToken(ctx context.Context, secret string) (Credential, error) {
	c, err := a.byToken(ctx, store.HashSecret(strings.TrimSpace(secret)))
	if err == nil && c.Token.Kind != domain.TokenLocal {
		a.uses.note(c.Token.ID)
	}
	return c, err
}

func (a *Authenticator) byToken(ctx context.Context, hash string) (Credential, error) {
	token, err := a.Store.TokenByHash(ctx, hash)
	refusal := &Refusal{Method: ByToken, User: token.Owner}
	switch {
	case domain.KindOf(err) == domain.ErrNotFound:
		refusal.Reason = "this call needs a valid token, and this one was revoked, rotated or never made here; run `aloft api login`"
	case err != nil:
		return Credential{}, err
	case token.Expired(time.Now()):
		refusal.Reason = "the token expired at " + token.ExpiresAt.UTC().Format(time.RFC3339) + "; run `aloft api login`, or have it rotated"
	case token.Kind == domain.TokenService && !a.Settings.TakesServiceAccounts():
		refusal.Reason = "this server takes no service accounts (auth.service_accounts is false); use a personal token"
	default:
		user := token.Owner
		user.Role = token.Role()
		return Credential{User: user, Method: ByToken, Token: token, proof: &hash}, nil
	}
	return Credential{}, refusal
}

// ByPassword checks a name and password that came with a call, and counts a failure against both the name and the call's address.
func (a *Authenticator) ByPassword(r *http.Request, name, password string) (Credential, error) {
	account, err := a.Store.AccountNamed(r.Context(), name)
	if err != nil && domain.KindOf(err) != domain.ErrNotFound {
		return Credential{}, err
	}
	right, wait, err := a.passwords.verify(r.Context(), name, a.origin(r), account.PasswordHash, password)
	refusal := &Refusal{Method: ByPassword, User: account.User, RetryAfter: wait}
	switch {
	case err != nil:
		return Credential{}, err
	case right:
		return Credential{User: account.User, Method: ByPassword, proof: &account.PasswordHash}, nil
	case wait > 0:
		refusal.Reason = fmt.Sprintf("too many failed sign-ins; try again in %v, or use a token", wait)
	default:
		refusal.Reason = "the name or the password is wrong; an admin can set a new one with `aloft users passwd NAME`"
	}
	return Credential{}, refusal
}

func (a *Authenticator) byProxy(ctx context.Context, names []string) (Credential, error) {
	refusal, name := &Refusal{Method: ByProxy}, names[0]
	// A proxy that adds to the client's own header makes a list, in one line or several.
	if len(names) > 1 || strings.Contains(name, ",") || domain.CheckUserName(name) != nil {
		refusal.Reason = "the proxy's " + a.Settings.Proxy.UserHeader() + " is not one valid name; the proxy must set it, not add to it"
		return Credential{}, refusal
	}
	account, err := a.Store.AccountNamed(ctx, name)
	if domain.KindOf(err) == domain.ErrNotFound {
		account, err = a.welcome(ctx, string(ByProxy), domain.Account{User: domain.User{Name: name, Role: a.DefaultRole}})
	}
	if err != nil {
		return Credential{}, err
	} else if account.Local || account.Creator != "" {
		refusal.User, refusal.Reason = account.User, "the proxy names a service account or the server's own admin, which it cannot vouch for; ask an admin"
		return Credential{}, refusal
	}
	return Credential{User: account.User, Method: ByProxy}, nil
}

// welcome adds someone whom no admin has, unless a call at the same moment did.
func (a *Authenticator) welcome(ctx context.Context, credential string, person domain.Account) (domain.Account, error) {
	added, err := a.Store.AddPeople(ctx, person)
	if err == nil {
		err = a.Store.Audit(context.WithoutCancel(ctx), domain.AuditEntry{
			User: added[0], Credential: credential, Action: "user.create", Outcome: domain.AuditAccepted,
			Object: "user " + person.Name, Detail: "role " + string(person.Role),
		})
	}
	if err != nil && domain.KindOf(err) != domain.ErrInvalid {
		return person, err
	}
	return a.Store.AccountNamed(ctx, person.Name)
}

func peer(r *http.Request) netip.Addr {
	address, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero one is in no network
	return address.Addr().Unmap().WithZone("")
}

func (a *Authenticator) fromProxy(r *http.Request) bool {
	return slices.ContainsFunc(a.proxies, func(network netip.Prefix) bool { return network.Contains(peer(r)) })
}

// origin is what a call's failures count against: its address, or behind a trusted proxy the one that
// the proxy saw. One machine commonly has a whole /64 of IPv6.
func (a *Authenticator) origin(r *http.Request) netip.Addr {
	address := peer(r)
	if hops := strings.Join(r.Header.Values("X-Forwarded-For"), ","); hops != "" && a.fromProxy(r) {
		if last, err := netip.ParseAddr(strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])); err == nil {
			address = last.Unmap()
		}
	}
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().Addr()
	}
	return address
}
