package api

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

// skySSHUser is the name in the client's SSH entries. An agent takes any.
const skySSHUser = "aloft"

// skyHandle is the JSON form of the client's CloudVmRayResourceHandle.
type skyHandle struct {
	Name        string        `json:"cluster_name"`
	NameOnCloud string        `json:"cluster_name_on_cloud"`
	Nodes       int           `json:"launched_nodes"`
	Resources   *skyResources `json:"launched_resources"`
	// IPs and Ports are those of the agents, by rank, and nil unless it is up. Except on
	// Slurm, the client's SSH entries reach each agent by way of the head's.
	IPs     [][2]string `json:"stable_internal_external_ips"`
	Ports   []int       `json:"stable_ssh_ports"`
	SSHUser string      `json:"ssh_user"`
}

// skyResources is a task's resources section. The client fails on a key that it does not know.
type skyResources struct {
	Infra        string             `json:"infra"`
	InstanceType string             `json:"instance_type"`
	CPUs         float64            `json:"cpus,omitempty"`
	Memory       float64            `json:"memory,omitempty"`
	Accelerators map[string]float64 `json:"accelerators,omitempty"`
}

type skyCredentials struct {
	User string `json:"ssh_user"`
	Key  string `json:"ssh_private_key_content"`
}

func skyResourcesOf(p domain.Placement) *skyResources {
	r := &skyResources{Infra: p.Infra(), CPUs: p.CPUs, Memory: p.MemoryGB}
	if p.Kind == task.Local { // which the client does not know
		r.Infra = task.SSH + "/" + task.Local
	}
	r.InstanceType = fmt.Sprintf("%sCPU--%sGB", strconv.FormatFloat(p.CPUs, 'f', -1, 64), strconv.FormatFloat(p.MemoryGB, 'f', -1, 64))
	if p.GPUs > 0 {
		r.Accelerators = map[string]float64{p.GPU: p.GPUs}
	}
	return r
}

func skyHandleOf(c domain.Cluster) skyHandle {
	h := skyHandle{Name: c.Name, NameOnCloud: c.Name, SSHUser: skySSHUser}
	if c.Placement != nil {
		h.Nodes, h.Resources = c.Placement.Nodes, skyResourcesOf(*c.Placement)
	}
	if a := c.Allocation; a != nil && a.State == domain.AllocationRunning {
		for _, node := range a.Nodes {
			host, service, _ := net.SplitHostPort(node.Addr) // an agent has reported it
			port, _ := strconv.Atoi(service)
			h.IPs, h.Ports = append(h.IPs, [2]string{node.IP, host}), append(h.Ports, port)
		}
	}
	return h
}

// skyResult returns a request's result as SkyPilot's client decodes it. What it adds is never stored.
func (s *server) skyResult(c echo.Context, r domain.Request) (json.RawMessage, error) {
	switch r.Name {
	case domain.RequestLaunch, domain.RequestExec, domain.RequestStart:
		return s.skyLaunched(c, r)
	case domain.RequestRefresh:
		return s.skyClusters(c, r)
	case domain.RequestJobsLaunch:
		return edit(r.Result, func(launched fields) error {
			var id int
			if clientVersion(c) >= jobListsSince && json.Unmarshal(launched["job_id"], &id) == nil { // a sweep's is a list already
				launched["job_id"] = fmt.Appendf(nil, "[%d]", id)
			}
			return setField(launched, "handle", noHandle(c))
		})
	case "sky.jobs.queue":
		return editEach(r.Result, skyJob)
	case "sky.jobs.queue_v2":
		return edit(r.Result, func(page fields) error { return page.editEach("jobs", skyJob) })
	case "sky.jobs.pool_status":
		return editEach(r.Result, func(pool fields) error {
			return pool.editEach("replica_info", func(worker fields) error { return setField(worker, "handle", noHandle(c)) })
		})
	}
	return r.Result, nil
}

// noHandle is null, which an older client takes only as a pickle.
func noHandle(c echo.Context) *string {
	if needsPickles(c) {
		return new(pickledNone)
	}
	return nil
}

func (s *server) skyLaunched(c echo.Context, r domain.Request) (json.RawMessage, error) {
	handle, err := json.Marshal(noHandle(c))
	if r.ClusterID != "" && !needsPickles(c) { // a dry run has no cluster
		var cluster domain.Cluster
		if cluster, err = s.Store.Cluster(c.Request().Context(), r.ClusterID); err == nil {
			handle, err = json.Marshal(skyHandleOf(cluster))
		}
	}
	if err != nil || r.Name == domain.RequestStart {
		return handle, err
	}
	return edit(r.Result, func(launched fields) error { return setField(launched, "handle", json.RawMessage(handle)) })
}

// skyCluster is a row of /status.
type skyCluster struct {
	rest.Cluster
	Handle      *skyHandle      `json:"handle"`
	Credentials *skyCredentials `json:"credentials,omitempty"`
}

func (s *server) skyClusters(c echo.Context, r domain.Request) (json.RawMessage, error) {
	var rows []skyCluster
	if err := json.Unmarshal(r.Result, &rows); err != nil || r.Params.Sky == nil {
		return r.Result, err
	}
	// SkyPilot lists no worker of a pool, and `sky down --all` takes down what is listed.
	rows = slices.DeleteFunc(rows, func(row skyCluster) bool { return row.Pool != "" && !r.Params.Sky.Named })
	ctx, user := c.Request().Context(), caller(c)
	if len(rows) == 0 {
		return json.RawMessage("[]"), nil
	}
	live, err := s.clustersOfRows(ctx, rows)
	if err != nil {
		return nil, err
	}
	_, denied := s.Blocklist.Denial(user.Role, http.MethodGet, rest.PathSSHAccess)
	wantsKeys := r.Params.Sky.Credentials && user.Role.Covers(domain.RoleUser) && !denied
	for i := range rows {
		row := &rows[i]
		if row.UserHash == r.Owner.ID && r.Params.Sky.UserHash != "" {
			row.UserHash = r.Params.Sky.UserHash // or the client takes its user's cluster for someone else's
		}
		cluster, found := live[row.ClusterHash]
		if !found || needsPickles(c) {
			continue
		}
		row.Handle = new(skyHandleOf(cluster))
		if !wantsKeys || row.Handle.IPs == nil || cluster.Owner.ID != user.ID {
			continue
		}
		if err := s.authorizeUse(ctx, user, cluster); domain.KindOf(err) == domain.ErrForbidden {
			continue
		} else if err != nil {
			return nil, err
		}
		row.Credentials = &skyCredentials{User: skySSHUser}
		if row.Credentials.Key, _, err = s.sshKeys(ctx, cluster); err != nil {
			return nil, err
		}
	}
	return json.Marshal(rows)
}

// clustersOfRows returns, by id, clusters among which are those of the rows that still exist.
func (s *server) clustersOfRows(ctx context.Context, rows []skyCluster) (map[string]domain.Cluster, error) {
	filter := store.ClusterFilter{OfJobsToo: true}
	if len(rows) <= maxListed {
		for _, row := range rows {
			filter.Names = append(filter.Names, row.Name)
		}
	}
	clusters, err := s.Store.Clusters(ctx, filter)
	byID := make(map[string]domain.Cluster, len(clusters))
	for _, cluster := range clusters {
		byID[cluster.ID] = cluster
	}
	return byID, err
}

// skyCosts gives the rows of /cost_report the resources that the client prices.
func skyCosts(rows []rest.ClusterCost) []skyCost {
	shaped := make([]skyCost, len(rows))
	for i, row := range rows {
		shaped[i] = skyCost{row, skyResourcesOf(row.Placement)}
	}
	return shaped
}

type skyCost struct {
	rest.ClusterCost
	Resources *skyResources `json:"resources"`
}

// skyJob mends a row of the queue. The client fails on a whole queue if one has no metadata, or a fraction of a GPU.
func skyJob(job fields) error {
	job["metadata"] = json.RawMessage("{}")
	var gpus map[string]float64
	if job["accelerators"] == nil {
		return nil
	}
	if err := json.Unmarshal(job["accelerators"], &gpus); err != nil {
		return err
	}
	for name, count := range gpus {
		gpus[name] = math.Ceil(count)
	}
	return setField(job, "accelerators", gpus)
}

// sharedCommand matches the advice to run a command that both CLIs have.
var sharedCommand = regexp.MustCompile("`aloft ((?:check|status|queue|logs|launch|exec|start|stop|down|cancel|autostop|show-gpus|" +
	"jobs (?:launch|queue|logs|cancel|pool)|api (?:status|cancel)|ssh (?:up|down)|storage|volumes)[ `])")

func skyWording(text string) string { return sharedCommand.ReplaceAllString(text, "`sky $1") }

// These exceptions are raised for SkyPilot's client alone.
const (
	skyTimeout    domain.ErrorKind = "TimeoutError"
	skyNeedsLogin domain.ErrorKind = "InvalidCloudCredentials"
)

// skyError names an error by an exception that SkyPilot's client has, and that its own server would raise.
func skyError(e *domain.Error) *domain.Error {
	kind := e.Kind
	switch kind {
	case domain.ErrNotFound, domain.ErrTooLarge:
		kind = domain.ErrInvalid
	case domain.ErrNeedsLogin:
		kind = skyNeedsLogin
	}
	return &domain.Error{Kind: kind, Message: skyWording(e.Message)}
}
