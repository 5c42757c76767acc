package temporalclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/aloft-run/aloft/internal/config"
)

func usesTLS(s config.Temporal) bool {
	return s.TLS || s.CAFile != "" || s.CertFile != "" || s.ServerName != "" || s.APIKeyFile != ""
}

// security reads the files that the settings name, and returns the options that use them.
func security(s config.Temporal, log *zap.Logger) ([]grpc.DialOption, error) {
	if !usesTLS(s) {
		return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, nil
	}
	files, err := follow(log, func() (*tls.Config, error) { return readTLS(s) })
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport{credentials.NewTLS(nil), files}),
		grpc.WithAuthority(s.ServerName), // the name that gRPC verifies; empty is the address's
	}
	if s.APIKeyFile == "" {
		return options, nil
	}
	key, err := follow(log, func() (string, error) { return readAPIKey(s.APIKeyFile) })
	return append(options, grpc.WithPerRPCCredentials(bearer{key})), err
}

func readTLS(s config.Temporal) (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CAFile != "" {
		text, err := os.ReadFile(s.CAFile)
		if err != nil {
			return nil, fmt.Errorf("temporal.ca_file: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("temporal.ca_file: %s holds no certificate in PEM form", s.CAFile)
		}
	}
	if s.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("temporal.cert_file and temporal.key_file: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

func readAPIKey(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("temporal.api_key_file: %w", err)
	}
	key := strings.TrimSpace(string(text))
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("temporal.api_key_file: %s must hold the key and nothing else", path)
	}
	return key, nil
}

// follow returns a function that reads anew at each call. While reading fails, as when a certificate
// has been replaced and its key not yet, that gives the last good value. Only the first read must succeed.
func follow[T any](log *zap.Logger, read func() (T, error)) (func() T, error) {
	last, err := read()
	var mu sync.Mutex // guards last and failing
	var failing bool
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		next, err := read()
		if err == nil {
			last = next
		} else if !failing {
			log.Warn("cannot read Temporal's credentials again; using the last ones", zap.Error(err))
		}
		failing = err != nil
		return last
	}, err
}

// transport is TLS with the files as they are at each handshake.
type transport struct {
	credentials.TransportCredentials
	current func() *tls.Config
}

func (t transport) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(t.current()).ClientHandshake(ctx, authority, conn)
}

func (t transport) Clone() credentials.TransportCredentials { return t }

// bearer sends the API key as it is at each call.
type bearer struct{ key func() string }

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + b.key()}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }
