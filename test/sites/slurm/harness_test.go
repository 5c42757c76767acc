//go:build sites

package slurm

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zaptest"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/slurm"
	"github.com/aloft-run/aloft/internal/link/linktest"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/store/storetest"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
	"github.com/aloft-run/aloft/test/sites/site"
)

const patience = 3 * time.Minute

var (
	agentPath string
	admin     = domain.User{ID: "admin", Name: "admin", Role: domain.RoleAdmin}
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "aloft-slurm-test")
	if err == nil {
		agentPath, err = linktest.Agent(dir)
	}
	code := 1
	if err == nil {
		os.Setenv("HOME", dir)
		_ = flag.Set("test.parallel", "6") // they mostly wait for Slurm; the command line still wins
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// world is a new account on the site, and a provider that logs in as it.
type world struct {
	*site.Site
	t        *testing.T
	ctx      context.Context
	owner    domain.User
	user     site.User
	home     string // on this machine
	db       *store.Store
	provider *slurm.Provider

	mu  sync.Mutex
	log strings.Builder
}

// sharingWorld is newWorld for a test that runs beside others, and so leaves them nodes.
func sharingWorld(t *testing.T) *world {
	t.Parallel()
	return newWorld(t)
}

func newWorld(t *testing.T) *world {
	w := &world{Site: site.Get(t), t: t, owner: admin, home: t.TempDir()}
	w.user = w.AddUser("/bin/bash", "c1", "c2", "c3")
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	w.ctx = progress.With(ctx, func(lines string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.log.WriteString(lines)
	})
	w.asUser(`mkdir bin; echo 'PATH=$HOME/bin:$PATH' >.bashrc; echo '. ~/.bashrc' >.profile`)
	w.hosts(map[string]int{"hpc": site.PortKey})
	w.db = storetest.Open(t)
	w.restart()
	t.Cleanup(func() {
		cancel()
		require.NoError(t, w.provider.Close())
		if t.Failed() {
			output, _ := w.Try("login", "sh", "-c", `tail -n 30 "$0"/.aloft/slurm/*/allocations/*/slurm.out`, w.user.Home)
			t.Logf("progress:\n%s\njob output:\n%s", w.logged(), output)
		}
		w.Exec("login", "scancel", "--user="+w.user.Name)
		w.awaitEmptyQueue()
	})
	return w
}

func (w *world) write(name, text string) {
	path := filepath.Join(w.home, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w.t, os.WriteFile(path, []byte(text), 0o600))
}

// hosts writes ~/.slurm/config, with the login node's port for each name.
func (w *world) hosts(ports map[string]int) {
	text := ""
	for name, port := range ports {
		text += fmt.Sprintf("Host %s\n Port %d\n", name, port)
	}
	w.write(".slurm/config", text+fmt.Sprintf("Host *\n HostName %s\n User %s\n IdentityFile %s\n IdentitiesOnly yes\n UserKnownHostsFile %s\n",
		w.Login, w.user.Name, w.SSHKey, w.KnownHosts))
}

func (w *world) settings(slurmSection string) { w.write(".aloft/config.yaml", "slurm: "+slurmSection) }

// restart replaces the provider with one that remembers nothing.
func (w *world) restart() {
	if w.provider != nil {
		require.NoError(w.t, w.provider.Close())
	}
	w.provider = slurm.New(w.options())
}

func (w *world) options() slurm.Options {
	home := config.Home(filepath.Join(w.home, ".aloft"))
	require.NoError(w.t, home.Create())
	return slurm.Options{
		Home: home, UserHome: w.home, Installation: "11112222", Traces: w.db, HostKeys: w.db, Log: zaptest.NewLogger(w.t),
		Agent: func(string) (string, error) { return agentPath, nil },
	}
}

func (w *world) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

func (w *world) asUser(script string, args ...string) string {
	w.t.Helper()
	return w.Exec("login", append([]string{"runuser", "-u", w.user.Name, "--", "sh", "-ec", "cd; " + script, "sh"}, args...)...)
}

// wrap puts a script on the user's PATH. A body for one of Slurm's programs finds the real one in $real.
func (w *world) wrap(program, body string) {
	w.asUser(`printf '%s\n' "$2" >"bin/$1"; chmod +x "bin/$1"`, program, "#!/bin/bash\nreal=/usr/bin/"+program+"\n"+body)
}

// queue lists the user's unfinished jobs in a format of squeue's.
func (w *world) queue(format string) string {
	return w.Exec("login", "squeue", "--noheader", "--user="+w.user.Name, "--format="+format)
}

func (w *world) awaitEmptyQueue() {
	require.Eventually(w.t, func() bool { return w.queue("%A") == "" }, patience, 50*time.Millisecond)
}

// partition makes one for this test.
func (w *world) partition(settings ...string) string {
	name := "p" + w.user.Name
	w.Exec("login", append([]string{"scontrol", "create", "PartitionName=" + name, "PriorityTier=10"}, settings...)...)
	w.t.Cleanup(func() {
		w.Exec("login", "scancel", "--partition="+name)
		w.awaitEmptyQueue()
		w.Exec("login", "scontrol", "delete", "PartitionName="+name)
	})
	return name
}

func (w *world) site() infra.Site { return w.provider.Site(w.owner.ID, "hpc") }

func (w *world) parse(yaml string) *task.Task {
	file, err := taskfile.Parse("task.yaml", []byte(yaml), task.Overrides{})
	require.NoError(w.t, err)
	return &file.Tasks[0]
}

func (w *world) offers(yaml string) ([]domain.Placement, error) {
	t := w.parse(yaml)
	return w.provider.Offers(w.ctx, w.owner, t, t.Candidates[0])
}

// order is for a task's first offer, with its run staged as job 1.
func (w *world) order(yaml string) *infra.Order {
	w.t.Helper()
	offers, err := w.offers(yaml)
	require.NoError(w.t, err)
	o := &infra.Order{Task: w.parse(yaml), Seed: make([]byte, agentapi.SeedSize), Allocation: domain.Allocation{
		ID: uuid.NewString(), ClusterID: uuid.NewString(), ClusterName: "test", Owner: w.owner.ID, Placement: offers[0],
		CreatedAt: time.Now(), Observation: domain.Observation{State: domain.AllocationCreating},
	}}
	_, _ = rand.Read(o.Seed)
	if o.Task.Run != "" {
		o.Submission.Job = &agentapi.Job{
			ID: 1, NumNodes: o.Task.NumNodes, CPUs: 1, GPUs: offers[0].GPUs, Run: o.Task.Run, Secrets: o.Task.Secrets,
		}
	}
	return o
}

func (w *world) create(o *infra.Order) *infra.Order {
	w.t.Helper()
	seen, err := w.site().Create(w.ctx, *o)
	require.NoError(w.t, err)
	o.Observation = seen
	return o
}

// until observes an allocation as the watcher does.
func (w *world) until(o *infra.Order, done func(domain.Observation) bool) {
	w.t.Helper()
	for {
		seen, err := w.site().Observe(w.ctx, []domain.Allocation{o.Allocation})
		require.NoError(w.t, err)
		if o.Observation = seen[0]; done(o.Observation) {
			return
		}
		require.True(w.t, o.State.Live(), o.Reason)
		w.site().Await(w.ctx, []domain.Allocation{o.Allocation})
	}
}

func (w *world) reach(o *infra.Order, state domain.AllocationState) *infra.Order {
	w.t.Helper()
	w.until(o, func(seen domain.Observation) bool { return seen.State == state })
	return o
}

func (w *world) launch(yaml string) *infra.Order {
	w.t.Helper()
	return w.reach(w.create(w.order(yaml)), domain.AllocationRunning)
}

func (w *world) agent(o *infra.Order, rank int) *agentapi.Client {
	w.t.Helper()
	conn, err := w.site().Dial(w.ctx, o.Allocation, rank)
	require.NoError(w.t, err)
	client, err := agentapi.Connect(w.ctx, conn, o.Seed)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { client.Close() })
	return client
}

// result waits for job 1 to finish, and returns its exit code and log.
func (w *world) result(records agentapi.Records) (int, string) {
	w.t.Helper()
	for cursor := (agentapi.Cursor{}); ; {
		changes, err := records.Poll(w.ctx, cursor, patience)
		require.NoError(w.t, err)
		require.NotEmpty(w.t, changes.Events)
		cursor.Journal = changes.Journal
		for _, e := range changes.Events {
			if e.ExitCode != nil {
				log, err := records.ReadLog(w.ctx, 1, 0, e.LogSize)
				require.NoError(w.t, err)
				defer log.Close()
				text, err := io.ReadAll(log)
				require.NoError(w.t, err)
				return *e.ExitCode, string(text)
			}
		}
	}
}

// output returns the log of job 1, which must succeed.
func (w *world) output(o *infra.Order) string {
	w.t.Helper()
	code, log := w.result(w.agent(o, 0))
	require.Zero(w.t, code, log)
	return log
}

// down ends a cluster as the server does.
func (w *world) down(o *infra.Order) {
	w.t.Helper()
	if o.State == domain.AllocationRunning {
		require.NoError(w.t, w.agent(o, 0).Shutdown(w.ctx, domain.ReleaseDown, "the test is over"))
	}
	require.NoError(w.t, w.site().Release(w.ctx, o.Allocation))
	require.NoError(w.t, w.site().Clear(w.ctx, domain.Cluster{ID: o.ClusterID, Name: o.ClusterName}, domain.ReleaseDown))
}
