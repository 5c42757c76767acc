package poolcatalog

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/store/storetest"
)

type fixture struct {
	Catalog
	t     *testing.T
	admin domain.User
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	f := fixture{Catalog: Catalog{UserHome: t.TempDir()}, t: t}
	f.Store = storetest.Open(t)
	var err error
	f.admin, err = f.Store.SetLocalToken(t.Context(), "ada", "token")
	require.NoError(t, err)
	return f
}

func (f fixture) write(name, text string) {
	path := filepath.Join(f.UserHome, name)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o600))
}

func (f fixture) edit(text string) { f.write(".sky/ssh_node_pools.yaml", text) }

func (f fixture) post(text string) error {
	file, err := poolfile.Parse("", []byte(text))
	require.NoError(f.t, err)
	return f.Post(f.t.Context(), f.admin.ID, file.Pools)
}

// firstHosts lists POOL/HOST for the first host of each pool.
func (f fixture) firstHosts() (names []string) {
	pools, _, err := f.Pools(f.t.Context())
	require.NoError(f.t, err)
	for _, p := range pools {
		names = append(names, p.Name+"/"+p.Hosts[0].Name())
	}
	return names
}

func newKey(t *testing.T) []byte {
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	return pem.EncodeToMemory(block)
}

func TestTheLaterChangeWins(t *testing.T) {
	f := newFixture(t)
	require.Empty(t, f.firstHosts())
	require.NoError(t, f.post("b: {hosts: [posted]}"))
	f.edit("b: {hosts: [one]}")
	require.Equal(t, []string{"b/one"}, f.firstHosts())

	require.NoError(t, f.post("b: {hosts: [posted]}"))
	f.edit("a: {hosts: [new]}\n# the same entry\nb:\n  hosts:\n  - one")
	require.Equal(t, []string{"a/new", "b/posted"}, f.firstHosts())
	_, warnings, _ := f.Pools(t.Context())
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "pool b: a definition that was sent later is in effect")

	f.edit("b: {hosts: [two]}")
	require.Equal(t, []string{"b/two"}, f.firstHosts())
	_, err := f.PrepareDeploy(t.Context(), nil)
	require.NoError(t, err)
	f.edit("b: {hosts: [one]}")
	require.Equal(t, []string{"b/one"}, f.firstHosts(), "undoing an edit is a change too")
}

func TestAliasesComeFromTheServersSSHConfig(t *testing.T) {
	f := newFixture(t)
	f.write(".ssh/config", "Host box\n User eve\nHost *\n User all\n")
	f.edit("a: {user: ada, identity_file: /k, hosts: [box, other]}")
	pools, _, err := f.Pools(t.Context())
	require.NoError(t, err)
	require.Equal(t, []domain.HostLogin{{Address: "box", IdentityFile: "/k"}, {Address: "other", User: "ada", IdentityFile: "/k"}}, pools[0].Hosts)
	require.ErrorContains(t, f.CheckKeys(t.Context(), pools[0]), "pool a, host box: identity_file /k does not exist")
}

func TestARefusedPostChangesNothing(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.post("a: {hosts: [old]}"))
	f.write("junk", "junk")
	for file, want := range map[string]string{"~/.sky/ssh_keys/none": "does not exist", "~/junk": "is not an SSH key", "junk": "is a relative path"} {
		require.ErrorContains(t, f.post("a: {hosts: [new]}\nb: {identity_file: "+file+", hosts: [x]}"), "pool b: identity_file "+file+" "+want)
	}
	require.Equal(t, []string{"a/old"}, f.firstHosts())
}

func TestAPostCannotMoveADeployedHost(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	require.NoError(t, f.post("a: {user: ann, hosts: [x, never]}"))
	pools, _, _ := f.Pools(ctx)
	require.NoError(t, f.Store.DeployPools(ctx, domain.Request{Owner: f.admin, Workspace: domain.DefaultWorkspace}, pools))
	hosts, err := f.Store.Hosts(ctx, "a")
	require.NoError(t, err)
	require.NoError(t, f.Store.SetHostDir(ctx, hosts[0].ID, "/home/ann/x"))

	for _, moved := range []string{"{user: bob, hosts: [x]}", "{user: ann, workdir: /scratch, hosts: [x]}"} {
		require.ErrorContains(t, f.post("b: {hosts: [y]}\na: "+moved), "pool a, host x: its user or workdir has changed")
	}
	after, _, _ := f.Pools(ctx)
	require.Equal(t, pools, after)
	require.NoError(t, f.post("a: {user: bob, hosts: [ann@x, never]}"))
}

func TestWhatIsInUseIsNotDeleted(t *testing.T) {
	f, ctx, key := newFixture(t), t.Context(), newKey(t)
	path, err := f.PutKey(ctx, f.admin.ID, "lab", key)
	require.NoError(t, err)
	_, err = f.PutKey(ctx, f.admin.ID, "lab", []byte("junk"))
	require.ErrorContains(t, err, "is not an SSH key")
	for file, want := range map[string][]byte{path: key, filepath.Join(f.UserHome, ".sky/ssh_keys/lab"): key, "/elsewhere/lab": nil, "lab": nil} {
		got, err := f.Key(ctx, file)
		require.NoError(t, err)
		require.Equal(t, want, got, file)
	}

	require.NoError(t, f.post("a: {hosts: [{ip: x, identity_file: "+path+"}]}"))
	require.ErrorContains(t, f.DeleteKey(ctx, "lab"), "in use by pool a")
	pools, _, _ := f.Pools(ctx)
	require.NoError(t, f.Store.DeployPools(ctx, domain.Request{Owner: f.admin, Workspace: domain.DefaultWorkspace}, pools))
	require.NoError(t, f.post("a: {hosts: [x]}"))
	require.ErrorContains(t, f.DeleteKey(ctx, "lab"), "in use by host x of pool a")
	require.ErrorContains(t, f.Delete(ctx, "a"), "aloft ssh down --infra a")

	hosts, err := f.Store.CondemnHosts(ctx, domain.Params{})
	require.NoError(t, err)
	require.NoError(t, f.Store.RemoveHost(ctx, hosts[0]))
	f.edit("b: {hosts: [x]}")
	require.ErrorContains(t, f.Delete(ctx, "b"), "remove it there")
	require.NoError(t, f.DeleteKey(ctx, "lab"))
	require.NoError(t, f.Delete(ctx, "a"))
	require.Equal(t, domain.ErrNotFound, domain.KindOf(f.DeleteKey(ctx, "lab")))
	require.Equal(t, domain.ErrNotFound, domain.KindOf(f.Delete(ctx, "a")))
}
