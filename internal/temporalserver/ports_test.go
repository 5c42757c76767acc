package temporalserver

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

func checkHealth(ctx context.Context, address string, creds credentials.TransportCredentials) error {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(creds))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return err
}

func TestEveryPortAdmitsOnlyThisBootsKey(t *testing.T) {
	s := startServer(t, Options{Dir: t.TempDir()})
	get(t, s, UIPath+"/api/v1/namespaces") // the UI must open no port either

	other, err := newTLSProvider()
	require.NoError(t, err)
	noKey, otherKey := s.keys.client.Clone(), s.keys.client.Clone()
	noKey.Certificates = nil
	otherKey.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &other.client.Certificates[0], nil
	}
	refused := map[string]credentials.TransportCredentials{
		"no TLS":      insecure.NewCredentials(),
		"no key":      credentials.NewTLS(noKey),
		"another key": credentials.NewTLS(otherKey),
	}

	var checked []string
	for service, port := range s.ports {
		address := s.ports.address(service)
		require.NoError(t, checkHealth(testContext(t), address, credentials.NewTLS(s.keys.client)), service)
		for name, creds := range refused {
			err := checkHealth(testContext(t), address, creds)
			require.Equal(t, codes.Unavailable, status.Code(err), "%s with %s: %v", service, name, err)
		}
		checked = append(checked, fmt.Sprintf("tcp 0100007F:%04X", port))
	}
	if runtime.GOOS == "linux" {
		require.ElementsMatch(t, checked, ownListeners(t), "the process listens on more than these loopback ports")
		s.Stop()
		require.Empty(t, ownListeners(t))
	}
}

// ownListeners returns where this process listens, as /proc spells addresses.
func ownListeners(t *testing.T) []string {
	t.Helper()
	fds, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	own := map[string]bool{}
	for _, fd := range fds {
		if target, err := os.Readlink(fd); err == nil {
			own[target] = true
		}
	}
	const listening = "0A"
	found := map[string]bool{} // a table that changes while it is read may repeat a row
	for _, protocol := range []string{"tcp", "tcp6", "udp", "udp6"} {
		table, err := os.ReadFile("/proc/self/net/" + protocol)
		if os.IsNotExist(err) { // no IPv6
			continue
		}
		require.NoError(t, err)
		for line := range strings.Lines(string(table)) {
			f := strings.Fields(line)
			address, state, inode := f[1], f[3], f[9]
			if own["socket:["+inode+"]"] && (state == listening || strings.HasPrefix(protocol, "udp")) {
				found[protocol+" "+address] = true
			}
		}
	}
	return slices.Collect(maps.Keys(found))
}
