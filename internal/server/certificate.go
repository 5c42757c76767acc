package server

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// certificate follows a pair of PEM files. They are read for each handshake, which costs far more than that.
type certificate struct {
	certFile, keyFile string
	log               *zap.Logger
	current           atomic.Pointer[tls.Certificate]

	mu   sync.Mutex        // guards seen
	seen [sha256.Size]byte // of the files as last read, sound or not
}

func loadCertificate(certFile, keyFile string, log *zap.Logger) (*certificate, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	return c, c.refresh()
}

// refresh takes the files up if they have changed. It reports each fault once.
func (c *certificate) refresh() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	chain, noChain := os.ReadFile(c.certFile)
	key, noKey := os.ReadFile(c.keyFile)
	sum := sha256.Sum256(slices.Concat(chain, key))
	if sum == c.seen {
		return nil
	}
	c.seen = sum
	pair, err := tls.X509KeyPair(chain, key)
	if err = cmp.Or(noChain, noKey, err); err != nil {
		return fmt.Errorf("cannot use the certificate %s with the key %s: %w; give PEM files that belong together, the key with no passphrase", c.certFile, c.keyFile, err)
	}
	c.current.Store(&pair)
	facts := []zap.Field{zap.Strings("names", pair.Leaf.DNSNames), zap.Time("expires", pair.Leaf.NotAfter)}
	if time.Now().After(pair.Leaf.NotAfter) {
		c.log.Warn("the certificate has expired; replace its files, which needs no restart", facts...)
	} else {
		c.log.Info("loaded the certificate", facts...)
	}
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if err := c.refresh(); err != nil { // as between a renewal's two writes
		c.log.Warn("keeping the last certificate", zap.Error(err))
	}
	return c.current.Load(), nil
}
