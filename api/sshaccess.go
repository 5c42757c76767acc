package api

import (
	"context"
	"encoding/pem"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"
	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// liveCluster returns the cluster that has the name now, if the user may touch it.
func (s *server) liveCluster(ctx context.Context, user domain.User, name string) (domain.Cluster, error) {
	if err := domain.CheckClusterName(name); err != nil {
		return domain.Cluster{}, err
	}
	cluster, err := s.Store.LiveCluster(ctx, name)
	if err != nil {
		return cluster, err
	}
	return cluster, s.authorize(ctx, user, ownedCluster(cluster))
}

// usableCluster is like liveCluster, for a shell.
func (s *server) usableCluster(ctx context.Context, user domain.User, name string) (domain.Cluster, error) {
	cluster, err := s.liveCluster(ctx, user, name)
	if err != nil {
		return cluster, err
	}
	return cluster, s.authorizeUse(ctx, user, cluster)
}

// sshAccess never answers through a request, whose row would keep the private key.
func (s *server) sshAccess(c echo.Context) error {
	ctx := c.Request().Context()
	cluster, err := s.usableCluster(ctx, caller(c), c.QueryParam("cluster_name"))
	if err != nil {
		return err
	}
	access := rest.SSHAccess{ClusterName: cluster.Name, ClusterHash: cluster.ID, Status: cluster.Status, NodeIPs: []string{}, Ports: []task.PortRange{}}
	if access.UserKey, access.HostKey, err = s.sshKeys(ctx, cluster); err != nil {
		return err
	}
	if p := cluster.Placement; p != nil {
		spec, err := s.Store.Task(ctx, cluster.TaskID)
		if err != nil {
			return err
		}
		access.Nodes, access.Ports = p.Nodes, append(access.Ports, spec.Task.Candidates[p.Candidate].Ports...)
	}
	if a := cluster.Allocation; a != nil {
		for _, node := range a.Nodes {
			access.NodeIPs = append(access.NodeIPs, node.IP)
		}
	}
	c.Response().Header().Set(echo.HeaderCacheControl, "no-store")
	return c.JSON(http.StatusOK, access)
}

func (s *server) sshKeys(ctx context.Context, cluster domain.Cluster) (user, host string, err error) {
	seed, err := s.Store.ClusterSeed(ctx, cluster.ID)
	if err != nil {
		return "", "", err
	}
	keys, err := agentapi.DeriveKeys(seed)
	if err != nil {
		return "", "", err
	}
	private, err := ssh.MarshalPrivateKey(keys.User, "aloft "+cluster.Name)
	if err != nil {
		return "", "", err
	}
	public, err := ssh.NewPublicKey(keys.Host.Public())
	if err != nil {
		return "", "", err
	}
	return string(pem.EncodeToMemory(private)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), nil
}
