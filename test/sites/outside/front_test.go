//go:build sites

package outside

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
)

const frontName = "temporal.test"

// authority issues certificates.
type authority struct {
	t    *testing.T
	root tls.Certificate
	file string // of its own certificate
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t}
	a.root = a.issue(&x509.Certificate{Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true})
	a.file, _ = save(t, t.TempDir(), a.root)
	return a
}

func (a *authority) issue(template *x509.Certificate) tls.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	parent, signer := a.root.Leaf, a.root.PrivateKey
	if parent == nil {
		parent, signer = template, private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	require.NoError(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(a.t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func (a *authority) client(name string) tls.Certificate {
	return a.issue(&x509.Certificate{Subject: pkix.Name{CommonName: name}})
}

func save(t *testing.T, dir string, c tls.Certificate) (certFile, keyFile string) {
	key, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	require.NoError(t, err)
	return write(t, filepath.Join(dir, "cert.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}))),
		write(t, filepath.Join(dir, "key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func write(t *testing.T, path, text string) string {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// front stands before the development server, and gives it the TLS and the authentication that it lacks.
type front struct {
	*httptest.Server
	address string
	// judge says how to answer a call; OK passes it on.
	judge atomic.Pointer[func(*http.Request) codes.Code]
}

func startFront(t *testing.T, backend string, ca *authority, clients tls.ClientAuthType) *front {
	plain := &http.Transport{Protocols: new(http.Protocols)}
	plain.Protocols.SetUnencryptedHTTP2(true)
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: backend}) },
		Transport: plain, ErrorLog: quiet,
	}
	f := new(front)
	f.allow(func(*http.Request) codes.Code { return codes.OK })
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := (*f.judge.Load())(r); code != codes.OK {
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
			w.Header().Set("Grpc-Message", "Request unauthorized.")
			return
		}
		// A gRPC error is one frame, which the proxy would split in two.
		reply := httptest.NewRecorder()
		proxy.ServeHTTP(reply, r)
		for name, values := range reply.Header() {
			if name != "Trailer" && name != "Content-Length" {
				w.Header()[name] = values
			}
		}
		if reply.Body.Len() > 0 {
			_, _ = reply.Body.WriteTo(w)
			_ = http.NewResponseController(w).Flush()
		}
	}))
	trusted := x509.NewCertPool()
	trusted.AddCert(ca.root.Leaf)
	f.EnableHTTP2, f.Config.ErrorLog = true, quiet
	f.TLS = &tls.Config{Certificates: []tls.Certificate{ca.issue(&x509.Certificate{DNSNames: []string{frontName}})}, ClientAuth: clients, ClientCAs: trusted}
	f.StartTLS()
	f.address = f.Listener.Addr().String()
	t.Cleanup(func() { f.CloseClientConnections(); f.Close(); plain.CloseIdleConnections() })
	return f
}

func (f *front) allow(judge func(*http.Request) codes.Code) { f.judge.Store(&judge) }

// only lets through the calls of which wanted holds.
func (f *front) only(wanted func(*http.Request) bool) {
	f.allow(func(r *http.Request) codes.Code {
		if wanted(r) {
			return codes.OK
		}
		return codes.PermissionDenied
	})
}
