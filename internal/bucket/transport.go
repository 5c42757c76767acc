package bucket

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	connectTimeout = 5 * time.Second
	// stallTimeout is how long a connection may move no byte. A whole call has no limit, since an object has any size.
	stallTimeout = time.Minute
)

func transport(ca string, publicOnly bool) *http.Transport {
	// The address is judged as it is dialled, so that a name cannot resolve to one thing when checked and another when used.
	dialer := net.Dialer{Timeout: connectTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return permit(to.Addr(), publicOnly)
	}}
	roots := authorities()
	if ca != "" {
		roots = roots.Clone()
		roots.AppendCertsFromPEM([]byte(ca))
	}
	t := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		// An object that is stored compressed is copied as it is.
		DisableCompression: true, MaxIdleConnsPerHost: 2 * atOnce, IdleConnTimeout: stallTimeout / 2,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return waits.ImpatientConn{Conn: conn, Limit: stallTimeout}, nil
		},
	}
	if !publicOnly { // a proxy would dial what we cannot judge
		t.Proxy = http.ProxyFromEnvironment
	}
	return t
}

// authorities are the machine's or, in an image that has none, Mozilla's.
var authorities = sync.OnceValue(func() *x509.CertPool {
	if pool, err := x509.SystemCertPool(); err == nil && !pool.Equal(x509.NewCertPool()) {
		return pool
	}
	pool := x509.NewCertPool()
	for root := range bundle.Roots() {
		if cert, err := x509.ParseCertificate(root.Certificate); err == nil {
			pool.AddCertWithConstraint(cert, root.Constraint)
		}
	}
	return pool
})

// notPublic are the ranges for private use, or that lead into them, which netip has no name for.
var notPublic = []string{"0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "::/96", "64:ff9b::/32", "2002::/16", "fec0::/10"}

func permit(addr netip.Addr, publicOnly bool) error {
	addr = addr.Unmap().WithZone("")
	if addr.IsLinkLocalUnicast() {
		return domain.Errorf(domain.ErrInvalid, "the bucket's endpoint has a link-local address, which Aloft never calls; give the storage service's own")
	}
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	if publicOnly && (!addr.IsGlobalUnicast() || addr.IsPrivate() || slices.ContainsFunc(notPublic, within)) {
		return domain.Errorf(domain.ErrNotSupported, "the bucket's endpoint is on a private network, where the server goes only for admins; ask one to list it under buckets.endpoints")
	}
	return nil
}
