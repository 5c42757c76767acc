package link

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/hostkeys"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/shell"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

const (
	markAuthority = "cert-authority"
	markRevoked   = "revoked"
)

// knownHosts is what is on record about one host. It does not use x/crypto's
// knownhosts, which fails on a whole file for one bad line and has no patterns for ports.
type knownHosts struct {
	host       sshconfig.Host
	bare, name string // name has the port, if that is not 22
	ours       hostkeys.Record
	records    []hostRecord
	accepted   ssh.PublicKey // on this connection, whose keys are exchanged again from time to time
}

type hostRecord struct {
	marker string
	key    ssh.PublicKey
	path   string // empty for one of ours
	line   int
	// portless is set if it is for the bare name. As with ssh, it may vouch for a key but not against one, and only if the port has none.
	portless bool
}

func loadKnownHosts(ctx context.Context, h sshconfig.Host, ours hostkeys.Record) (*knownHosts, error) {
	k := &knownHosts{host: h, ours: ours, bare: cmp.Or(h.HostKeyAlias, h.HostName)}
	if k.name = k.bare; h.HostKeyAlias == "" && h.Port != 22 {
		k.name = fmt.Sprintf("[%s]:%d", k.bare, h.Port)
	}
	for _, path := range h.KnownHostsFiles {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, domain.Errorf(domain.ErrInvalid, "cannot check the host key of %s: %v; make the file readable", h.Alias, err)
		}
		for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
			k.read(line, path, i+1)
		}
	}
	recorded, err := ours.HostKeys(ctx, strings.ToLower(k.name), strings.ToLower(k.bare))
	for _, r := range recorded {
		k.read(r.Host+" "+r.Key, "", 0)
	}
	if slices.ContainsFunc(k.records, hostRecord.binding) {
		k.records = slices.DeleteFunc(k.records, func(r hostRecord) bool { return r.marker == "" && r.portless })
	}
	return k, err
}

// binding reports whether the record makes any other key a changed one.
func (r hostRecord) binding() bool { return r.marker == "" && !r.portless }

// read takes in a line if it is about our host. As ssh does, it passes over one that it cannot read.
func (k *knownHosts) read(line, path string, number int) {
	r := hostRecord{path: path, line: number}
	fields := strings.Fields(line)
	if len(fields) > 0 && fields[0][0] == '@' {
		r.marker, fields = fields[0][1:], fields[1:]
	}
	if len(fields) < 3 || fields[0][0] == '#' {
		return
	}
	if r.portless = !listsHost(fields[0], k.name); r.portless && !listsHost(fields[0], k.bare) {
		return
	}
	blob, err := base64.StdEncoding.DecodeString(fields[2])
	if err != nil {
		return
	}
	if r.key, err = ssh.ParsePublicKey(blob); err == nil {
		k.records = append(k.records, r)
	}
}

func listsHost(field, name string) bool {
	hashed, ok := strings.CutPrefix(field, "|1|")
	if !ok {
		return sshconfig.MatchHost(field, name)
	}
	encodedSalt, sum, _ := strings.Cut(hashed, "|")
	salt, err := base64.StdEncoding.DecodeString(encodedSalt)
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return err == nil && sum == base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// hostKeyAlgorithms are in ssh's order, so that a host shows us the key that its users know and keep up to date.
var hostKeyAlgorithms = []struct{ plain, certified, keyType string }{
	{ssh.KeyAlgoED25519, ssh.CertAlgoED25519v01, ssh.KeyAlgoED25519},
	{ssh.KeyAlgoECDSA256, ssh.CertAlgoECDSA256v01, ssh.KeyAlgoECDSA256},
	{ssh.KeyAlgoECDSA384, ssh.CertAlgoECDSA384v01, ssh.KeyAlgoECDSA384},
	{ssh.KeyAlgoECDSA521, ssh.CertAlgoECDSA521v01, ssh.KeyAlgoECDSA521},
	{ssh.KeyAlgoRSASHA512, ssh.CertAlgoRSASHA512v01, ssh.KeyAlgoRSA},
	{ssh.KeyAlgoRSASHA256, ssh.CertAlgoRSASHA256v01, ssh.KeyAlgoRSA},
}

// algorithms puts first those that can be checked, or a host with several keys could show one that is not on record.
func (k *knownHosts) algorithms() []string {
	var certified, plain [2][]string // of the types on record, and of the others
	rank := func(keyType string) int {
		if slices.ContainsFunc(k.records, func(r hostRecord) bool { return r.marker == "" && r.key.Type() == keyType }) {
			return 0
		}
		return 1
	}
	hasAuthority := slices.ContainsFunc(k.records, func(r hostRecord) bool { return r.marker == markAuthority })
	for _, a := range hostKeyAlgorithms {
		i := rank(a.keyType)
		if plain[i] = append(plain[i], a.plain); hasAuthority {
			certified[i] = append(certified[i], a.certified)
		}
	}
	i := rank(ssh.KeyAlgoRSA)
	plain[i] = append(plain[i], ssh.KeyAlgoRSA) // with SHA-1, for an old host
	return slices.Concat(certified[0], certified[1], plain[0], plain[1])
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

func (k *knownHosts) find(marker string, key ssh.PublicKey) *hostRecord {
	for i, r := range k.records {
		if r.marker == marker && sameKey(r.key, key) {
			return &k.records[i]
		}
	}
	return nil
}

// principal returns the name by which a certificate lists the host. ssh allows * and ? there, and x/crypto does not.
func (k *knownHosts) principal(cert *ssh.Certificate) string {
	for _, pattern := range cert.ValidPrincipals {
		if !strings.ContainsAny(pattern, ",!") && sshconfig.MatchHost(pattern, k.bare) {
			return pattern
		}
	}
	return k.bare
}

func (k *knownHosts) verify(ctx context.Context, shown ssh.PublicKey) error {
	if k.accepted != nil && sameKey(k.accepted, shown) {
		return nil
	}
	err := k.judge(ctx, shown)
	if err == nil {
		k.accepted = shown
	}
	return err
}

func (k *knownHosts) judge(ctx context.Context, key ssh.PublicKey) error {
	who := describe(k.host)
	cert, certified := key.(*ssh.Certificate)
	signer := key
	if certified {
		key, signer = cert.Key, cert.SignatureKey
	}
	if r := cmp.Or(k.find(markRevoked, key), k.find(markRevoked, signer)); r != nil {
		return domain.Errorf(domain.ErrForbidden, "the host key of %s is revoked (%s:%d); tell the site's admins", who, r.path, r.line)
	}
	if k.find("", key) != nil {
		return nil
	}
	// As with ssh, an authority's signature with SHA-1 vouches for nothing, and the key stands alone.
	if certified && k.find(markAuthority, signer) != nil && cert.Signature.Format != ssh.KeyAlgoRSA {
		err := new(ssh.CertChecker).CheckCert(k.principal(cert), cert)
		if cert.CertType != ssh.HostCert {
			err = errors.New("it is a user's certificate")
		}
		if err != nil {
			return domain.Errorf(domain.ErrForbidden, "the host certificate of %s is not valid (%v); tell the site's admins", who, err)
		}
		return nil
	}
	fingerprint := key.Type() + " " + ssh.FingerprintSHA256(key)
	if i := slices.IndexFunc(k.records, hostRecord.binding); i >= 0 {
		old := k.records[i]
		if old.path == "" {
			return hostkeys.Changed(strings.ToLower(k.name), fingerprint)
		}
		return domain.Errorf(domain.ErrForbidden, "the host key of %s has changed: it shows %s, which is not the key at %s:%d. "+
			"Someone may be intercepting the connection. If the site's admins confirm the new key, run `%s` and try again",
			who, fingerprint, old.path, old.line, shell.Join("ssh-keygen", "-R", k.name, "-f", old.path))
	}
	if k.host.StrictHostKeys || k.accepted != nil {
		return domain.Errorf(domain.ErrForbidden, "the host key of %s (%s) is not on record, and StrictHostKeyChecking is on; "+
			"add it to your known_hosts, or set StrictHostKeyChecking accept-new", who, fingerprint)
	}
	host, text := strings.ToLower(k.name), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	if standing, err := k.ours.RecordHostKey(ctx, host, text); err != nil {
		return fmt.Errorf("cannot record the host key of %s: %w", who, err)
	} else if standing != text { // another link was first
		return hostkeys.Changed(host, fingerprint)
	}
	progress.Say(ctx, "Recorded the host key of %s, %s", who, fingerprint)
	return nil
}
