package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

// HostKeys returns the keys on record for some SSH hosts, or given none for all, in order of host.
func (s *Store) HostKeys(ctx context.Context, hosts ...string) ([]domain.HostKey, error) {
	var f filter
	andIn(&f, "host", hosts)
	return all(s.read(ctx), func(k *domain.HostKey) []any { return []any{&k.Host, &k.Key, micros{&k.RecordedAt}} },
		`SELECT host, public_key, created_at FROM host_keys`+f.String()+` ORDER BY host`, f.args...)
}

// RecordHostKey records a host's key unless it has one, and returns the one that stands.
func (s *Store) RecordHostKey(ctx context.Context, host, key string) (standing string, err error) {
	err = s.write(ctx, func(t *tx) error {
		t.exec(`INSERT INTO host_keys (host, public_key, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, host, key, at(t.now))
		return t.row(`SELECT public_key FROM host_keys WHERE host = $1`, host).Scan(&standing)
	})
	return standing, err
}

// ForgetHostKey deletes a host's key, so that the next one that it shows is recorded.
func (s *Store) ForgetHostKey(ctx context.Context, host string) error {
	return s.write(ctx, func(t *tx) error {
		if !t.exec(`DELETE FROM host_keys WHERE host = $1`, host) {
			return domain.Errorf(domain.ErrNotFound, "no key is on record for the host %.300q; `aloft host-keys list` shows those that are", host)
		}
		return nil
	})
}
