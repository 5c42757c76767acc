package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

// certify makes a new authority, and with it a certificate for 127.0.0.1. All three are PEM.
func certify(t *testing.T) (authority, certificate, key string) {
	encode := func(kind string, der []byte, err error) string {
		require.NoError(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	signer, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	holder, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lab"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, &signer.PublicKey, signer)
	authority = encode("CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{NotAfter: root.NotAfter, IPAddresses: []net.IP{{127, 0, 0, 1}}}, root, &holder.PublicKey, signer)
	certificate = encode("CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(holder)
	return authority, certificate, encode("PRIVATE KEY", der, err)
}

func TestTLSWithAPrivateAuthority(t *testing.T) {
	needPrograms(t, "ssh")
	w := newWorld(t)
	authority, certificate, key := certify(t)
	flags := []string{"--host", "127.0.0.1", "--port", "0", "--tls-cert", w.Write("cert.pem", certificate), "--tls-key", w.Write("key.pem", "")}
	require.Contains(t, w.Spawn(w.Command("aloftd", flags...)).Exits(1).Stderr, "cannot use the certificate")
	w.Write("key.pem", key)
	cmd := w.Command("aloftd", flags...)
	cmd.Env = append(cmd.Env, "ALOFT_INITIAL_ADMIN=ada:"+harness.Password)
	server := w.Spawn(cmd)
	server.ExpectStderr(`"serving"`)
	endpoint := w.Server().Shared
	require.True(t, strings.HasPrefix(endpoint, "https://"), endpoint)
	require.Contains(t, w.Run("api", "start").Stderr, endpoint)

	ada := w.Visitor()
	require.Contains(t, piped(ada, harness.Password, "api", "login", "-e", endpoint, "-u", "ada").Exits(1).Stderr, "--ca-file")
	piped(ada, harness.Password, "api", "login", "-e", endpoint, "-u", "ada", "--ca-file", ada.Write("ca.pem", authority)).Exits(0)
	require.Contains(t, ada.Run(launch("dev", "echo inherited=${ALOFT_INITIAL_ADMIN:-nothing}")...).Stdout, "inherited=nothing")
	require.Equal(t, "hello\n", ada.Run("ssh", "dev", "--", "echo", "hello").Stdout)
	require.Contains(t, w.Run("status", "-u").Stdout, "dev", "the server's own machine needs no login")

	// A renewal counts once both of its files are there.
	authority, certificate, key = certify(t)
	w.Write("cert.pem", certificate)
	ada.Run("status")
	server.ExpectStderr("keeping the last certificate")
	w.Write("key.pem", key)
	ada.Exits(1, "status")
	ada.Write("ca.pem", authority)
	ada.Run("down", "-y", "dev")

	for _, secret := range []string{harness.Password, strings.TrimSpace(ada.Run("api", "token").Stdout)} {
		require.NotContains(t, server.Stderr(), secret)
		require.Empty(t, w.FilesHolding(w.AloftHome, secret))
	}
}
