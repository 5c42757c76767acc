// Package temporalserver runs a Temporal service and its web UI inside this
// process, on SQLite. Its ports are on loopback and admit only the holder of a
// key that never leaves memory, so other users of the machine cannot reach it.
//
// Linking Temporal's server is slow and costs every process that has it tens of
// megabytes, so no other package imports it.
package temporalserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/sdk/client"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

// Options configure [Start].
type Options struct {
	// Dir holds the databases, and is created if need be. The caller sees to it
	// that only one server uses it at a time.
	Dir string
	// Log gets the warnings and errors of the service and of the SDK, and the
	// rest of their output only if it is at debug level. Nil discards all.
	Log *zap.Logger
	// Metrics gets those of the SDK. It may be nil.
	Metrics client.MetricsHandler
}

// Server is a running Temporal service.
type Server struct {
	service *temporal.ServerFx
	client  client.Client
	ui      *webUI
	ports   ports
	keys    *tlsProvider
	logs    *logs
	stop    sync.Once
}

// Start boots the service and returns once it takes workflows in
// [temporalconfig.Namespace]. The context bounds only the boot.
func Start(ctx context.Context, opts Options) (*Server, error) {
	if opts.Dir == "" {
		return nil, errors.New("start Temporal: no data directory given")
	}
	s := &Server{logs: newLogs(opts.Log)}
	if err := s.start(ctx, opts); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start Temporal: %w", err)
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, opts Options) error {
	namespace, err := temporalconfig.LoadNamespace()
	if err != nil {
		return err
	}
	dbs, err := prepareDatabases(ctx, opts.Dir)
	if err != nil {
		return err
	}
	if err := applyNamespace(ctx, dbs.main.config(), namespace); err != nil {
		return fmt.Errorf("register namespace %q: %w", namespace.Name, err)
	}
	if s.keys, err = newTLSProvider(); err != nil {
		return err
	}
	if s.ports, err = reservePorts(); err != nil {
		return err
	}
	if s.service, err = s.boot(serviceConfig(dbs, s.ports)); err != nil {
		return err
	}

	frontend := s.ports.address(primitives.FrontendService)
	s.ui = &webUI{namespace: namespace.Name, connect: func(options ...grpc.DialOption) (*grpc.ClientConn, error) {
		return grpc.NewClient("passthrough:///"+frontend, append(options, grpc.WithTransportCredentials(credentials.NewTLS(s.keys.client)))...)
	}}
	s.client, err = client.DialContext(ctx, client.Options{
		HostPort:          frontend,
		Namespace:         namespace.Name,
		Logger:            log.NewSdkLogger(s.logs.logger("temporal.sdk")),
		MetricsHandler:    opts.Metrics,
		ConnectionOptions: client.ConnectionOptions{TLS: s.keys.client},
	})
	return err
}

// boot starts Temporal's frontend, history, matching and worker services.
func (s *Server) boot(cfg *config.Config) (*temporal.ServerFx, error) {
	settings, err := loadDynamicConfig()
	if err != nil {
		return nil, err
	}
	// Temporal would otherwise obey OTEL_* variables meant for other programs:
	// it sends traces away, or refuses to start on an exporter it does not know.
	noTraces := fx.Replace([]sdktrace.SpanExporter{})
	service, err := temporal.NewServerFx(fx.Options(temporal.TopLevelModule, noTraces),
		temporal.WithConfig(cfg),
		temporal.ForServices(temporal.DefaultServices),
		// Static hosts need no gossip port, and leave no membership rows for the
		// next boot to wait on.
		temporal.WithStaticHosts(s.ports.hosts()),
		temporal.WithDynamicConfigClient(settings),
		temporal.WithTLSConfigFactory(s.keys),
		// Whoever completes the TLS handshake is this process.
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithLogger(s.logs.logger("temporal")),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
	)
	if err != nil {
		return nil, err
	}
	if err := service.Start(); err != nil {
		return nil, err
	}
	return service, nil
}

// Client returns a connected client for [temporalconfig.Namespace]. [Server.Stop] closes it.
func (s *Server) Client() client.Client { return s.client }

// UI returns Temporal's web UI, which serves [UIPath] and the paths below it.
// It authenticates nobody, and lets its user read and end any workflow: mount
// it for admins only.
func (s *Server) UI() http.Handler { return s.ui }

// Stop ends the service; stop the workers first. It may be called again.
// Temporal keeps its database handles until the process exits, with every
// transaction already on disk.
func (s *Server) Stop() {
	s.stop.Do(func() {
		s.logs.mute()
		if s.ui != nil {
			s.ui.close()
		}
		if s.client != nil {
			s.client.Close()
		}
		if s.service != nil {
			if err := s.service.Stop(); err != nil {
				s.logs.base.Warn("Temporal did not stop cleanly", zap.Error(err))
			}
		}
	})
}
