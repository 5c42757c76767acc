package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// maxTokens is how many tokens one person may have, with those of their service accounts.
const maxTokens = 200

// HashSecret returns what the store keeps of a token's secret or a pass's code.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func tokens(q querier, f *filter, order string) ([]domain.Token, error) {
	return all(q, func(k *domain.Token) []any {
		return slices.Concat(userColumns(&k.Owner), userColumns(&k.Creator),
			[]any{&k.ID, &k.Name, &k.Kind, &k.ReadOnly, micros{&k.CreatedAt}, micros{&k.ExpiresAt}, micros{&k.UsedAt}})
	}, `SELECT u.id, u.name, u.role, c.id, c.name, c.role, k.id, k.name, k.kind, k.read_only, k.created_at, k.expires_at, k.used_at
		FROM tokens k JOIN users u ON u.id = k.owner JOIN users c ON c.id = coalesce(nullif(u.creator, ''), u.id)`+f.String()+order, f.args...)
}

// madeBy selects a person's own tokens and those of their service accounts.
func madeBy(person string) *filter {
	return where("k.kind <> 'local' AND k.owner IN (SELECT id FROM users WHERE id = ? OR creator = ?)", person, person)
}

func noSuchToken(id string) error {
	return domain.Errorf(domain.ErrNotFound, "there is no token %.40q; `aloft tokens list` shows yours", id)
}

func token(q querier, id string) (domain.Token, error) {
	found, err := tokens(q, where("k.id = ? AND k.kind <> 'local'", id), "")
	return first(found, err, noSuchToken(id))
}

// SetLocalToken makes secret the local admin's token, in place of the one before.
// The admin is created with the given name on first use, and stays the same person after.
func (s *Store) SetLocalToken(ctx context.Context, name, secret string) (admin domain.User, err error) {
	err = s.write(ctx, func(t *tx) error {
		known, err := tokens(t, where("k.kind = 'local'"), "")
		if err != nil {
			return err
		} else if len(known) > 0 {
			admin = known[0].Owner
			t.exec(`UPDATE tokens SET hash = $1 WHERE kind = 'local' AND hash <> $1`, HashSecret(secret))
			return nil
		}
		admin, err = t.addAccount(domain.Account{User: domain.User{Name: name, Role: domain.RoleAdmin}})
		t.addToken(domain.Token{ID: randomHex(8), Name: "local", Kind: domain.TokenLocal, Owner: admin}, secret)
		return err
	})
	return admin, err
}

// LocalAdmin returns the holder of the server's token file.
func (s *Store) LocalAdmin(ctx context.Context) (domain.User, error) {
	found, err := tokens(s.read(ctx), where("k.kind = 'local'"), "")
	token, err := first(found, err, domain.Errorf(domain.ErrNotFound, "the database has no admin yet; run `aloftd setup`"))
	return token.Owner, err
}

func (t *tx) addToken(k domain.Token, secret string) {
	t.exec(`INSERT INTO tokens (hash, id, name, kind, owner, read_only, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		HashSecret(secret), k.ID, k.Name, k.Kind, k.Owner.ID, k.ReadOnly, at(t.now), at(k.ExpiresAt))
}

// TokenByHash returns the token, expired or not, that has a secret's [HashSecret], or an error of kind ErrNotFound.
func (s *Store) TokenByHash(ctx context.Context, hash string) (domain.Token, error) {
	found, err := tokens(s.read(ctx), where("k.hash = ?", hash), "")
	return first(found, err, domain.Errorf(domain.ErrNotFound, "unknown token"))
}

// Token returns any token but the local one, or an error of kind ErrNotFound.
func (s *Store) Token(ctx context.Context, id string) (domain.Token, error) {
	return token(s.read(ctx), id)
}

// Tokens lists those that a person manages, or everyone's if creator is empty, the oldest first. The local one is not among them.
func (s *Store) Tokens(ctx context.Context, creator string) ([]domain.Token, error) {
	f := where("k.kind <> 'local'")
	if creator != "" {
		f = madeBy(creator)
	}
	return tokens(s.read(ctx), f, ` ORDER BY k.created_at, k.id`)
}

// NewToken is a token to be made.
type NewToken struct {
	Name, Secret string
	Kind         domain.TokenKind
	Creator      string // a person's id
	// Role is that of the service account that comes with a token of that kind. ReadOnly is for the other kinds.
	Role      domain.Role
	ReadOnly  bool
	ExpiresAt time.Time
	// FreeName adds a suffix to a personal token's name if that is in use.
	FreeName bool
}

// AddToken makes a token, and drops its creator's personal ones that have expired.
func (s *Store) AddToken(ctx context.Context, n NewToken) (made domain.Token, err error) {
	err = s.write(ctx, func(t *tx) error {
		k := domain.Token{ID: randomHex(8), Name: n.Name, Kind: n.Kind, ReadOnly: n.ReadOnly, ExpiresAt: n.ExpiresAt}
		if k.Owner, err = t.creatorOf(n.Creator, n.Role); err != nil {
			return err
		}
		t.exec(`DELETE FROM tokens WHERE owner = $1 AND expires_at BETWEEN 1 AND $2`, n.Creator, at(t.now))
		held, err := tokens(t, madeBy(n.Creator), "")
		taken := slices.ContainsFunc(held, func(old domain.Token) bool { return old.Name == n.Name })
		switch {
		case err != nil:
			return err
		case len(held) >= maxTokens:
			return domain.Errorf(domain.ErrInvalid, "%s has %d tokens, which is the most; revoke some of those that `aloft tokens list` shows", k.Owner.Name, len(held))
		case taken && n.FreeName:
			k.Name += "-" + k.ID[:6]
		case taken:
			return domain.Errorf(domain.ErrInvalid, "you already have a token named %q; rotate it, or choose another name", n.Name)
		}
		if n.Kind == domain.TokenService {
			service := domain.Account{User: domain.User{ID: "sa-" + randomHex(8), Name: n.Name, Role: n.Role}, Creator: n.Creator}
			if k.Owner, err = t.addAccount(service); err != nil {
				return err
			}
		}
		t.addToken(k, n.Secret)
		made, err = token(t, k.ID)
		return err
	})
	return made, err
}

// RotateToken gives a token a new secret and expiry. The old secret stops working.
func (s *Store) RotateToken(ctx context.Context, id, secret string, expires time.Time) error {
	return s.write(ctx, func(t *tx) error {
		t.touch(CredentialsTopic)
		if !t.exec(`UPDATE tokens SET hash = $1, expires_at = $2 WHERE id = $3 AND kind <> 'local'`, HashSecret(secret), at(expires), id) {
			return noSuchToken(id)
		}
		return nil
	})
}

// RevokeToken deletes a token, and the service account if it has one. A leaked token must
// not wait for that account's clusters and jobs to end, so they go on, and left names them.
func (s *Store) RevokeToken(ctx context.Context, id string) (left string, err error) {
	err = s.write(ctx, func(t *tx) error {
		k, err := token(t, id)
		if err != nil {
			return err
		}
		t.exec(`DELETE FROM tokens WHERE id = $1`, id)
		t.touch(CredentialsTopic)
		if k.Kind == domain.TokenService {
			t.retire(k.Owner.ID)
			left, err = liveWork(t, k.Owner.ID)
		}
		return err
	})
	return left, err
}

// NoteTokenUse records when tokens, given by id, were last used.
func (s *Store) NoteTokenUse(ctx context.Context, used map[string]time.Time) error {
	return s.write(ctx, func(t *tx) error {
		for id, when := range used {
			t.exec(`UPDATE tokens SET used_at = $1 WHERE id = $2 AND used_at < $1`, at(when), id)
		}
		return nil
	})
}
