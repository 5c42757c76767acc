package api

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

func TestWhoseKeysOpenABucket(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("AWS_ACCESS_KEY_ID", "server's variable")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "server's variable")
	require.NoError(t, os.Mkdir(filepath.Join(home, ".aws"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".aws", "credentials"), []byte("[default]\naws_access_key_id=file\naws_secret_access_key=f-secret"), 0o600))
	sent := domain.BucketAccounts{"S3": {KeyID: "client", Secret: "c-secret"}, "GCS": {KeyID: "unused", Secret: "u-secret"}}
	for _, c := range []struct {
		role    domain.Role
		sent    domain.BucketAccounts
		secrets map[string]string
		want    domain.BucketAccount
	}{
		{domain.RoleUser, nil, nil, domain.BucketAccount{}},
		{domain.RoleAdmin, nil, nil, domain.BucketAccount{KeyID: "file", Secret: "f-secret"}},
		{domain.RoleAdmin, domain.BucketAccounts{"S3": {}}, nil, domain.BucketAccount{}},
		{domain.RoleUser, sent, nil, sent["S3"]},
		{domain.RoleUser, sent, map[string]string{"AWS_ACCESS_KEY_ID": "task", "AWS_SECRET_ACCESS_KEY": "t-secret"}, domain.BucketAccount{KeyID: "task", Secret: "t-secret"}},
	} {
		spec := &store.Spec{BucketAccounts: c.sent, Task: task.Task{
			Secrets: c.secrets, Mounts: []task.Mount{{Dest: "/d", Bucket: &task.Bucket{Sources: []string{"s3://data"}}}},
		}}
		require.NoError(t, settleAccounts(domain.User{Role: c.role}, spec))
		require.Equal(t, domain.BucketAccounts{"S3": c.want}, spec.BucketAccounts)
		require.NotContains(t, hidden(c.want.Secret, spec), "secret")
	}
}

func TestStorageIsItsOwnersAlone(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	launch := l.giveCluster("bob", "dev")
	must(l.Store.UseStore(t.Context(), domain.NamedStore{Owner: launch.Owner.ID, Name: "data", Store: domain.StoreS3},
		domain.BucketAccount{KeyID: "the-id", Secret: "the-secret"}, launch.TaskID, launch.ClusterID))
	for name := range l.people {
		status, body := l.call(name, "GET /storage/ls", "", "Prefer", "wait")
		require.Equal(t, http.StatusOK, status, name)
		require.NotContains(t, body, "the-")
		if name == "bob" {
			require.Contains(t, body, `"name":"data"`)
			continue
		}
		require.JSONEq(t, "[]", body, name)
		status, _ = l.call(name, "POST /storage/delete", `{"name": "data"}`, "Prefer", "wait")
		require.Contains(t, []int{http.StatusNotFound, http.StatusForbidden}, status, name)
	}
}

func TestAStoreRemembersItsMarkItsUserAndItsKeys(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t), t.Context()
	launch := l.giveCluster("bob", "dev")
	want, keys := domain.NamedStore{Owner: launch.Owner.ID, Name: "data", Store: domain.StoreS3}, domain.BucketAccount{Region: "here", KeyID: "old", Secret: "s"}
	n := must(l.Store.UseStore(ctx, want, keys, launch.TaskID, launch.ClusterID))
	require.True(t, n.MarkedAt.IsZero(), "a bucket is someone else's until it is marked")
	require.False(t, must(l.Store.StoreServes(ctx, "data", launch.TaskID)))
	n.Ready, n.MarkedAt = true, time.Unix(1e9, 0)
	require.NoError(t, l.Store.NoteStore(ctx, n))
	require.True(t, must(l.Store.StoreServes(ctx, "data", launch.TaskID)))
	require.Equal(t, "cluster dev", must(l.Store.StoreUser(ctx, n.ID)))
	require.Len(t, must(l.Store.TransientStores(ctx)), 1)

	for _, want.Persistent = range []bool{true, false} {
		require.True(t, n.MarkedAt.Equal(must(l.Store.UseStore(ctx, want, keys, launch.TaskID, launch.ClusterID)).MarkedAt))
		require.Empty(t, must(l.Store.TransientStores(ctx)))
	}
	require.NoError(t, l.Store.OfferStoreAccount(ctx, n.ID, domain.BucketAccount{Region: "there", KeyID: "new", Secret: "s"}))
	require.Equal(t, []domain.BucketAccount{keys, {Region: "here", KeyID: "new", Secret: "s"}}, must(l.Store.StoreAccounts(ctx, n.ID)))
	require.NoError(t, l.Store.ForgetStore(ctx, n.ID))
	require.Empty(t, must(l.Store.NamedStores(ctx, want.Owner)))
}
