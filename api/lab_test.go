package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/auth"
	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/logs"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/poolcatalog"
	"github.com/aloft-run/aloft/internal/prompt"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/store/storetest"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/uploads"
)

// lab is the API on a real store, with no worker. Its people are the admin ada, the users
// bob and eve, and the viewer vic; each one's token is their name.
type lab struct {
	table
	t      *testing.T
	url    string
	people map[string]domain.User
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func addPerson(t *testing.T, db *store.Store, name string, role domain.Role, token string) domain.User {
	user := must(db.AddPeople(t.Context(), domain.Account{User: domain.User{ID: "id-" + name, Name: name, Role: role}}))[0]
	must(db.AddToken(t.Context(), store.NewToken{Name: "test", Secret: token, Kind: domain.TokenPersonal, Creator: user.ID}))
	return user
}

func newLab(t *testing.T, adjust ...func(*Options)) *lab {
	return newLabOn(t, storetest.Open(t), adjust...)
}

func newLabOn(t *testing.T, db *store.Store, adjust ...func(*Options)) *lab {
	ctx, dir := t.Context(), t.TempDir()
	l := &lab{t: t, people: map[string]domain.User{"ada": must(db.SetLocalToken(ctx, "ada", "ada"))}}
	for name, role := range map[string]domain.Role{"bob": domain.RoleUser, "eve": domain.RoleUser, "vic": domain.RoleViewer} {
		l.people[name] = addPerson(t, db, name, role, name)
	}

	files := must(blobs.Open(filepath.Join(dir, "blobs")))
	options := Options{
		Store: db, Fleet: infra.NewFleet(db.ClusterSeed, nodes{}), Metrics: metrics.New(), Log: zap.NewNop(), Prompts: new(prompt.Desk),
		Logs: logs.Reader{Store: db, Blobs: files}, Uploads: uploads.New(files, db, uploads.Limits{MaxBytes: 1 << 20}),
		TemporalUI: http.NotFoundHandler(), TemporalUIPath: "/temporal", Pools: poolcatalog.Catalog{Store: db, UserHome: dir},
	}
	options.Auth = auth.New(auth.Options{Store: db, Quick: true})
	for _, change := range adjust {
		change(&options)
	}
	l.table = newTable(options)
	server := httptest.NewServer(l.echo)
	t.Cleanup(server.Close)
	l.url = server.URL
	return l
}

// call makes a call, given as "METHOD /path?query", and returns its status and body.
func (l *lab) call(token, call, body string, headers ...string) (int, string) {
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	method, path, _ := strings.Cut(call, " ")
	req := must(http.NewRequestWithContext(ctx, method, l.url+path, strings.NewReader(body)))
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(l.t, err, call)
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

// socket opens a WebSocket and sends a word. It returns 101 unless it is refused, before the upgrade or after.
func (l *lab) socket(token, path string) int {
	ws, resp, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(l.url, "http")+path, http.Header{"Authorization": {"Bearer " + token}})
	require.NotNil(l.t, resp, "%v", err)
	defer resp.Body.Close()
	if err != nil {
		return resp.StatusCode
	}
	defer ws.Close()
	_ = ws.WriteMessage(websocket.BinaryMessage, []byte("hello")) // a refusal may be there first
	require.NoError(l.t, ws.SetReadDeadline(time.Now().Add(time.Minute)))
	_, _, err = ws.ReadMessage()
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok && closed.Code == rest.CloseForbidden {
		return http.StatusForbidden
	}
	return resp.StatusCode
}

func (l *lab) newRequest(owner string, name domain.RequestName) domain.Request {
	return domain.Request{ID: uuid.NewString(), Name: name, Owner: l.people[owner], Workspace: domain.DefaultWorkspace}
}

// giveCluster brings a cluster up with one job, and returns its finished launch.
func (l *lab) giveCluster(owner, name string) domain.Request {
	ctx, r := l.t.Context(), l.newRequest(owner, domain.RequestLaunch)
	r.ClusterName, r.Params.Command = name, "aloft launch --env WORD=private"
	launch := must(l.Store.AdmitOrder(ctx, store.Admission{Request: r, Spec: &store.Spec{Task: task.Task{Candidates: []task.Resources{{}}}}},
		func(domain.Cluster) error { return nil }))
	a := must(l.Store.Allocate(ctx, launch, domain.Placement{Kind: "batch", Site: "hpc", Nodes: 1}))
	require.NoError(l.t, l.Store.Observe(ctx, a.ID, domain.Observation{State: domain.AllocationRunning, Nodes: make([]domain.Node, 1)}))
	must(l.Store.AddJob(ctx, launch, a.ID, "train", "1x[CPU:1]"))
	require.NoError(l.t, l.Store.Finish(ctx, launch.ID, nil, nil))
	return launch
}

// giveJob submits a managed job, and returns its id.
func (l *lab) giveJob(owner string) int {
	job := domain.ManagedJob{Name: "train", Tasks: []domain.ManagedTask{{Name: "train", Primary: true}}}
	r := must(l.Store.AdmitJob(l.t.Context(), store.Admission{Request: l.newRequest(owner, domain.RequestJobsLaunch)}, job, []*store.Spec{{}}))
	return r.Params.JobIDs[0]
}

func (l *lab) giveVolume(owner, name string) {
	must(l.Store.AddVolume(l.t.Context(), domain.Volume{ID: uuid.NewString(), Name: name, Owner: l.people[owner], Workspace: domain.DefaultWorkspace}))
}

// givePrompt has a login wait for its user, and returns the session's id.
func (l *lab) givePrompt(owner string) string {
	r, session := l.newRequest(owner, domain.RequestLogin), make(chan string, 1)
	l.t.Cleanup(l.Prompts.Attend(r.ID))
	go func() {
		if terminal, err := l.Prompts.(*prompt.Desk).Open(l.t.Context(), r, func(id string) { session <- id }); err == nil {
			_, _ = io.WriteString(terminal, "Code: ")
			terminal.Close()
		}
	}()
	return <-session
}
