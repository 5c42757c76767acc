// Package temporalclient connects to an outside Temporal, and prepares one for Aloft.
// It tells a wrong setting, which a person must mend, from an outage, which passes.
package temporalclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/aloft-run/aloft/internal/config"
	temporalconfig "github.com/aloft-run/aloft/temporal-config"
)

const askEvery = 250 * time.Millisecond

// ErrDown means that Temporal does not answer, and that no setting is known to be the cause.
var ErrDown = errors.New("no answer from Temporal")

// Options configure [Dial].
type Options struct {
	// Log gets the SDK's warnings and errors, and the rest only if it is at debug level. Nil discards all.
	Log *zap.Logger
	// Metrics gets the SDK's metrics. It may be nil.
	Metrics client.MetricsHandler
}

// Namespace returns the namespace that the settings name, or Aloft's own.
func Namespace(settings config.Temporal) string {
	return cmp.Or(settings.Namespace, temporalconfig.Namespace)
}

// Dial returns a client, or an error that names the setting at fault. It also returns a client if
// Temporal is down; its calls then wait for a connection until their deadline. The SDK's worker does not
// start without Temporal, so call [Await] before starting one.
func Dial(ctx context.Context, settings config.Temporal, o Options) (client.Client, error) {
	log := cmp.Or(o.Log, zap.NewNop())
	options, err := dialOptions(settings, log)
	if err != nil {
		return nil, err
	}
	waiting := &patience{address: settings.Address, log: log}
	if err := Check(ctx, settings); errors.Is(err, ErrDown) {
		waiting.lost(zap.Error(err))
	} else if err != nil {
		return nil, err
	}
	return client.NewLazyClient(client.Options{
		HostPort: target(settings), Namespace: Namespace(settings), Logger: newSDKLogger(log), MetricsHandler: o.Metrics,
		ConnectionOptions: client.ConnectionOptions{DialOptions: append(options, grpc.WithChainUnaryInterceptor(waiting.intercept))},
	})
}

// Await returns once Temporal is fit for Aloft, or has shown that a setting is wrong, or the context has ended.
func Await(ctx context.Context, settings config.Temporal) error {
	return retry(ctx, ErrDown, func() error { return Check(ctx, settings) })
}

// retry repeats try while it fails with passing. If the context ends, the error also has the last such failure.
func retry(ctx context.Context, passing error, try func() error) error {
	var last error
	for {
		err := try()
		if errors.Is(err, passing) {
			last = err
		} else if err == nil || last == nil || ctx.Err() == nil {
			return err
		}
		select {
		case <-time.After(askEvery):
		case <-ctx.Done():
			return fmt.Errorf("%w (gave up: %w)", last, ctx.Err())
		}
	}
}
