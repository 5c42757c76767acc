package store

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
)

func namedStores(q querier, f *filter) ([]domain.NamedStore, error) {
	return all(q, func(n *domain.NamedStore) []any {
		return []any{&n.ID, &n.Owner, &n.Workspace, &n.Name, &n.Store, &n.Endpoint, &n.Persistent, &n.Ready, &n.LastUse, micros{&n.CreatedAt}, micros{&n.MarkedAt}}
	}, `SELECT s.id, s.owner, s.workspace, s.name, s.kind, s.endpoint, s.persistent, s.ready, s.last_use, s.created_at, s.marked_at
		FROM stores s`+f.String()+` ORDER BY s.name`, f.args...)
}

func namedStore(q querier, owner, name string) (domain.NamedStore, error) {
	f := where("s.owner = ?", owner)
	f.and("s.name = ?", name)
	found, err := namedStores(q, f)
	return first(found, err, domain.Errorf(domain.ErrNotFound, "you have no storage %.80q; `aloft storage ls` lists yours", name))
}

// NamedStores lists a user's stores.
func (s *Store) NamedStores(ctx context.Context, owner string) ([]domain.NamedStore, error) {
	return namedStores(s.read(ctx), where("s.owner = ?", owner))
}

// NamedStore returns one of a user's stores.
func (s *Store) NamedStore(ctx context.Context, owner, name string) (domain.NamedStore, error) {
	return namedStore(s.read(ctx), owner, name)
}

// TransientStores lists the stores that are to go once nothing uses them.
func (s *Store) TransientStores(ctx context.Context) ([]domain.NamedStore, error) {
	return namedStores(s.read(ctx), where("NOT s.persistent"))
}

// UseStore records that a task uses a store, and the store if it is new. A store that one task wants kept is kept.
func (s *Store) UseStore(ctx context.Context, want domain.NamedStore, account domain.BucketAccount, taskID, clusterID string) (n domain.NamedStore, err error) {
	plain, err := json.Marshal([]domain.BucketAccount{account})
	if err != nil {
		return n, err
	}
	err = s.write(ctx, func(t *tx) (err error) {
		t.exec(`INSERT INTO stores (id, owner, workspace, name, kind, endpoint, persistent, sealed, last_use, created_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, '', $9) ON CONFLICT DO NOTHING`,
			uuid.NewString(), want.Owner, want.Workspace, want.Name, want.Store, want.Endpoint, want.Persistent, []byte{0}, at(t.now))
		if n, err = namedStore(t, want.Owner, want.Name); err != nil {
			return err
		} else if n.Store != want.Store || n.Endpoint != want.Endpoint {
			return domain.Errorf(domain.ErrInvalid, "you have a storage %s on another service or endpoint; choose another name, or run `aloft storage delete %[1]s`", n.Name)
		}
		t.exec(`UPDATE stores SET persistent = $1, sealed = $2, last_use = $3 WHERE id = $4`, n.Persistent || want.Persistent, s.key.Seal(n.ID, plain), want.LastUse, n.ID)
		t.exec(`INSERT INTO store_uses (store_id, task_id, cluster_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, n.ID, taskID, clusterID)
		return nil
	})
	return n, err
}

// StoreServes reports whether a task has used a store that is ready.
func (s *Store) StoreServes(ctx context.Context, name, taskID string) (bool, error) {
	found, err := all(s.read(ctx), itself[string], `SELECT s.id FROM store_uses u JOIN stores s ON s.id = u.store_id
		WHERE u.task_id = $1 AND s.name = $2 AND s.ready LIMIT 1`, taskID, name)
	return len(found) > 0, err
}

// NoteStore records whether a store is ready, and when it was marked.
func (s *Store) NoteStore(ctx context.Context, n domain.NamedStore) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE stores SET ready = $1, marked_at = $2 WHERE id = $3`, n.Ready, at(n.MarkedAt), n.ID)
		return nil
	})
}

// StoreUser names a cluster or an unfinished managed job that uses a store, or is empty.
func (s *Store) StoreUser(ctx context.Context, id string) (string, error) {
	users, err := all(s.read(ctx), itself[string],
		`SELECT 'cluster ' || c.name FROM store_uses u JOIN clusters c ON c.id = u.cluster_id WHERE u.store_id = $1 AND `+live+`
		UNION ALL SELECT 'managed job ' || CAST(m.id AS TEXT) FROM store_uses u JOIN managed_tasks t ON t.task_id = u.task_id
			JOIN managed_jobs m ON m.id = t.job_id WHERE u.store_id = $1 AND `+openJob+` LIMIT 1`, id)
	if len(users) == 0 {
		return "", err
	}
	return users[0], err
}

// StoreAccounts returns the account that last used a store, and then any that has been offered since.
func (s *Store) StoreAccounts(ctx context.Context, id string) (accounts []domain.BucketAccount, err error) {
	plain, err := s.unseal(ctx, "stores", id)
	if err != nil {
		return nil, err
	}
	return accounts, json.Unmarshal(plain, &accounts)
}

// OfferStoreAccount keeps keys to try if those that last used a store have expired. They are for its own endpoint.
func (s *Store) OfferStoreAccount(ctx context.Context, id string, keys domain.BucketAccount) error {
	accounts, err := s.StoreAccounts(ctx, id)
	if err != nil {
		return err
	}
	keys.Endpoint, keys.Region = "", ""
	plain, err := json.Marshal([]domain.BucketAccount{accounts[0], keys.Over(accounts[0])})
	if err != nil {
		return err
	}
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE stores SET sealed = $1 WHERE id = $2`, s.key.Seal(id, plain), id)
		return nil
	})
}

// ForgetStore removes a store's row.
func (s *Store) ForgetStore(ctx context.Context, id string) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`DELETE FROM stores WHERE id = $1`, id)
		return nil
	})
}
