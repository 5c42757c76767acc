package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
)

// PostedPool is a definition that came through the API. It holds passwords, so it is stored encrypted.
type PostedPool struct {
	Pool poolfile.Pool `json:"pool"`
	// FileDigest stands for the pool's entry in the server's own file when this one came; "" for none.
	FileDigest string `json:"file_digest,omitempty"`
}

func poolLabel(name string) string { return "node_pools/" + name }
func keyLabel(name string) string  { return "ssh_keys/" + name }

// PostedPools lists the posted definitions, in order of name.
func (s *Store) PostedPools(ctx context.Context) ([]PostedPool, error) {
	type row struct {
		name   string
		sealed []byte
	}
	rows, err := all(s.read(ctx), func(r *row) []any { return []any{&r.name, &r.sealed} }, `SELECT name, sealed FROM node_pools ORDER BY name`)
	pools := make([]PostedPool, len(rows))
	for i, r := range rows {
		plain, err := s.key.Open(poolLabel(r.name), r.sealed)
		if err == nil {
			err = json.Unmarshal(plain, &pools[i])
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the definition of pool %s: %w", r.name, err)
		}
		pools[i].Pool.Name = r.name
	}
	return pools, err
}

// PostPools adds or replaces definitions: all of them, or none.
func (s *Store) PostPools(ctx context.Context, owner string, pools []PostedPool) error {
	return s.write(ctx, func(t *tx) error {
		for _, p := range pools {
			plain, err := json.Marshal(p)
			if err != nil {
				return err
			}
			t.putSealed("node_pools", p.Pool.Name, owner, s.key.Seal(poolLabel(p.Pool.Name), plain))
		}
		return nil
	})
}

func (t *tx) putSealed(table, name, owner string, sealed []byte) {
	t.exec(`INSERT INTO `+table+` (name, owner, workspace, sealed, updated_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, sealed = excluded.sealed, updated_at = excluded.updated_at`,
		name, owner, domain.DefaultWorkspace, sealed, at(t.now))
}

// ForgetPostedPool deletes a posted definition, and reports whether there was one.
func (s *Store) ForgetPostedPool(ctx context.Context, name string) (found bool, err error) {
	err = s.write(ctx, func(t *tx) error {
		found = t.exec(`DELETE FROM node_pools WHERE name = $1`, name)
		return nil
	})
	return found, err
}

// SSHKeyNames lists the uploaded keys, in order.
func (s *Store) SSHKeyNames(ctx context.Context) ([]string, error) {
	return all(s.read(ctx), itself[string], `SELECT name FROM ssh_keys ORDER BY name`)
}

// SSHKey returns an uploaded key, or nil if none has the name.
func (s *Store) SSHKey(ctx context.Context, name string) ([]byte, error) {
	found, err := all(s.read(ctx), itself[[]byte], `SELECT sealed FROM ssh_keys WHERE name = $1`, name)
	if len(found) == 0 {
		return nil, err
	}
	return s.key.Open(keyLabel(name), found[0])
}

// PutSSHKey adds or replaces an uploaded key.
func (s *Store) PutSSHKey(ctx context.Context, owner, name string, key []byte) error {
	return s.write(ctx, func(t *tx) error {
		t.putSealed("ssh_keys", name, owner, s.key.Seal(keyLabel(name), key))
		return nil
	})
}

// DeleteSSHKey deletes an uploaded key, and reports whether there was one.
func (s *Store) DeleteSSHKey(ctx context.Context, name string) (found bool, err error) {
	err = s.write(ctx, func(t *tx) error {
		found = t.exec(`DELETE FROM ssh_keys WHERE name = $1`, name)
		return nil
	})
	return found, err
}
