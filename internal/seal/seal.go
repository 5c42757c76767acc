// Package seal encrypts what the store must not hold in the clear.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/aloft-run/aloft/internal/durable"
)

const (
	keySize = 32
	// format is the first byte of a sealed value; AES-256-GCM's nonce and text follow.
	format = 1
)

// ErrWrongKey means that a value was sealed with another key or label, or is damaged.
var ErrWrongKey = errors.New("it was not encrypted with this key")

// Key seals and opens values.
type Key struct {
	aead   cipher.AEAD
	secret []byte
}

// LoadKey reads the key in the given file, which it creates if need be.
func LoadKey(path string) (*Key, error) {
	text, err := durable.ReadOrCreate(path, func() []byte {
		secret := make([]byte, keySize)
		_, _ = rand.Read(secret) // never fails
		return []byte(hex.EncodeToString(secret) + "\n")
	})
	if err != nil {
		return nil, err
	}
	secret, err := hex.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(secret) != keySize {
		return nil, fmt.Errorf("%s does not hold %d hexadecimal digits; restore it from a backup", path, 2*keySize)
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Key{aead, secret}, err
}

// Derive returns 32 bytes that only holders of the key can work out, and that are different for each purpose.
func (k *Key) Derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// Seal encrypts plain. The label names the row that it belongs to, so that it opens nowhere else.
func (k *Key) Seal(label string, plain []byte) []byte {
	return k.aead.Seal([]byte{format}, nil, plain, []byte(label))
}

// Open undoes [Key.Seal].
func (k *Key) Open(label string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != format {
		return nil, ErrWrongKey
	}
	plain, err := k.aead.Open(nil, nil, sealed[1:], []byte(label))
	if err != nil {
		return nil, ErrWrongKey
	}
	return plain, nil
}
