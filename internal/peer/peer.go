// Package peer is the API's way to the worker that has the links, when the two are separate
// processes. It carries streams to nodes and the questions of logins.
//
// Each use is one TLS connection: a call and a reply, as a line of JSON each, and then raw bytes.
// Both ends prove that they have the installation's secret key, so there are no certificates to manage.
package peer

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/seal"
)

const (
	// greetingTime bounds connecting, the handshake and the call.
	greetingTime = 5 * time.Second
	maxLine      = 64 << 10
)

type verb string

// A worker refuses a verb that it does not know. So that releases can be mixed, add verbs and fields, and change none.
const (
	dial    verb = "dial"
	logout  verb = "logout"
	attend  verb = "attend"
	join    verb = "join"
	decline verb = "decline"
)

type call struct {
	Verb verb `json:"verb"`
	// ID is that of an allocation to dial, a site to log out of, a request to attend, or a session.
	ID   string `json:"id"`
	Rank int    `json:"rank,omitempty"`
	User string `json:"user,omitempty"` // whom the API has found its caller to be
}

type reply struct {
	Kind  domain.ErrorKind `json:"kind,omitempty"`
	Error string           `json:"error,omitempty"`
}

func replyOf(err error) reply {
	if err == nil {
		return reply{}
	}
	return reply{domain.KindOf(err), err.Error()}
}

func (r reply) err() error {
	switch {
	case r.Kind != "":
		return &domain.Error{Kind: r.Kind, Message: r.Error}
	case r.Error != "":
		return errors.New(r.Error)
	}
	return nil
}

// readLine decodes one line, and reads nothing beyond it.
func readLine[T any](r io.Reader) (v T, err error) {
	var line []byte
	for b := make([]byte, 1); len(line) < maxLine; line = append(line, b[0]) {
		if _, err := io.ReadFull(r, b); err != nil {
			return v, err
		}
		if b[0] == '\n' {
			return v, json.Unmarshal(line, &v)
		}
	}
	return v, errors.New("the line is too long")
}

var errStranger = errors.New("the other process has another secret key; give every process the same database.key_file")

// secure returns the TLS settings of either end.
func secure(key *seal.Key) (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(key.Derive("aloft peer"))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // there is no authority or name to verify: the key itself is pinned
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !private.Public().(ed25519.PublicKey).Equal(s.PeerCertificates[0].PublicKey) {
				return errStranger
			}
			return nil
		},
	}, err
}
