package link

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

// NewKey makes a key for a personal login. The public half is a line for authorized_keys.
func NewKey() (public string, private []byte, err error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return "", nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return "", nil, err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))) + " aloft", pem.EncodeToMemory(block), nil
}

// personalHost keeps of a host only where it is and how it is known: whatever says who logs in, and with what,
// is the account's. The name is put in after the file has been read, so it reaches no token and no Match.
func personalHost(h sshconfig.Host, account *domain.SiteAccount, user string) (sshconfig.Host, error) {
	if h.ProxyCommand != "" {
		return h, domain.Errorf(domain.ErrNotSupported, "%s is reached by a ProxyCommand, which would run with the server's own credentials, "+
			"so it takes no personal logins; ask an admin to use ProxyJump", h.Alias)
	}
	own := sshconfig.Host{
		Alias: h.Alias, HostName: h.HostName, Port: h.Port, User: user,
		Methods: []string{sshconfig.MethodKey, sshconfig.MethodInteractive, sshconfig.MethodPassword}, PasswordPrompts: maxTries,
		KnownHostsFiles: h.KnownHostsFiles, HostKeyAlias: h.HostKeyAlias, StrictHostKeys: h.StrictHostKeys,
		ConnectTimeout: h.ConnectTimeout, ServerAliveInterval: h.ServerAliveInterval, ServerAliveCountMax: h.ServerAliveCountMax,
	}
	if h.Jump != nil {
		jump, err := personalHost(*h.Jump, account, cmp.Or(account.JumpUser, account.User))
		if err != nil {
			return h, err
		}
		own.Jump = &jump
	}
	return own, domain.CheckUnixName(user)
}

// personalIdentities is all that a personal login offers to any host.
func personalIdentities(account *domain.SiteAccount) (offers []identity, notes []string) {
	signer, err := ssh.ParsePrivateKey(account.PrivateKey)
	if err != nil {
		return nil, []string{"your key cannot be read, so make a new one with --rotate-key"}
	}
	return []identity{{name: "your key " + ssh.FingerprintSHA256(signer.PublicKey()), public: signer.PublicKey(), load: loaded(signer)}}, nil
}
