package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
)

// The files named sky*.go suit replies to SkyPilot's own CLI and SDK. No other caller sees what they change.

const (
	skyBodyKey = "sky"
	// jsonHandlesSince is the first API version whose clients all take a cluster's handle and resources as JSON.
	jsonHandlesSince = 49
	// jobListsSince is the first at which the SDK promises a list of ids for one managed job too.
	jobListsSince = 32
	upgradeAdvice = "upgrade SkyPilot to a release of May 2026 or later (API version 49), or use the aloft CLI"
)

// fromSky reports whether SkyPilot's client makes a call. Ours sends an API version too.
func fromSky(c echo.Context) bool {
	return clientVersion(c) > 0 && !prefersWait(c) && !strings.HasPrefix(c.Request().UserAgent(), rest.UserAgent)
}

// needsPickles reports whether the caller reads handles only as pickles of SkyPilot's private classes.
func needsPickles(c echo.Context) bool { return fromSky(c) && clientVersion(c) < jsonHandlesSince }

func upgradeFor(c echo.Context, command string) error {
	return domain.Errorf(domain.ErrNotSupported, "this client (API version %d) needs pickled Python objects for `sky %s`, which Aloft does not make; %s",
		clientVersion(c), command, upgradeAdvice)
}

// skyBody is what SkyPilot's client may add to a body.
type skyBody struct {
	Env struct {
		UserID string `json:"SKYPILOT_USER_ID"` // made up on the client's machine, and no proof of anything
	} `json:"env_vars"`
	Config        map[string]json.RawMessage `json:"override_skypilot_config"`
	Credentials   bool                       `json:"include_credentials"`
	ClusterNames  []string                   `json:"cluster_names"`
	CloneDiskFrom string                     `json:"clone_disk_from"`
	Graceful      bool                       `json:"graceful"`
	Hook          string                     `json:"hook"`
	Task          json.RawMessage            `json:"task"`
}

// noteSkyBody keeps those additions, and refuses the ones that cannot be honoured.
func noteSkyBody(c echo.Context, raw []byte) error {
	var body skyBody
	if !fromSky(c) || len(bytes.TrimSpace(raw)) == 0 {
		return nil
	}
	switch err := json.NewDecoder(bytes.NewReader(raw)).Decode(&body); {
	case err != nil || len(body.Env.UserID) > 100:
		return invalid("the body is not as SkyPilot's client writes it; docs/rest.md has each route's fields")
	case body.CloneDiskFrom != "":
		return domain.Errorf(domain.ErrNotSupported, "--clone-disk-from is for public clouds' disks; copy the files with rsync or through a bucket")
	case body.Hook != "":
		return domain.Errorf(domain.ErrNotSupported, "a hook cannot be set with autostop; put it under config.hooks in the task, and launch again")
	}
	c.Set(skyBodyKey, body)
	return nil
}

func skyBodyOf(c echo.Context) skyBody {
	body, _ := c.Get(skyBodyKey).(skyBody)
	return body
}

// skyParams is what shapes the result of /status, which a later call fetches. It is nil for any other call.
func skyParams(c echo.Context, name domain.RequestName) *domain.SkyClient {
	if name != domain.RequestRefresh || !fromSky(c) {
		return nil
	}
	body := skyBodyOf(c)
	return &domain.SkyClient{UserHash: body.Env.UserID, Credentials: body.Credentials, Named: len(body.ClusterNames) > 0}
}

// skyWarning names a flag, or the settings of the client's own config file, that a request goes without.
// The client copies the settings of --config into the task too, where they count.
func skyWarning(c echo.Context) string {
	body := skyBodyOf(c)
	if body.Graceful {
		return rest.MarkWarning + "--graceful has no effect; docs/buckets.md says when a cached mount's writes reach their bucket.\n"
	} else if body.Task == nil {
		return ""
	}
	var unread []string
	for _, section := range []string{"slurm", "kubernetes", "ssh", "docker"} {
		var settings map[string]json.RawMessage
		if json.Unmarshal(body.Config[section], &settings) != nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			if !bytes.Contains(body.Task, []byte(" "+key+":")) {
				unread = append(unread, section+"."+key)
			}
		}
	}
	if len(unread) == 0 {
		return ""
	}
	return rest.MarkWarning + "The server does not read " + domain.Some(unread, ", ") +
		" from this client's config file; set that on the server, or under config in the task.\n"
}

// skyRemark is the log of a request that was answered at once, where SkyPilot's client prints that and nothing of its own.
func skyRemark(c echo.Context, r domain.Request) string {
	var ids []json.Number
	switch {
	case !fromSky(c) || r.Error != nil:
	case r.Params.Sky != nil && r.Params.Sky.Credentials && needsPickles(c) && string(r.Result) != "[]":
		return rest.MarkWarning + "For the infra and resources columns, --ip and SSH entries, " + upgradeAdvice + ".\n"
	case r.Name != "sky.jobs.cancel" || json.Unmarshal(r.Result, &ids) != nil:
	case len(ids) == 0:
		return "No unfinished job to cancel.\n"
	case len(ids) == 1:
		return fmt.Sprintf("Job %s is being cancelled.\n", ids[0])
	default:
		return fmt.Sprintf("%d jobs are being cancelled.\n", len(ids))
	}
	return ""
}

// listRequestRoutes lists the routes from which SkyPilot's client takes a request's id, each as "POST /path".
func (t table) listRequestRoutes() map[string]bool {
	routes := map[string]bool{}
	for _, r := range t.described() {
		startsPools := strings.HasPrefix(r.Path, rest.PathPools) && (strings.HasSuffix(r.Path, "/deploy") || strings.HasSuffix(r.Path, "/down"))
		routes[r.Method+" "+r.Path] = r.MakesRequest() || startsPools
	}
	for _, route := range []string{"GET /api/get", "GET /api/stream", "POST /provision_logs"} {
		delete(routes, route)
	}
	return routes
}

// refuseSky gives SkyPilot's client a refusal as a request that has failed, since of an HTTP
// error it shows only the status. It reports whether it has answered.
func (s *server) refuseSky(c echo.Context, err error) bool {
	if !fromSky(c) {
		return false
	}
	request := c.Request()
	failure := &domain.Error{Kind: domain.KindOf(err), Message: err.Error()}
	if errors.Is(err, echo.ErrNotFound) || errors.Is(err, echo.ErrMethodNotAllowed) {
		cred, err := s.identify(request)
		if failure = unserved(request); failure == nil || err != nil {
			return false
		}
		c.Set(credentialKey, cred)
	} else if failure.Kind == "" || c.Get(credentialKey) == nil || !s.requestRoutes()[request.Method+" "+c.Path()] {
		return false
	}
	name := strings.ReplaceAll(strings.ToValidUTF8(request.URL.EscapedPath(), ""), "/", ".")
	r, err := newRequest(c, domain.RequestName("sky"+name[:min(len(name), 80)]))
	if err != nil {
		return false
	}
	var text string
	r.Error = failure
	if strings.HasSuffix(request.URL.Path, "logs") && !strings.HasSuffix(request.URL.Path, "download_logs") {
		// The reply is a log, and with --no-follow the client asks for no result.
		text = skyWording(failure.Message) + "\n"
		if failure.Kind == domain.ErrNotFound && (c.Path() == "/logs" || c.Path() == "/jobs/logs") {
			r.Error, r.Result = nil, json.RawMessage(exitNotFound)
		} else if c.Path() == "/logs" {
			text = ""
		}
	}
	// The call's context has ended with its handler.
	if _, err := s.Store.Admit(context.WithoutCancel(request.Context()), store.Admission{Request: r}); err != nil {
		return false
	}
	c.Response().Header().Set(rest.HeaderRequestID, r.ID)
	return c.String(http.StatusOK, text) == nil
}

// exitNotFound is the exit code of `sky logs` for a job that does not exist.
const exitNotFound = "102"

// unserved says why Aloft lacks a route. It is nil where SkyPilot's client expects its answer at once.
func unserved(r *http.Request) *domain.Error {
	area, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	why := "docs/skypilot.md lists what is missing"
	switch area {
	case "api", "users", "auth", "ssh_node_pools":
		return nil
	case "serve":
		why = "it runs clusters and jobs, and has no SkyServe; run a server as a job with resources.ports"
	case "recipes":
		why = "it keeps no recipes; launch the task's file"
	case "local_up", "local_down":
		why = "it needs no Kubernetes on the server's machine; a task without an infra may run there as it is"
	case "kubernetes_label_gpus":
		why = "it changes no node; label them with NVIDIA's GPU Feature Discovery, or with skypilot.co/accelerator"
	case "debug":
		why = "make a dump with `aloft debug-dump`"
	}
	return domain.Errorf(domain.ErrNotSupported, "Aloft does not serve %s %.80q: %s", r.Method, r.URL.Path, why)
}
