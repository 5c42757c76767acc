package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// Operation is a route that starts a long request.
type Operation string

// The operations, each with its body.
const (
	Launch     Operation = "/launch"      // [rest.LaunchBody]
	Exec       Operation = "/exec"        // [rest.LaunchBody]
	Start      Operation = "/start"       // [rest.StartBody]
	Stop       Operation = "/stop"        // [rest.ClusterBody]
	Down       Operation = "/down"        // [rest.ClusterBody]
	Autostop   Operation = "/autostop"    // [rest.AutostopBody]
	Cancel     Operation = "/cancel"      // [rest.CancelBody]
	Check      Operation = "/check"       // [rest.CheckBody]
	Optimize   Operation = "/optimize"    // [rest.DagBody]
	Refresh    Operation = "/status"      // [rest.StatusBody] that asks the sites
	Login      Operation = "/login"       // [rest.LoginBody]
	JobsLaunch Operation = "/jobs/launch" // [rest.JobsLaunchBody]
	Capacity   Operation = "/capacity"    // [rest.CapacityBody]
	Endpoints  Operation = "/endpoints"   // [rest.EndpointsBody]

	ApplyVolume   Operation = "/volumes/apply"  // [rest.VolumeBody]
	DeleteVolumes Operation = "/volumes/delete" // [rest.DeleteVolumesBody]
)

// Submit starts a request, exactly once, and returns its id. If ctx ends the
// call after the server was reached, the id comes with the error: the request may exist.
func (c *Client) Submit(ctx context.Context, op Operation, body any) (string, error) {
	id := uuid.NewString()
	_, err := do[json.RawMessage](ctx, c, call{method: http.MethodPost, path: string(op), body: body, key: id, async: true})
	if err != nil && (ctx.Err() == nil || !c.attached) {
		return "", err
	}
	return id, err
}

// Result waits for a request to end, and returns its result or its error.
func Result[T any](ctx context.Context, c *Client, requestID string) (T, error) {
	return do[T](ctx, c, get("/api/get", url.Values{"request_id": {requestID}}))
}

// Health asks the server how it is, without waiting for one that is away.
func (c *Client) Health(ctx context.Context, target Target) (rest.Health, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	health, err := exchange[rest.Health](ctx, c, target, get("/api/health", nil))
	if lost, ok := errors.AsType[outage](err); ok {
		err = fmt.Errorf("cannot reach the server at %s: %w; check that it is running", target.Endpoint, lost.error)
	}
	return health, err
}

// Status lists clusters.
func (c *Client) Status(ctx context.Context, body rest.StatusBody) ([]rest.Cluster, error) {
	return do[[]rest.Cluster](ctx, c, post("/status", body))
}

// Sites lists the user's sites.
func (c *Client) Sites(ctx context.Context) ([]rest.Site, error) {
	return do[[]rest.Site](ctx, c, get("/sites", nil))
}

// Volumes lists the volumes that the user may use.
func (c *Client) Volumes(ctx context.Context) ([]rest.Volume, error) {
	return do[[]rest.Volume](ctx, c, get("/volumes", nil))
}

// Queue lists a cluster's jobs.
func (c *Client) Queue(ctx context.Context, body rest.QueueBody) ([]rest.Job, error) {
	return do[[]rest.Job](ctx, c, post("/queue", body))
}

// JobStatuses maps job ids to statuses, which are nil for unknown jobs.
func (c *Client) JobStatuses(ctx context.Context, body rest.JobsBody) (map[string]*domain.JobStatus, error) {
	return do[map[string]*domain.JobStatus](ctx, c, post("/job_status", body))
}

// LogPaths maps job ids to the paths that [Client.Download] takes.
func (c *Client) LogPaths(ctx context.Context, body rest.JobsBody) (map[int]string, error) {
	return do[map[int]string](ctx, c, post("/download_logs", body))
}

// Events lists what happened to a cluster, oldest first.
func (c *Client) Events(ctx context.Context, body rest.EventsBody) ([]rest.Event, error) {
	body.IncludeTimestamps = true
	return do[[]rest.Event](ctx, c, post("/cluster_events", body))
}

// EnabledInfra lists the infrastructure that the last check enabled.
func (c *Client) EnabledInfra(ctx context.Context) ([]string, error) {
	return do[[]string](ctx, c, get("/enabled_clouds", url.Values{"expand": {"true"}}))
}

// Requests lists the newest requests whose ids start with one of the prefixes,
// if any are given. A zero limit is the server's own.
func (c *Client) Requests(ctx context.Context, prefixes []string, finishedToo bool, limit int) ([]rest.Request, error) {
	query := url.Values{"request_ids": prefixes, "all_status": {strconv.FormatBool(finishedToo)}}
	if limit > 0 {
		query.Set("limit", strconv.Itoa(limit))
	}
	return do[[]rest.Request](ctx, c, get("/api/status", query))
}

// CancelRequests tells requests to stop, and returns their ids.
func (c *Client) CancelRequests(ctx context.Context, body rest.CancelRequestsBody) ([]string, error) {
	return do[[]string](ctx, c, call{method: http.MethodPost, path: "/api/cancel", body: body, key: uuid.NewString()})
}

// SignInLink returns the URL, which signs a browser in, that a route makes.
func (c *Client) SignInLink(ctx context.Context, route string) (link string, err error) {
	err = c.retry(ctx, func(target Target) error {
		signIn, err := exchange[rest.SignIn](ctx, c, target, post(route, struct{}{}))
		link = target.Endpoint + onServer(signIn.Path)
		return err
	})
	return link, err
}

// onServer keeps a path from the server from changing the host that it is appended to.
func onServer(path string) string {
	if path == "" || path[0] != '/' {
		return "/" + path
	}
	return path
}

func post(path string, body any) call { return call{method: http.MethodPost, path: path, body: body} }

func get(path string, query url.Values) call {
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	return call{method: http.MethodGet, path: path}
}
