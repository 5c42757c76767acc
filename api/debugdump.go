package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/google/uuid"
	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/debugdump"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/recentlog"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/version"
)

const (
	// maxDumped is how many clusters, jobs and requests a dump may name, and how many recent ones it takes, of each.
	maxDumped = 100
	// ordersDumped is how many of a cluster's last requests go with it.
	ordersDumped         = 10
	defaultRecentMinutes = 60
	maxRecentMinutes     = 366 * 24 * 60
	// inspectWait is how long a dump waits for a worker to ask Temporal.
	inspectWait = 10 * time.Second
)

// dump is a debug dump in the making.
type dump struct {
	*server
	user domain.User
	out  debugdump.Objects
}

func (s *server) debugDump(c echo.Context, body rest.DebugDumpBody) error {
	ctx, user := c.Request().Context(), caller(c)
	switch named := max(len(body.ClusterNames), len(body.JobIDs), len(body.RequestIDs)); {
	case named > maxDumped:
		return invalid("%d objects of one kind are named; name at most %d", named, maxDumped)
	case body.RecentMinutes < 0 || body.RecentMinutes > maxRecentMinutes:
		return invalid("recent_minutes is %v; give from 0 up to a year's", body.RecentMinutes)
	case body.AllUsers && user.Role != domain.RoleAdmin:
		return domain.Errorf(domain.ErrForbidden, "only admins may dump other users' objects; leave out all_users")
	case named == 0:
		body.RecentMinutes = cmp.Or(body.RecentMinutes, defaultRecentMinutes)
	}
	d := &dump{server: s, user: user, out: debugdump.Objects{Archive: new(debugdump.Archive), Store: s.Store, Logs: s.Logs}}
	d.out.JSON("summary.json", summarise(c, body))
	var archive bytes.Buffer // so that a slow reader holds up no other dump
	if err := d.write(ctx, body, &archive); err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentDisposition, `attachment; filename="aloft-debug.zip"`)
	return c.Blob(http.StatusOK, "application/zip", archive.Bytes())
}

// write makes one dump at a time, since each is gathered in memory.
func (d *dump) write(ctx context.Context, body rest.DebugDumpBody, archive *bytes.Buffer) error {
	select {
	case d.dumping <- struct{}{}:
		defer func() { <-d.dumping }()
	case <-ctx.Done():
		return ctx.Err()
	}
	work, err := d.addServer(ctx)
	if err != nil {
		return err
	}
	if err := d.addNamed(ctx, body); err != nil {
		return err
	}
	if span := time.Duration(body.RecentMinutes * float64(time.Minute)); span > 0 {
		if err := d.addRecent(ctx, visibleOwner(d.user, body.AllUsers), time.Now().Add(-span)); err != nil {
			return err
		}
	}
	if work.Problem != "" && !work.Slow {
		d.out.Note("workflows.json is left out, since %s", work.Problem)
	} else if err := d.addWorkflows(ctx); err != nil {
		d.out.Note("workflows.json is left out: %v", err)
	}
	return d.out.Write(archive)
}

type dumpSummary struct {
	CreatedAt     time.Time          `json:"created_at"`
	User          domain.User        `json:"user"`
	Asked         rest.DebugDumpBody `json:"asked"`
	ClientVersion string             `json:"client_version"`
	Version       string             `json:"version"`
	Commit        string             `json:"commit"`
	APIVersion    int                `json:"api_version"`
	Built         string             `json:"built"`
}

func summarise(c echo.Context, body rest.DebugDumpBody) dumpSummary {
	return dumpSummary{
		CreatedAt: time.Now().UTC(), User: caller(c), Asked: body, ClientVersion: auditText(c.Request().Header.Get(rest.HeaderVersion)),
		Version: version.Version, Commit: version.Commit, APIVersion: rest.APIVersion, Built: runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH,
	}
}

// addServer adds how things stand for the user and, for an admin, the server's own side.
func (d *dump) addServer(ctx context.Context) (work rest.Work, err error) {
	admin := d.user.Role == domain.RoleAdmin
	d.out.Settings(d.Home.Path("config.yaml"), os.Environ(), admin)
	var health struct {
		Checks  []domain.Check        `json:"checks"`
		Work    rest.Work             `json:"work"`
		Workers []domain.WorkerReport `json:"workers,omitempty"`
	}
	health.Checks = d.Health.Checks()
	health.Work, err = d.Health.Work(ctx, d.Store)
	sites, sitesErr := d.Store.Sites(ctx, d.user.ID)
	hosts, hostsErr := d.Store.Hosts(ctx, "")
	if err := cmp.Or(err, sitesErr, hostsErr); err != nil {
		return work, err
	}
	for _, h := range hosts {
		if access, err := d.Store.HostAccess(ctx, h.ID); err == nil { // or it has just left
			d.out.Hide(access.Password)
		}
	}
	if admin {
		if health.Workers, err = d.Health.Workers(ctx, d.Store); err != nil {
			return work, err
		}
		d.out.JSON("pool_hosts.json", append([]domain.Host{}, hosts...))
		d.out.Text("server.log", recentlog.Process.String())
		d.out.Text("metrics.txt", d.Metrics.Text())
	}
	d.out.JSON("health.json", health)
	d.out.JSON("sites.json", append([]domain.Site{}, sites...))
	return health.Work, nil
}

func (d *dump) addNamed(ctx context.Context, body rest.DebugDumpBody) error {
	for _, name := range body.ClusterNames {
		cluster, err := d.cluster(ctx, d.user, rest.ClusterRef{ClusterName: name})
		if err != nil {
			return err
		}
		if err := d.addCluster(ctx, cluster); err != nil {
			return err
		}
	}
	for _, id := range body.JobIDs {
		if err := d.addJob(ctx, id); err != nil {
			return err
		}
	}
	for _, prefix := range body.RequestIDs {
		r, err := d.request(ctx, d.user, prefix)
		if err != nil {
			return err
		}
		if err := d.addRequest(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func (d *dump) addCluster(ctx context.Context, c domain.Cluster) error {
	if err := d.out.Cluster(ctx, c); err != nil {
		return err
	}
	if c.JobID != 0 {
		return unlessOutOfReach(d.addJob(ctx, c.JobID))
	}
	orders, err := d.Store.ClusterRequests(ctx, c.ID, ordersDumped)
	for _, r := range orders {
		if err == nil && mayRead(d.user, r.Owner.ID) {
			err = d.out.Request(ctx, r)
		}
	}
	return err
}

func (d *dump) addJob(ctx context.Context, id int) error {
	job, err := d.managedJob(ctx, d.user, rest.ManagedRef{JobID: &id})
	if err != nil {
		return err
	}
	if err := d.out.Job(ctx, job); err != nil || job.RequestID == "" {
		return err
	}
	submission, err := d.request(ctx, d.user, job.RequestID)
	if err != nil {
		return unlessOutOfReach(err)
	}
	return d.out.Request(ctx, submission)
}

// addRequest adds a request with the cluster or the job that it is about.
func (d *dump) addRequest(ctx context.Context, r domain.Request) error {
	err := d.out.Request(ctx, r)
	switch {
	case err != nil:
	case r.ClusterID != "":
		var c domain.Cluster
		if c, err = d.cluster(ctx, d.user, rest.ClusterRef{ClusterHash: r.ClusterID}); err == nil {
			err = d.out.Cluster(ctx, c)
		}
	case r.Name == domain.RequestJobsLaunch && len(r.Params.JobIDs) > 0:
		err = d.addJob(ctx, r.Params.JobIDs[0])
	}
	return unlessOutOfReach(err)
}

// unlessOutOfReach is for an object that was not named. It may have expired, or be in a workspace that the user has left.
func unlessOutOfReach(err error) error {
	if kind := domain.KindOf(err); kind == domain.ErrForbidden || kind == domain.ErrNotFound || kind == domain.ErrNoCluster {
		return nil
	}
	return err
}

// addRecent adds an owner's objects that are unfinished, or were at work since a time.
func (d *dump) addRecent(ctx context.Context, owner string, since time.Time) error {
	hidden, err := d.Store.HiddenFrom(ctx, d.user)
	if err != nil {
		return err
	}
	recent, err := d.Store.Recent(ctx, owner, hidden, since, maxDumped)
	if max(len(recent.Clusters), len(recent.JobIDs), len(recent.Requests)) == maxDumped {
		d.out.Note("of each kind, only the newest %d recent objects are here; name those that matter", maxDumped)
	}
	for _, c := range recent.Clusters {
		err = cmp.Or(err, d.addCluster(ctx, c))
	}
	for _, id := range recent.JobIDs {
		err = cmp.Or(err, unlessOutOfReach(d.addJob(ctx, id)))
	}
	for _, r := range recent.Requests {
		err = cmp.Or(err, d.addRequest(ctx, r))
	}
	return err
}

// addWorkflows has a worker ask Temporal, which an API never does itself.
func (d *dump) addWorkflows(ctx context.Context) error {
	_, isWorker := d.Health.Own()
	params := domain.Params{Names: d.out.Workflows, All: d.user.Role == domain.RoleAdmin && !isWorker}
	if len(params.Names) == 0 && !params.All {
		return nil
	}
	r, err := d.Store.Admit(ctx, store.Admission{Request: domain.Request{
		ID: uuid.NewString(), Name: domain.RequestInspect, Owner: d.user, Workspace: domain.DefaultWorkspace, Params: params,
	}})
	if err != nil {
		return err
	}
	id := r.ID
	wait, cancel := context.WithTimeout(ctx, inspectWait)
	defer cancel()
	if err := d.Store.Await(wait, store.LogTopic(r.Log()), func() (done bool, err error) {
		r, err = d.Store.Request(wait, id)
		return r.Status.Finished(), err
	}); err != nil {
		return errors.Join(fmt.Errorf("no worker answered within %v", inspectWait), d.Store.Interrupt(context.WithoutCancel(ctx), id))
	}
	if r.Error != nil {
		return r.Error
	}
	var found rest.Inspection
	if err := json.Unmarshal(r.Result, &found); err != nil {
		return err
	}
	d.out.JSON("workflows.json", found.Workflows)
	d.out.Text("worker.log", found.Log)
	return nil
}
