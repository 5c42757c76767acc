package temporalserver

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"go.temporal.io/server/common/rpc/encryption"
)

const tlsServerName = "temporal.aloft.invalid"

// tlsProvider gives both ends of every connection the same self-signed
// certificate, made at boot, and has each demand it of the other.
type tlsProvider struct {
	server, client *tls.Config
}

func newTLSProvider() (*tlsProvider, error) {
	cert, err := selfSigned()
	if err != nil {
		return nil, fmt.Errorf("make a TLS certificate: %w", err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(cert.Leaf)
	return &tlsProvider{
		server: &tls.Config{
			MinVersion:   tls.VersionTLS13,
			Certificates: []tls.Certificate{cert},
			ClientAuth:   tls.RequireAndVerifyClientCert,
			ClientCAs:    trusted,
		},
		client: &tls.Config{
			MinVersion:   tls.VersionTLS13,
			Certificates: []tls.Certificate{cert},
			RootCAs:      trusted,
			ServerName:   tlsServerName,
		},
	}, nil
}

func selfSigned() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		DNSNames: []string{tlsServerName},
		// The key dies with the process, so dates would add only a way for a
		// clock change to cut the server off from itself.
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}, err
}

func (p *tlsProvider) GetInternodeServerConfig() (*tls.Config, error) { return p.server, nil }
func (p *tlsProvider) GetInternodeClientConfig() (*tls.Config, error) { return p.client, nil }
func (p *tlsProvider) GetFrontendServerConfig() (*tls.Config, error)  { return p.server, nil }
func (p *tlsProvider) GetFrontendClientConfig() (*tls.Config, error)  { return p.client, nil }

func (p *tlsProvider) GetRemoteClusterClientConfig(string) (*tls.Config, error) {
	return p.client, nil
}

func (*tlsProvider) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
