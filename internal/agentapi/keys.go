package agentapi

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"

	"github.com/aloft-run/aloft/internal/domain"
)

// SeedSize is the length of a cluster's seed in bytes.
const SeedSize = 32

// Keys are a cluster's SSH keys. None of them tells anything about the others.
type Keys struct {
	Host    ed25519.PrivateKey // what the agents identify themselves with
	Control ed25519.PrivateKey // what the server and the head log in with
	User    ed25519.PrivateKey // what may be handed to the cluster's user; it cannot call the API
}

// DeriveKeys returns the keys of the cluster that has this seed.
func DeriveKeys(seed []byte) (Keys, error) {
	if len(seed) != SeedSize {
		return Keys{}, domain.Errorf(domain.ErrInvalid, "the cluster's seed has %d bytes; it must have %d", len(seed), SeedSize)
	}
	derive := func(purpose string) ed25519.PrivateKey {
		mac := hmac.New(sha256.New, seed)
		mac.Write([]byte("aloft-agent " + purpose + " key"))
		return ed25519.NewKeyFromSeed(mac.Sum(nil))
	}
	return Keys{Host: derive("host"), Control: derive("control"), User: derive("user")}, nil
}
