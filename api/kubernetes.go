package api

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/task"
)

func (s *server) surveyKubernetes(name domain.RequestName) func(echo.Context, rest.KubernetesBody) error {
	return func(c echo.Context, body rest.KubernetesBody) error {
		in := task.Infra{Provider: task.Kubernetes, Region: body.Context}
		if pool, ok := strings.CutPrefix(body.Context, domain.PoolContext); ok || body.IsSSH {
			in = task.Infra{Provider: task.SSH, Region: pool}
		}
		if _, err := task.ParseInfra(in.String()); err != nil {
			return err
		}
		return s.inquireWithin(c, "", name, domain.Params{Infra: in.String(), GPU: body.NameFilter, GPUCount: body.QuantityFilter, APIVersion: clientVersion(c)})
	}
}

// contexts lists those that the last check found, usable or not.
func (s *server) contexts(ctx context.Context, user domain.User, w domain.Workspace) ([]string, error) {
	sites, err := s.sitesOf(ctx, user, w)
	names := []string{}
	for _, site := range sites {
		if site.Kind == task.Kubernetes && site.Name != "" {
			names = append(names, site.Name)
		}
	}
	return names, err
}

// allContexts adds the pools that are deployed and allowed.
func (s *server) allContexts(ctx context.Context, user domain.User, w domain.Workspace) ([]string, error) {
	names, err := s.contexts(ctx, user, w)
	if err != nil {
		return nil, err
	}
	hosts, err := s.Store.Hosts(ctx, "")
	if len(hosts) == 0 {
		return names, err
	}
	settings, err := s.Home.ReadPools(filepath.Join(s.Pools.UserHome, ".sky", "config.yaml"))
	if err != nil {
		return nil, invalid("%v", err)
	}
	for _, h := range hosts {
		if settings.Allows(h.Pool) && w.Allows(task.SSH, h.Pool) {
			names = append(names, rest.Region(task.SSH, h.Pool))
		}
	}
	return slices.Compact(names), nil
}

// kubernetesStatus lists what has pods, of all that the user may see.
func (s *server) kubernetesStatus(ctx context.Context, user domain.User, w domain.Workspace) (status rest.KubernetesStatus, err error) {
	shut, err := s.Store.HiddenFrom(ctx, user)
	if err != nil {
		return status, err
	}
	clusters, err := s.Store.Clusters(ctx, store.ClusterFilter{Hidden: shut, OfJobsToo: true})
	if err != nil {
		return status, err
	}
	for _, c := range clusters {
		if a := c.Allocation; a != nil && a.Placement.Kind == task.Kubernetes {
			row := rest.KubernetesCluster{
				Name: c.Name, User: c.Owner.Name, Status: c.Status, ResourcesStr: a.Placement.Size(), LaunchedAt: rest.Seconds(c.LaunchedAt),
			}
			_, row.NameOnCloud = path.Split(a.Handle)
			if status.All = append(status.All, row); c.JobID == 0 {
				status.Unmanaged = append(status.Unmanaged, row)
			}
		}
	}
	page, err := s.jobsPage(ctx, user, rest.JobsQueueBody{AllUsers: true, SkipFinished: true})
	if err != nil {
		return status, err
	}
	for _, row := range page.Jobs {
		if row.Cloud == s.Fleet.Title(task.Kubernetes) {
			status.Jobs = append(status.Jobs, row)
		}
	}
	names, err := s.contexts(ctx, user, w)
	if len(names) == 1 {
		status.Context = &names[0]
	}
	return status, err
}

func (s *server) endpoints(c echo.Context, body rest.EndpointsBody) error {
	port, _ := strconv.Atoi(body.Port.String())
	if body.Port != "" && (port < 1 || port > 65535) {
		return invalid("port is %.40s; give a number from 1 to 65535", body.Port)
	}
	cluster, err := s.liveCluster(c.Request().Context(), caller(c), body.Cluster)
	if err != nil {
		return answer(s, c, domain.RequestEndpoints, struct{}{}, err)
	}
	return s.inquire(c, domain.RequestEndpoints, domain.Params{Names: []string{cluster.ID}, Port: port})
}
