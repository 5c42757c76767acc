package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	// defaultMaxSSHSessions is the cap on open sessions unless an admin sets one.
	defaultMaxSSHSessions = 10_000
	nodeDialTimeout       = 30 * time.Second
)

// ending is why a session is over.
type ending struct {
	code   int    // of the close frame
	reason string // for the user: the cause first, since the end may be cut
	label  string // for the metrics
}

var (
	clientClosed = ending{websocket.CloseNormalClosure, "", "ClientClosed"}
	shuttingDown = ending{websocket.CloseGoingAway, "the server is shutting down; connect again when it is back", "ServerShutdown"}
)

func refusal(code int, format string, args ...any) *ending {
	return &ending{code, fmt.Sprintf(format, args...), "Refused"}
}

// sshProxy joins a WebSocket to the SSH port of a node's agent. Past the token and
// the origin, it refuses after the upgrade, as SkyPilot does, and so can give a reason.
func (s *server) sshProxy(c echo.Context) error {
	var refused error
	upgrader := websocket.Upgrader{
		ReadBufferSize: tunnelBufferSize / 2,
		// Its own check of the origin stands: a page from another host gets no session.
		Error: func(_ http.ResponseWriter, _ *http.Request, status int, cause error) {
			problem := fmt.Sprintf("%v; this route is a WebSocket, which `aloft ssh` opens, and a proxy in front must pass upgrades on", cause)
			if status == http.StatusForbidden {
				problem = "the Origin header names another host; pages of other sites may not open SSH sessions"
			}
			refused = echo.NewHTTPError(status, problem)
		},
	}
	ws, err := upgrader.Upgrade(c.Response(), c.Request(), c.Response().Header())
	if err != nil {
		return refused // nil if the client has gone
	}
	c.Response().Status = http.StatusSwitchingProtocols
	t := &tunnel{ws: ws, metrics: s.Metrics}
	closed := s.Metrics.SessionOpened()
	end := signedOut(c, s.runTunnel(c, t))
	closed(end.label)
	s.Log.Debug("an SSH session ended", zap.String("user", caller(c).Name), zap.String("label", end.label), zap.String("reason", end.reason))
	t.close(end)
	return nil
}

func (s *server) runTunnel(c echo.Context, t *tunnel) ending {
	defer s.sshSessions.Add(-1)
	if most := cmp.Or(int64(s.MaxSSHSessions), defaultMaxSSHSessions); s.sshSessions.Add(1) > most {
		return *refusal(websocket.CloseTryAgainLater, "the server's limit of %d SSH sessions is reached; close one, or have api_server.max_ssh_sessions raised", most)
	}
	version, err := strconv.Atoi(cmp.Or(c.QueryParam("client_version"), "0"))
	if err != nil {
		return *refusal(websocket.CloseInternalServerErr, "client_version is %.20q; give a whole number", c.QueryParam("client_version"))
	}
	t.framed = version > rest.LastUnframedVersion
	a, rank, refused := s.findNode(c)
	if refused != nil {
		return *refused
	}

	ctx, labels := c.Request().Context(), s.Fleet.Traits(a.Placement.Kind).SSHProxy
	node, err := s.dialNode(ctx, a, rank)
	switch {
	case err == nil:
		return t.run(ctx, node, ending{
			websocket.CloseInternalServerErr, "the node closed the connection; `aloft status` shows whether the cluster is still up",
			cmp.Or(labels.Disconnected, "SSHToNodeDisconnected"),
		})
	case ctx.Err() != nil:
		return shuttingDown
	case domain.KindOf(err) == domain.ErrNeedsLogin:
		return *refusal(rest.CloseNeedsLogin, "the cluster's site needs a login; run `aloft login %s`", a.Placement.Site)
	}
	s.Log.Warn("cannot reach a node for SSH", zap.String("cluster", a.ClusterName), zap.Int("rank", rank), zap.Error(err))
	return ending{websocket.CloseInternalServerErr, "cannot reach the node: " + err.Error(), cmp.Or(labels.Unreachable, "NodeUnreachable")}
}

// findNode returns the running node that a call asks for. The store's own messages are too long for a close frame.
func (s *server) findNode(c echo.Context) (a domain.Allocation, rank int, refused *ending) {
	const failed = websocket.CloseInternalServerErr
	name, hash := c.QueryParam("cluster_name"), c.QueryParam("cluster_hash")
	cluster, err := s.usableCluster(c.Request().Context(), caller(c), name)
	noteOutcome(c.Request().Context(), err)
	switch kind := domain.KindOf(err); {
	case kind == domain.ErrInvalid:
		return a, 0, refusal(failed, "cluster_name is not a valid cluster name: %.64q", name)
	case kind == domain.ErrNoCluster:
		return a, 0, refusal(failed, "cluster %s does not exist; see `aloft status`", name)
	case kind == domain.ErrForbidden:
		return a, 0, refusal(rest.CloseForbidden, "%v", err)
	case errors.Is(err, context.Canceled):
		return a, 0, &shuttingDown
	case err != nil:
		return a, 0, refusal(failed, "the server failed: %v", err)
	case hash != "" && hash != cluster.ID:
		return a, 0, refusal(failed, "another cluster has this name now; run `aloft status` to renew its host entry")
	case cluster.Allocation != nil && cluster.Allocation.State.Live() && cluster.Allocation.State != domain.AllocationRunning:
		return a, 0, refusal(failed, "cluster %s is not up: it is still waiting for its nodes", name)
	case cluster.Allocation == nil || cluster.Allocation.State != domain.AllocationRunning:
		return a, 0, refusal(failed, "cluster %s is not up; `aloft start` brings it back", name)
	}
	a = *cluster.Allocation
	if traits := s.Fleet.Traits(a.Placement.Kind); c.Path() != rest.PathSSHProxy && c.Path() != traits.SSHProxy.Path {
		return a, 0, refusal(failed, "the cluster runs on %s, which %s does not serve; use %s", traits.Kind, c.Path(), rest.PathSSHProxy)
	}
	worker := cmp.Or(c.QueryParam("worker"), "0")
	if rank, err = strconv.Atoi(worker); err != nil || rank < 0 || rank >= len(a.Nodes) {
		return a, 0, refusal(failed, "worker %.20q is out of range: the head is 0, and the last node is %d", worker, len(a.Nodes)-1)
	}
	return a, rank, nil
}

func (s *server) dialNode(ctx context.Context, a domain.Allocation, rank int) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, nodeDialTimeout)
	defer cancel()
	return s.Links.Dial(ctx, a, rank)
}
