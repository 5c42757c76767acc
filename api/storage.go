package api

import (
	"context"
	"os"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/bucketkeys"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/openapi"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// storageRoutes reach only the caller's own stores, even for an admin, since each is opened with its owner's keys.
func (t table) storageRoutes() {
	s := t.server
	t.add("GET /storage/ls", viewers(nothing), read(s, "sky.storage_ls", s.listStorage))
	t.add("POST /storage/delete", users(nothing).as("storage.delete"), bind(s.deleteStorage))
}

func storageOperations() operations {
	return operations{
		"GET /storage/ls":      openapi.Request[none, []rest.Storage]("List the caller's named buckets"),
		"POST /storage/delete": openapi.Request[rest.DeleteStorageBody, none]("Forget a named bucket, and delete it if Aloft made it"),
	}
}

func (s *server) listStorage(ctx context.Context, user domain.User, _ struct{}) ([]rest.Storage, error) {
	found, err := s.Store.NamedStores(ctx, user.ID)
	rows := make([]rest.Storage, len(found))
	for i, n := range found {
		rows[i] = rest.NewStorage(n)
	}
	return rows, err
}

func (s *server) deleteStorage(c echo.Context, body rest.DeleteStorageBody) error {
	if body.Name == "" {
		return invalid("name is empty; give the storage to delete")
	}
	ctx := c.Request().Context()
	n, err := s.Store.NamedStore(ctx, caller(c).ID, body.Name)
	if keys := body.BucketAccounts[n.Store]; err == nil && keys.KeyID != "" {
		err = s.Store.OfferStoreAccount(ctx, n.ID, keys)
	}
	if err != nil {
		return answer(s, c, domain.RequestStorageDelete, struct{}{}, err)
	}
	noteObject(ctx, "storage %s", n.Name)
	return s.inquire(c, domain.RequestStorageDelete, domain.Params{Names: []string{n.Name}, Purge: body.Purge})
}

// settleAccounts leaves in spec an account for each service that its task uses: by the task's variables, then by
// what the client has sent. For an admin whose client sends none, the files of the server's own user come last.
// The server's variables never count, since they hold the keys to its own storage.
func settleAccounts(user domain.User, spec *store.Spec) error {
	settled := domain.BucketAccounts{}
	for _, kind := range spec.Task.StoreKinds() {
		behind, sent := spec.BucketAccounts[kind.Name]
		if home, err := os.UserHomeDir(); !sent && user.Role == domain.RoleAdmin && err == nil {
			if behind, err = bucketkeys.Find(kind, home, func(string) string { return "" }); err != nil {
				return invalid("%v", err)
			}
		}
		account := bucketkeys.FromVars(kind, spec.Task.Var).Over(behind)
		if err := account.Check(kind); err != nil {
			return err
		}
		settled[kind.Name] = account
	}
	spec.BucketAccounts = settled
	return nil
}
