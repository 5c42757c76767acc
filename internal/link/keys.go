package link

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

const (
	expiryNotice = time.Hour
	certSuffix   = "-cert.pub"
)

// identity is a key or certificate that can be offered.
type identity struct {
	name   string
	public ssh.PublicKey // nil for an old-style locked key that has no .pub
	load   func() (ssh.Signer, error)
	locked bool // load asks for a passphrase
	stray  bool // the agent has it, and the configuration does not name it
}

// signer loads the key only once the host has said that it would take it.
func (id identity) signer() (ssh.Signer, error) {
	if id.public == nil {
		return id.load()
	}
	return lazySigner(id), nil
}

type lazySigner identity

func (s lazySigner) PublicKey() ssh.PublicKey { return s.public }

func (s lazySigner) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(rand, data, "")
}

func (s lazySigner) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, err := s.load()
	if err != nil {
		return nil, err
	}
	if choosy, ok := signer.(ssh.AlgorithmSigner); ok {
		return choosy.SignWithAlgorithm(rand, data, algorithm)
	}
	return signer.Sign(rand, data)
}

// keyring is what the hops of one login share, so that a passphrase is asked for once.
type keyring struct {
	unlocked map[string]ssh.Signer // by path
	agents   []io.Closer
}

func (k *keyring) forget() {
	for _, conn := range k.agents {
		conn.Close()
	}
	*k = keyring{}
}

// certificate is a user's certificate, for the warning before it expires.
type certificate struct {
	name   string
	expiry time.Time
}

func (c *certificate) warn(ctx context.Context, site string) {
	progress.Warn(ctx, "the SSH certificate %s expires at %s; renew it, or Aloft cannot reconnect to %s after that",
		c.name, c.expiry.Format(time.DateTime+" MST"), site)
}

func identityFiles(h sshconfig.Host) []string {
	if len(h.IdentityFiles) > 0 {
		return h.IdentityFiles
	}
	return h.DefaultIdentityFiles()
}

func certificateFiles(h sshconfig.Host) []string {
	paths := slices.Clone(h.CertificateFiles)
	for _, path := range identityFiles(h) {
		paths = append(paths, strings.TrimSuffix(strings.TrimSuffix(path, certSuffix), ".pub")+certSuffix)
	}
	return paths
}

func credentialFiles(h sshconfig.Host) []string {
	return slices.Concat(identityFiles(h), certificateFiles(h))
}

// identities lists what to offer, and notes why anything was left out. Unlike
// with ssh, named keys come before the agent's others, which could use up the host's tries.
func (a *authenticator) identities() (offers []identity, notes []string) {
	if account := a.login.route.Account; account != nil {
		return personalIdentities(account)
	}
	if !slices.Contains(a.host.Methods, sshconfig.MethodKey) {
		return nil, nil
	}
	held, err := a.agentKeys()
	if err != nil {
		notes = append(notes, fmt.Sprintf("ssh-agent cannot be used (%v)", err))
	}
	var keys []identity
	for _, path := range identityFiles(a.host) {
		switch key, err := a.fileKey(path, held); {
		case err == nil:
			keys = append(keys, key)
		case len(a.host.IdentityFiles) > 0 || !errors.Is(err, fs.ErrNotExist):
			notes = append(notes, fmt.Sprintf("the key %s cannot be used (%v)", path, err))
		}
	}
	var certs []identity
	for _, path := range certificateFiles(a.host) {
		public, err := readPublicKey(path)
		if _, ok := public.(*ssh.Certificate); ok {
			certs = append(certs, identity{name: path, public: public})
		} else if slices.Contains(a.host.CertificateFiles, path) || !errors.Is(err, fs.ErrNotExist) {
			notes = append(notes, path+" is missing or is not a certificate")
		}
	}
	for _, key := range held {
		if _, ok := key.public.(*ssh.Certificate); ok {
			certs = append(certs, key)
		} else {
			keys = append(keys, key)
		}
	}
	for _, cert := range certs {
		if offer, err := a.certified(cert, keys); err != nil {
			notes = append(notes, err.Error())
		} else {
			offers = append(offers, offer)
		}
	}
	return a.inOrder(append(offers, keys...)), notes
}

// inOrder drops repeats and what must not be offered, and puts what needs no question first.
func (a *authenticator) inOrder(all []identity) []identity {
	rank := func(id identity) int {
		switch {
		case id.stray:
			return 2
		case !id.locked:
			return 0
		case len(a.host.IdentityFiles) > 0:
			return 1
		default:
			return 3 // a locked key that merely has a default name
		}
	}
	var offers []identity
	for _, id := range all {
		repeat := id.public != nil && slices.ContainsFunc(offers, func(o identity) bool { return o.public != nil && sameKey(o.public, id.public) })
		if !repeat && (!id.stray || !a.host.IdentitiesOnly && !a.namedKeysOnly) {
			offers = append(offers, id)
		}
	}
	slices.SortStableFunc(offers, func(x, y identity) int { return rank(x) - rank(y) })
	return offers
}

// certified joins a certificate to its key.
func (a *authenticator) certified(offer identity, keys []identity) (identity, error) {
	cert := offer.public.(*ssh.Certificate)
	var expiry time.Time
	if cert.ValidBefore <= math.MaxInt32<<8 { // anything later means never
		if expiry = time.Unix(int64(cert.ValidBefore), 0); !time.Now().Before(expiry) {
			return offer, fmt.Errorf("the certificate %s expired at %s, so renew it", offer.name, expiry.Format(time.DateTime+" MST"))
		}
	}
	if i := slices.IndexFunc(keys, func(k identity) bool { return k.public != nil && sameKey(k.public, cert.Key) }); i >= 0 {
		offer.stray = offer.stray && keys[i].stray
		if offer.load == nil {
			offer.load, offer.locked = keys[i].load, keys[i].locked
		}
	}
	load := offer.load
	if load == nil {
		return offer, fmt.Errorf("the certificate %s is for none of the keys", offer.name)
	}
	offer.load = func() (ssh.Signer, error) {
		if first := a.login.certificate; !expiry.IsZero() && (first == nil || expiry.Before(first.expiry)) {
			a.login.certificate = &certificate{name: offer.name, expiry: expiry}
		}
		return load()
	}
	return offer, nil
}

func (a *authenticator) agentKeys() ([]identity, error) {
	if a.host.IdentityAgent == "" {
		return nil, nil
	}
	conn, err := (&net.Dialer{}).DialContext(a.login.ctx, "unix", a.host.IdentityAgent)
	if err != nil {
		return nil, err
	}
	a.login.own(conn)
	a.login.keys.agents = append(a.login.keys.agents, conn)
	signers, err := agent.NewClient(conn).Signers()
	var keys []identity
	for _, signer := range signers {
		// Parsed again, since the agent's own type of key hides that it is a certificate.
		if public, err := ssh.ParsePublicKey(signer.PublicKey().Marshal()); err == nil {
			keys = append(keys, identity{name: ssh.FingerprintSHA256(public) + " in ssh-agent", public: public, load: loaded(signer), stray: true})
		}
	}
	return keys, err
}

func loaded(signer ssh.Signer) func() (ssh.Signer, error) {
	return func() (ssh.Signer, error) { return signer, nil }
}

func readPublicKey(path string) (ssh.PublicKey, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(data)
	return key, err
}

// fileKey reads an IdentityFile: a private key, or the public half of one that the agent holds.
func (a *authenticator) fileKey(path string, held []identity) (identity, error) {
	id := identity{name: path}
	path = strings.TrimSuffix(path, certSuffix)
	data, err := a.login.route.readKey(path)
	if err == nil {
		var signer ssh.Signer
		if signer, err = ssh.ParsePrivateKey(data); err == nil {
			id.public, id.load = signer.PublicKey(), loaded(signer)
			return id, nil
		}
	}
	missing, locked := errors.AsType[*ssh.PassphraseMissingError](err)
	if locked {
		id.public = missing.PublicKey
	}
	for _, candidate := range []string{path, path + ".pub"} {
		if id.public == nil {
			id.public, _ = readPublicKey(candidate) // nil if it is not one
		}
	}
	if i := slices.IndexFunc(held, func(k identity) bool { return id.public != nil && sameKey(k.public, id.public) }); i >= 0 {
		id.load = held[i].load
		return id, nil
	}
	switch {
	case locked && a.tries() > 0:
		id.locked = true
		id.load = func() (signer ssh.Signer, err error) {
			signer, a.failure = a.unlock(path, data)
			return signer, a.failure
		}
		return id, nil
	case id.public != nil && !errors.Is(err, fs.ErrNotExist):
		return id, fmt.Errorf("%w; add it to ssh-agent", err)
	default:
		return id, err
	}
}

func (a *authenticator) unlock(path string, data []byte) (ssh.Signer, error) {
	keys := &a.login.keys
	if signer := keys.unlocked[path]; signer != nil {
		return signer, nil
	}
	for range a.tries() {
		passphrase, err := a.login.terminal.ask(fmt.Sprintf("Enter passphrase for key '%s': ", path), false)
		if err != nil {
			return nil, err
		}
		signer, err := ssh.ParsePrivateKeyWithPassphrase(data, []byte(passphrase))
		if err == nil {
			if keys.unlocked == nil {
				keys.unlocked = map[string]ssh.Signer{}
			}
			keys.unlocked[path] = signer
			return signer, nil
		}
		if passphrase != "" && !errors.Is(err, x509.IncorrectPasswordError) {
			return nil, domain.Errorf(domain.ErrInvalid, "cannot unlock the key %s: %v; add it to ssh-agent", path, err)
		}
		a.login.terminal.tell("Wrong passphrase.")
	}
	return nil, domain.Errorf(domain.ErrForbidden, "the passphrase for %s was wrong; run `aloft login %s` to try again", path, a.login.options.Site)
}
