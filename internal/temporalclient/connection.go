package temporalclient

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/aloft-run/aloft/internal/config"
)

const (
	connectTimeout = 5 * time.Second
	// longestPause is between two attempts to connect. gRPC's own is two minutes, and the SDK's ten seconds.
	longestPause = time.Second
	// pingAfter finds a connection that went silent. Temporal drops a client that pings more often than every 10 s.
	pingAfter = 15 * time.Second
)

// target has the name looked up at each attempt. gRPC's resolver would keep a restarted
// container's old address for 30 s, and after failed look-ups would pause for up to two minutes.
func target(settings config.Temporal) string { return "passthrough:///" + settings.Address }

// Connect returns a bare connection, which is made at the first call. Calls fail at once while Temporal is down.
func Connect(settings config.Temporal, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	options, err := dialOptions(settings, zap.NewNop())
	if err != nil {
		return nil, err
	}
	// A gateway in front of Temporal may route by this header, which the SDK sets too.
	route := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		return call(metadata.AppendToOutgoingContext(ctx, "temporal-namespace", Namespace(settings)), method, req, reply, conn, opts...)
	}
	return grpc.NewClient(target(settings), append(append(options, grpc.WithChainUnaryInterceptor(route)), more...)...)
}

func dialOptions(settings config.Temporal, log *zap.Logger) ([]grpc.DialOption, error) {
	options, err := security(settings, log)
	return append(options,
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: longestPause / 10, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: connectTimeout, PermitWithoutStream: true}),
	), err
}

// patience holds calls back while there is no connection. Were they to fail, the
// SDK would pause ever longer between tries, and be up to 10 s late for Temporal's return.
type patience struct {
	address string
	log     *zap.Logger
	down    atomic.Bool
}

func (p *patience) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if method == grpc_health_v1.Health_Check_FullMethodName {
		return call(ctx, method, req, reply, conn, opts...)
	}
	waited := false
	for state := conn.GetState(); state != connectivity.Ready && state != connectivity.Shutdown; state = conn.GetState() {
		if state == connectivity.TransientFailure {
			p.lost()
		}
		conn.Connect()
		waited = true
		if !conn.WaitForStateChange(ctx, state) {
			break
		}
	}
	if conn.GetState() == connectivity.Ready && p.down.CompareAndSwap(true, false) {
		p.log.Info("connected to Temporal", zap.String("address", p.address))
	}
	// A poll that waited ends as one that found no task, and the SDK makes the next at once. Sent on, it
	// might have too little time left, which Temporal refuses with an error that stops the worker.
	if waited && isPoll(method) && !errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	if err := ctx.Err(); waited && err != nil {
		return status.Errorf(status.FromContextError(err).Code(), "%v at %s", ErrDown, p.address)
	}
	return call(ctx, method, req, reply, conn, opts...)
}

func (p *patience) lost(cause ...zap.Field) {
	if p.down.CompareAndSwap(false, true) {
		p.log.Warn("cannot connect to Temporal; work waits for it", append(cause, zap.String("address", p.address))...)
	}
}

func isPoll(method string) bool {
	return strings.HasPrefix(method, "/"+workflowservice.WorkflowService_ServiceDesc.ServiceName+"/Poll") && strings.HasSuffix(method, "TaskQueue")
}
