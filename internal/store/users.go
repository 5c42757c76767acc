package store

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// CredentialsTopic changes when a credential may have ended or lost some of its rights.
const CredentialsTopic Topic = "credentials"

// maxNamed is how many of a user's clusters and jobs a message names.
const maxNamed = 20

func userColumns(u *domain.User) []any { return []any{&u.ID, &u.Name, &u.Role} }

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	_, _ = rand.Read(b) // it never fails
	return hex.EncodeToString(b)
}

// accounts reads the accounts that f selects, other than deleted ones.
func accounts(q querier, f *filter) ([]domain.Account, error) {
	return all(q, func(a *domain.Account) []any {
		return append(userColumns(&a.User), &a.PasswordHash, &a.Creator, &a.Local, micros{&a.CreatedAt})
	}, `SELECT u.id, u.name, u.role, u.password_hash, u.creator, EXISTS (SELECT 1 FROM tokens k WHERE k.owner = u.id AND k.kind = 'local'), u.created_at
		FROM users u`+f.and("u.deleted_at = 0").String()+` ORDER BY lower(u.name)`, f.args...)
}

// named folds only A to Z, as lower does with a column. With a parameter, PostgreSQL's would follow the locale.
func named(name string) *filter {
	return where("lower(u.name) = ?", strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name))
}

func account(q querier, id string) (domain.Account, error) {
	found, err := accounts(q, where("u.id = ?", id))
	return first(found, err, domain.Errorf(domain.ErrNotFound, "no user has the id %.40q; `aloft users list` shows them", id))
}

// Account returns a person or a service account, or an error of kind ErrNotFound.
func (s *Store) Account(ctx context.Context, id string) (domain.Account, error) {
	return account(s.read(ctx), id)
}

// AccountNamed is [Store.Account] by name, in either case.
func (s *Store) AccountNamed(ctx context.Context, name string) (domain.Account, error) {
	found, err := accounts(s.read(ctx), named(name))
	return first(found, err, domain.Errorf(domain.ErrNotFound, "no user is named %.80q; `aloft users list` shows them", name))
}

// People lists the accounts that are not service accounts, in order of name.
func (s *Store) People(ctx context.Context) ([]domain.Account, error) {
	return accounts(s.read(ctx), where("u.creator = ''"))
}

// AnyPassword reports whether anyone has a password.
func (s *Store) AnyPassword(ctx context.Context) (bool, error) {
	found, err := all(s.read(ctx), itself[string], `SELECT id FROM users WHERE password_hash <> '' LIMIT 1`)
	return len(found) > 0, err
}

// AddPeople adds all of them or none. It gives an id to each that has none.
func (s *Store) AddPeople(ctx context.Context, people ...domain.Account) (added []domain.User, err error) {
	err = s.write(ctx, func(t *tx) error {
		for _, person := range people {
			user, err := t.addAccount(person)
			if err != nil {
				return err
			}
			added = append(added, user)
		}
		return nil
	})
	return added, err
}

func (t *tx) addAccount(a domain.Account) (domain.User, error) {
	if same, err := accounts(t, named(a.Name)); err != nil {
		return a.User, err
	} else if len(same) > 0 {
		return a.User, domain.Errorf(domain.ErrInvalid, "a user or service account named %q already exists; choose another name", same[0].Name)
	}
	sum := md5.Sum([]byte(a.Name)) // SkyPilot's rule for ids; it guards nothing
	// A deleted namesake keeps their id, and with it all that was theirs.
	for a.ID = cmp.Or(a.ID, hex.EncodeToString(sum[:4])); t.err == nil; a.ID = randomHex(4) {
		if t.exec(`INSERT INTO users (id, name, role, password_hash, creator, created_at) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO NOTHING`,
			a.ID, a.Name, a.Role, a.PasswordHash, a.Creator, at(t.now)) {
			break
		}
	}
	return a.User, t.err
}

// UserChange is a change to an account. What is empty stays as it is.
type UserChange struct {
	Role domain.Role
	// PasswordHash revokes the tokens that were traded for the old password, but for the one whose id is KeepToken.
	PasswordHash, KeepToken string
}

// UpdateUser changes an account. No service account is left with a role above its creator's.
func (s *Store) UpdateUser(ctx context.Context, id string, change UserChange) error {
	return s.write(ctx, func(t *tx) error {
		a, err := account(t, id)
		if err != nil {
			return err
		}
		t.touch(CredentialsTopic)
		if change.PasswordHash != "" {
			if a.Creator != "" {
				return domain.Errorf(domain.ErrInvalid, "%s is a service account, which has no password; rotate its token", a.Name)
			}
			t.exec(`UPDATE users SET password_hash = $1 WHERE id = $2`, change.PasswordHash, id)
			t.exec(`DELETE FROM tokens WHERE owner = $1 AND kind = $2 AND id <> $3`, id, domain.TokenLogin, change.KeepToken)
		}
		if change.Role == "" || change.Role == a.Role {
			return nil
		}
		return t.setRole(a, change.Role)
	})
}

func (t *tx) setRole(a domain.Account, role domain.Role) error {
	if a.Local {
		return domain.Errorf(domain.ErrInvalid, "%s holds the server's token file and stays an admin, so that there is always one", a.Name)
	}
	if a.Creator != "" {
		if _, err := t.creatorOf(a.Creator, role); err != nil {
			return err
		}
	}
	t.exec(`UPDATE users SET role = $1 WHERE id = $2`, role, a.ID)
	for _, other := range domain.Roles {
		if !role.Covers(other) {
			t.exec(`UPDATE users SET role = $1 WHERE creator = $2 AND role = $3`, role, a.ID, other)
		}
	}
	return nil
}

// creatorOf returns the person with the id, if they may stand behind a service account of the role.
func (t *tx) creatorOf(id string, role domain.Role) (domain.User, error) {
	creator, err := account(t, id)
	if err == nil && !creator.Role.Covers(role) {
		err = domain.Errorf(domain.ErrForbidden, "a service account cannot have the role %s, since its creator %s is a %s", role, creator.Name, creator.Role)
	}
	return creator.User, err
}

// DeleteUser deletes a person with their tokens and service accounts, unless any of them has a cluster or an unfinished job.
func (s *Store) DeleteUser(ctx context.Context, id string) error {
	return s.write(ctx, func(t *tx) error {
		a, err := account(t, id)
		switch {
		case err != nil:
			return err
		case a.Local:
			return domain.Errorf(domain.ErrInvalid, "%s holds the server's token file and cannot be deleted, so that there is always an admin", a.Name)
		case a.Creator != "":
			return domain.Errorf(domain.ErrInvalid, "%s is a service account; revoke its token", a.Name)
		}
		if work, err := liveWork(t, id); err != nil {
			return err
		} else if work != "" {
			return domain.Errorf(domain.ErrInvalid, "%s or their service accounts still have %s; end those first with `aloft down` and `aloft jobs cancel` (with --purge if their login has lapsed), "+
				"and meanwhile give them the role viewer", a.Name, work)
		}
		t.retire(id)
		return nil
	})
}

// retire ends an account and those that it created. The rows stay, since others refer to them;
// the colon keeps their new names apart from any that can be given.
func (t *tx) retire(id string) {
	t.exec(`DELETE FROM tokens WHERE owner IN (SELECT id FROM users WHERE id = $1 OR creator = $1)`, id)
	t.exec(`UPDATE users SET deleted_at = $2, password_hash = '', name = name || ' (deleted: ' || id || ')'
		WHERE (id = $1 OR creator = $1) AND deleted_at = 0`, id, at(t.now))
	t.exec(`DELETE FROM stores WHERE owner IN (SELECT id FROM users WHERE id = $1 OR creator = $1)`, id) // they hold keys; their buckets stay
	t.touch(CredentialsTopic)
	t.forgetRetiredKeys()
}

// liveWork names the clusters and unfinished jobs of an account and of those that it created.
func liveWork(q querier, id string) (string, error) {
	const theirs = `owner IN (SELECT id FROM users WHERE id = $1 OR creator = $1)`
	work, err := all(q, itself[string], `SELECT 'cluster ' || name FROM clusters WHERE status <> 'TERMINATED' AND job_id = 0 AND `+theirs+`
		UNION ALL SELECT 'worker pool ' || name FROM worker_pools WHERE ended_at = 0 AND `+theirs+`
		UNION ALL SELECT 'managed job ' || id FROM managed_jobs WHERE state <> 'DONE' AND `+theirs+` ORDER BY 1`, id)
	if len(work) > maxNamed {
		work = append(work[:maxNamed], fmt.Sprintf("and %d more", len(work)-maxNamed))
	}
	return strings.Join(work, ", "), err
}
