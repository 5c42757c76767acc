package store

import (
	"context"
	"time"
)

// AddPass keeps a credential, encrypted, under the hash of a secret code. It drops the passes that have expired.
func (s *Store) AddPass(ctx context.Context, code string, credential []byte, expires time.Time) error {
	hash := HashSecret(code)
	return s.write(ctx, func(t *tx) error {
		t.exec(`DELETE FROM passes WHERE expires_at <= $1`, at(t.now))
		t.exec(`INSERT INTO passes (hash, credential, expires_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, hash, s.key.Seal(hash, credential), at(expires))
		return nil
	})
}

// Pass returns the credential that a code stands for, or nil if there is none or it has expired.
func (s *Store) Pass(ctx context.Context, code string) ([]byte, error) {
	hash := HashSecret(code)
	sealed, err := all(s.read(ctx), itself[[]byte], `SELECT credential FROM passes WHERE hash = $1 AND expires_at > $2`, hash, at(time.Now()))
	if len(sealed) == 0 || err != nil {
		return nil, err
	}
	return s.key.Open(hash, sealed[0])
}

// SpendPass deletes a pass, and reports whether it was still there.
func (s *Store) SpendPass(ctx context.Context, code string) (spent bool, err error) {
	err = s.write(ctx, func(t *tx) error {
		spent = t.exec(`DELETE FROM passes WHERE hash = $1`, HashSecret(code))
		return nil
	})
	return spent, err
}
