package api

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// oneDoor is a provider with the site hpc, which takes accounts.
type oneDoor struct {
	nodes
	infra.Personal
}

func (oneDoor) Doors() ([]infra.Door, error) {
	return []infra.Door{{Kind: task.Slurm, Site: "hpc"}}, nil
}

func (oneDoor) Logout(string, string) {}

func newLabWithDoor(t *testing.T) *lab {
	t.Parallel()
	return newLab(t, func(o *Options) { o.Fleet = infra.NewFleet(o.Store.ClusterSeed, oneDoor{}) })
}

func (l *lab) setAccount(token, body string) (login rest.Login) {
	status, reply := l.call(token, "PUT /logins/hpc", body)
	require.Equal(l.t, http.StatusOK, status, reply)
	require.NoError(l.t, json.Unmarshal([]byte(reply), &login))
	return login
}

func TestASiteAccountAndItsKey(t *testing.T) {
	l := newLabWithDoor(t)
	for _, body := range []string{`{}`, `{"user": "-oUser=a"}`, `{"user": "a b"}`, `{"user": "a", "jump_user": "%u"}`} {
		status, _ := l.call("bob", "PUT /logins/hpc", body)
		require.Equal(t, http.StatusBadRequest, status, body)
	}
	status, _ := l.call("bob", "PUT /logins/other", `{"user": "b"}`)
	require.Equal(t, http.StatusNotFound, status)

	key := l.setAccount("bob", `{"user": "b"}`).PublicKey
	require.Equal(t, key, l.setAccount("bob", `{"jump_user": "j"}`).PublicKey)
	require.NotEqual(t, key, l.setAccount("eve", `{"user": "b"}`).PublicKey, "a name brings no key with it")
	require.NotEqual(t, key, l.setAccount("bob", `{"rotate_key": true}`).PublicKey)
	_, listed := l.call("ada", "GET /logins", "")
	require.JSONEq(t, `[{"infra": "slurm/hpc", "site": "hpc", "way": "shared"}]`, listed)
	require.NoError(t, l.Store.DeclareWorkspaces(t.Context(), map[string]domain.WorkspaceConfig{"pods": {Slurm: domain.SlurmLimit{Disabled: true}}}))
	_, listed = l.call("ada", "GET /logins?workspace=pods", "")
	require.JSONEq(t, `[]`, listed)

	require.NoError(t, l.Store.DeleteUser(t.Context(), "id-bob"))
	require.Empty(t, must(l.Store.SiteAccounts(t.Context(), "id-bob")))
	require.Len(t, must(l.Store.SiteAccounts(t.Context(), "id-eve")), 1)
}

func TestAnAccountStaysForAsLongAsItsCluster(t *testing.T) {
	l, ctx := newLabWithDoor(t), t.Context()
	k := must(l.Store.AddToken(ctx, store.NewToken{Name: "ci", Secret: "ci", Kind: domain.TokenService, Creator: "id-bob", Role: domain.RoleUser}))
	l.people["ci"] = k.Owner
	l.setAccount("ci", `{"user": "robot"}`)
	r := l.newRequest("ci", domain.RequestLaunch)
	r.ClusterName = "dev"
	launch := must(l.Store.AdmitOrder(ctx, store.Admission{Request: r, Spec: &store.Spec{}}, func(domain.Cluster) error { return nil }))
	must(l.Store.Allocate(ctx, launch, domain.Placement{Kind: task.Slurm, Site: "hpc", Nodes: 1}))

	for _, call := range []string{"DELETE /logins/hpc", "PUT /logins/hpc"} {
		_, reply := l.call("ci", call, `{"user": "other"}`)
		require.Contains(t, reply, "take it down first", call)
	}
	must(l.Store.RevokeToken(ctx, k.ID))
	require.Equal(t, "robot", must(l.Store.Standing(ctx, k.Owner.ID, "hpc")).Account.User, "nothing else could end its cluster")
}

// watchedDoor tells whose links are dropped.
type watchedDoor struct {
	oneDoor
	dropped chan string
}

func (d watchedDoor) Logout(owner, _ string) { d.dropped <- owner }

func TestAServiceAccountsLinksEndWithIt(t *testing.T) {
	t.Parallel()
	door := watchedDoor{dropped: make(chan string, 9)}
	l := newLab(t, func(o *Options) { o.Fleet = infra.NewFleet(o.Store.ClusterSeed, door) })
	hire := func(creator, name string) rest.NewToken {
		return answerOf[rest.NewToken](l, creator, "POST "+rest.PathServiceTokens, `{"token_name": "`+name+`"}`)
	}
	idle, busy, bobs := hire("eve", "idle"), hire("eve", "busy"), hire("bob", "ci")
	l.people["busy"] = must(l.Store.Account(t.Context(), busy.ServiceAccountUserID)).User
	l.giveCluster("busy", "dev")

	l.gets(http.StatusOK, "eve", "POST "+rest.PathServiceTokens+"/delete", tokenRef(idle, ""))
	require.Contains(t, l.gets(http.StatusOK, "eve", "POST "+rest.PathServiceTokens+"/delete", tokenRef(busy, "")), "leaves cluster dev")
	l.gets(http.StatusOK, "ada", "POST /users/delete", `{"user_id": "id-bob"}`)
	require.Len(t, door.dropped, 3)
	require.Equal(t, []string{idle.ServiceAccountUserID, "id-bob", bobs.ServiceAccountUserID}, []string{<-door.dropped, <-door.dropped, <-door.dropped})
}
