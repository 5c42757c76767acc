package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/seal"
	"github.com/aloft-run/aloft/internal/store"
)

// No test here opens a socket: these addresses are only text in a request.
const (
	proxyAt, homeAt, awayAt = "192.0.2.1", "192.0.2.2", "192.0.2.3"
	password                = "correct horse"
	header                  = "X-Auth-Request-Email"
)

var proxied = config.Auth{Proxy: config.AuthProxy{TrustedAddresses: []string{proxyAt}}}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type fixture struct {
	*Authenticator
	dir string
	bob domain.User
}

// newFixture has the local admin root, whose token is "local", and the user bob with a password.
func newFixture(t *testing.T, settings config.Auth) fixture {
	ctx, dir := t.Context(), t.TempDir()
	db := must(store.Open(ctx, filepath.Join(dir, "db"), must(seal.LoadKey(filepath.Join(dir, "key")))))
	t.Cleanup(func() { db.Close() })
	must(db.SetLocalToken(ctx, "root", "local"))
	a := New(Options{Store: db, Settings: settings, Quick: true})
	bob := domain.Account{User: domain.User{Name: "bob", Role: domain.RoleUser}, PasswordHash: must(a.Hash(ctx, password))}
	return fixture{a, dir, must(db.AddPeople(ctx, bob))[0]}
}

func call(from string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = from + ":1234"
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func withPassword(r *http.Request, name, password string) *http.Request {
	r.SetBasicAuth(name, password)
	return r
}

// who returns the caller's name, or "refused", or "throttled".
func (f fixture) who(r *http.Request) string {
	c, err := f.Identify(r)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.RetryAfter > 0 {
		return "throttled"
	} else if ok {
		return "refused"
	}
	return must(c, err).User.Name
}

func TestTheFirstMethodDecides(t *testing.T) {
	f := newFixture(t, proxied)
	for i, c := range []struct {
		want string
		call *http.Request
	}{
		{"root", call(proxyAt, "Authorization", "bearer local", header, "cy")},
		{"refused", call(proxyAt, "Authorization", "Bearer wrong", header, "cy")},
		{"refused", call(proxyAt, headerMode, "token", header, "cy")},
		{"bob", withPassword(call(proxyAt, header, "cy"), "BOB", password)},
		{"refused", withPassword(call(proxyAt, header, "cy"), "bob", "wrong")},
		{"refused", withPassword(call(homeAt), "root", "")},
		{"cy", call(proxyAt, header, "cy")},
		{"cy", call("[::ffff:"+proxyAt+"]", header, "cy")},
		{"refused", call(awayAt, header, "cy", "X-Forwarded-For", proxyAt)},
		{"refused", call("127.0.0.1", header, "cy")},
		{"refused", call("127.0.0.1")},
		{"refused", call(proxyAt, header, "root")},
		{"refused", call(proxyAt, header, "bob", header, "cy")},
		{"refused", call(proxyAt, header, "bob, cy")},
	} {
		require.Equal(t, c.want, f.who(c.call), "case %d", i)
	}
	require.Equal(t, domain.RoleUser, must(f.Store.AccountNamed(t.Context(), "cy")).Role)
	f.Settings.Basic = new(false)
	require.Equal(t, "refused", f.who(withPassword(call(homeAt), "bob", password)))
}

func TestFailuresAreThrottledWithoutLockingTheOwnerOut(t *testing.T) {
	f := newFixture(t, proxied)
	via := func(from string) *http.Request { return call(proxyAt, "X-Forwarded-For", "made up, "+from) }
	require.Equal(t, "bob", f.who(withPassword(via(homeAt), "bob", password)))
	for _, name := range []string{"bob", "nobody"} {
		for i := range 5 {
			require.Equal(t, "refused", f.who(withPassword(via(awayAt), name, fmt.Sprint("wrong", i))))
		}
		require.Equal(t, "throttled", f.who(withPassword(via(awayAt), name, password)))
	}
	for i := range 30 {
		f.who(withPassword(call(fmt.Sprint("198.51.100.", i)), "bob", "wrong"))
	}
	require.Equal(t, "throttled", f.who(withPassword(call("198.51.100.200"), "bob", password)))
	require.Equal(t, "bob", f.who(withPassword(via(homeAt), "bob", password)))
}

func TestTheThrottleForgives(t *testing.T) {
	var counts throttle
	budgets, now := source{digest{1}, netip.MustParseAddr(awayAt)}.budgets(false), time.Now()
	for range 5 {
		require.Zero(t, counts.wait(budgets, now))
		counts.spend(budgets, now)
	}
	require.Equal(t, 30*time.Second, counts.wait(budgets, now))
	require.Zero(t, counts.wait(budgets, now.Add(30*time.Second)))
	require.Zero(t, counts.wait(budgets, now.Add(time.Hour)))
	require.Empty(t, counts.debts)
}

func TestAChangedPasswordIsNotServedFromTheCache(t *testing.T) {
	f := newFixture(t, config.Auth{})
	c := must(f.Identify(withPassword(call(homeAt), "bob", password)))
	require.NoError(t, f.Store.UpdateUser(t.Context(), f.bob.ID, store.UserChange{PasswordHash: must(f.Hash(t.Context(), "another one"))}))
	require.Equal(t, "refused", f.who(withPassword(call(homeAt), "bob", password)))
	require.ErrorContains(t, f.Recheck(t.Context(), c), "password was changed")
}

func TestHashes(t *testing.T) {
	const fromOpenSSL = "$apr1$r31AbCde$fminiHX3BUCAclaayqZSz/"
	require.NoError(t, CheckPasswordOrHash(fromOpenSSL))
	require.True(t, matches(fromOpenSSL, "a password of over sixteen bytes"))
	require.False(t, matches(fromOpenSSL, ""))
	for _, text := range []string{"short", strings.Repeat("x", 73), "{SHA}abcdefgh", "$2y$31$" + strings.Repeat("a", 53)} {
		require.Error(t, CheckPasswordOrHash(text), text)
	}
}

func TestATokenIsStoredHashedAndItsExpiryEndsACall(t *testing.T) {
	f, secret := newFixture(t, config.Auth{}), NewSecret()
	k := must(f.Store.AddToken(t.Context(), store.NewToken{Name: "ci", Secret: secret, Kind: domain.TokenPersonal, Creator: f.bob.ID}))
	c := must(f.Identify(call(homeAt, "Authorization", "Bearer "+secret)))
	kept := fmt.Sprintf("%v %#v", c, c)
	for _, path := range must(filepath.Glob(filepath.Join(f.dir, "db*"))) {
		kept += string(must(os.ReadFile(path)))
	}
	require.True(t, strings.Contains(kept, k.ID) && !strings.Contains(kept, secret) && !strings.Contains(kept, password))

	// The change comes before the hold, so only the clock can end it.
	c.Token.ExpiresAt = time.Now().Add(50 * time.Millisecond)
	require.NoError(t, f.Store.RotateToken(t.Context(), k.ID, secret, c.Token.ExpiresAt))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, held, release, err := f.Hold(ctx, func() (Credential, error) { return c, nil })
	require.NoError(t, err)
	defer release()
	<-held.Done()
	require.ErrorContains(t, context.Cause(held), "expired")
}

func TestTheFirstAdmin(t *testing.T) {
	ctx := t.Context()
	for _, name := range []string{"ada", "root"} {
		f := newFixture(t, config.Auth{})
		for _, bad := range []string{"sesame", ":sesame-sesame", "ada:sesame", "bob:sesame-sesame"} {
			err := f.SeedAdmin(ctx, bad)
			require.Error(t, err, bad)
			require.NotContains(t, err.Error(), "sesame")
		}
		require.False(t, must(f.AdminCanSignIn(ctx)))
		require.NoError(t, f.SeedAdmin(ctx, name+":open:sesame"))
		require.NoError(t, f.SeedAdmin(ctx, name+":a later value"))
		require.True(t, must(f.AdminCanSignIn(ctx)))
		require.Equal(t, domain.RoleAdmin, must(f.Identify(withPassword(call(homeAt), name, "open:sesame"))).User.Role)
		f.Settings.Basic = new(false)
		require.False(t, must(f.AdminCanSignIn(ctx)))
	}
	f := newFixture(t, proxied)
	require.False(t, must(f.AdminCanSignIn(ctx)))
	require.NoError(t, f.SeedAdmin(ctx, "ada@example.org"))
	require.NoError(t, f.SeedAdmin(ctx, "ada@example.org"))
	require.True(t, must(f.AdminCanSignIn(ctx)))
}
