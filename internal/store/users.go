package store

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"

	"github.com/aloft-run/aloft/internal/domain"
)

// localToken is the name of the token in the home's token file.
const localToken = "local"

func userColumns(u *domain.User) []any { return []any{&u.ID, &u.Name, &u.Role} }

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// SetLocalToken makes token the local admin's, in place of the one before.
// The admin is created with the given name on first use, and stays the same person after.
func (s *Store) SetLocalToken(ctx context.Context, name, token string) (admin domain.User, err error) {
	sum := md5.Sum([]byte(name)) // SkyPilot's rule for ids; it guards nothing
	admin = domain.User{ID: hex.EncodeToString(sum[:4]), Name: name, Role: domain.RoleAdmin}
	err = s.write(ctx, func(t *tx) error {
		known, err := all(t, userColumns, `SELECT u.id, u.name, u.role FROM tokens k JOIN users u ON u.id = k.owner WHERE k.name = $1`, localToken)
		if len(known) > 0 {
			admin = known[0]
			t.exec(`UPDATE tokens SET hash = $1 WHERE name = $2 AND hash <> $1`, hashToken(token), localToken)
			return nil
		}
		t.exec(`INSERT INTO users (id, name, role, created_at) VALUES ($1, $2, $3, $4)`, admin.ID, admin.Name, admin.Role, at(t.now))
		t.exec(`INSERT INTO tokens (hash, owner, name, created_at) VALUES ($1, $2, $3, $4)`, hashToken(token), admin.ID, localToken, at(t.now))
		return err
	})
	return admin, err
}

// UserByToken returns the owner of a bearer token, or an error of kind ErrNotFound.
func (s *Store) UserByToken(ctx context.Context, token string) (domain.User, error) {
	found, err := all(s.read(ctx), userColumns,
		`SELECT u.id, u.name, u.role FROM tokens k JOIN users u ON u.id = k.owner WHERE k.hash = $1`, hashToken(token))
	return first(found, err, domain.Errorf(domain.ErrNotFound, "unknown token"))
}
