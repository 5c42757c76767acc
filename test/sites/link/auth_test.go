//go:build sites

package link

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/link/linktest"
	"github.com/aloft-run/aloft/test/sites/site"
)

func TestKeyReconnectsUnattended(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash")
		k := f.keeper(link.Options{Site: "site", System: system})
		u := &linktest.User{}
		c := f.works(k, u)
		_, opened := u.Screen()
		require.Zero(t, opened)
		require.Equal(t, "login", c.Info().Hostname)
		require.Equal(t, "700", f.output(c, "stat", "-c", "%a", ".aloft/bin"))
		inode := f.output(c, "stat", "-c", "%i %Y", c.Info().Agent)

		f.cut(c)
		c = f.works(k, nil)
		require.Equal(t, inode, f.output(c, "stat", "-c", "%i %Y", c.Info().Agent), "the agent is sent once")
		require.Equal(t, 2, f.Logins(f.user))

		k.Close()
		require.Eventually(t, func() bool { _, err := f.Try("login", "pgrep", "-u", f.user.Name); return err != nil }, patience, look)
	})
}

func TestPassphrase(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash")
		key := f.newKey("locked", "rsa", "open sesame")
		f.authorize("", key)
		k := f.keeper(link.Options{Site: "site", System: system, Config: f.bare(site.PortKey, "IdentityFile "+key)})
		_, err := k.Get(f.ctx)
		requireKind(t, err, domain.ErrNeedsLogin, "aloft login site")

		u := &linktest.User{Keys: []string{"wrong\r", "open sesame\r"}}
		f.works(k, u)
		screen, _ := u.Screen()
		require.Equal(t, 2, strings.Count(screen, "Enter passphrase"), screen)
		require.NotContains(t, screen+u.Log(), "sesame")
	})
}

func TestCrowdedAgent(t *testing.T) {
	f := setUpAlone(t, "/bin/bash")
	socket := filepath.Join(f.dir, "agent")
	sshAgent := exec.Command("ssh-agent", "-D", "-a", socket)
	require.NoError(t, sshAgent.Start())
	t.Cleanup(func() { _ = sshAgent.Process.Kill(); _ = sshAgent.Wait() })
	require.Eventually(t, func() bool { _, err := os.Stat(socket); return err == nil }, patience, look)
	t.Setenv("SSH_AUTH_SOCK", socket)
	var last string
	for i := range 10 {
		last = f.newKey(fmt.Sprint("key", i), "ed25519", "")
		f.local("ssh-add", last)
		require.NoError(t, os.Remove(last))
	}
	f.authorize("", last)
	keysOnly := f.sshd("", "MaxAuthTries 3", "AuthenticationMethods publickey")
	withPassword := f.sshd("", "MaxAuthTries 3", "KbdInteractiveAuthentication no")
	keeper := func(port int, text string) *link.Keeper {
		return f.keeper(link.Options{Site: "site", Config: f.bare(port, text)})
	}

	f.works(keeper(keysOnly, "IdentityFile "+last+".pub"), nil)
	f.works(keeper(keysOnly, "IdentityFile "+last+"\nIdentitiesOnly yes"), nil)
	f.works(keeper(keysOnly, "IdentityFile "+f.SSHKey), nil)
	f.works(keeper(withPassword, ""), &linktest.User{Keys: []string{f.user.Password + "\r"}})
	_, err := keeper(keysOnly, "").Get(f.ctx)
	requireKind(t, err, domain.ErrForbidden, "name the right one with IdentityFile")
	_, err = keeper(keysOnly, "IdentityAgent none\nIdentityFile "+last+".pub").Get(f.ctx)
	requireKind(t, err, domain.ErrForbidden, "no key to offer")
}

func TestShortLivedCertificate(t *testing.T) {
	f := setUp(t, "/bin/bash")
	authority, key := f.newKey("ca", "ed25519", ""), f.newKey("key", "ecdsa", "")
	f.authorize("cert-authority", authority)
	issue := func(validity string) {
		f.local("ssh-keygen", "-s", authority, "-I", "test", "-n", f.user.Name, "-V", validity, key+".pub")
	}
	k := f.keeper(link.Options{Site: "site", Config: f.bare(site.PortKey, "IdentityFile "+key)})

	issue("-1m:+2m")
	u := &linktest.User{}
	c := f.works(k, u)
	require.Contains(t, u.Log(), key+"-cert.pub expires at")

	issue("-2m:-1m")
	f.cut(c)
	_, err := k.Get(f.ctx)
	requireKind(t, err, domain.ErrForbidden, key+"-cert.pub expired at")

	issue("-1m:+1d")
	f.works(k, nil)

	elsewhere := filepath.Join(f.dir, "elsewhere")
	require.NoError(t, os.Rename(key+"-cert.pub", elsewhere))
	u = &linktest.User{}
	f.works(f.keeper(link.Options{Site: "site", Config: f.bare(site.PortKey, "IdentityFile "+key+"\nCertificateFile "+elsewhere)}), u)
	require.NotContains(t, u.Log(), "expires")
}

func TestPassword(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash")
		u := &linktest.User{Keys: []string{f.user.Password + "x\x7f\r"}}
		f.works(f.keeper(link.Options{Site: "site-password", System: system}), u)
		screen, _ := u.Screen()
		require.Equal(t, f.user.Name+"@"+f.Login+"'s password: \r\n", screen)
	})
}

func TestOneTimeCodes(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash")
		changes := make(chan bool, 10)
		k := f.keeper(link.Options{Site: "site-2fa", System: system, OnChange: func(needs bool) { changes <- needs }})
		_, err := k.Get(f.ctx)
		requireKind(t, err, domain.ErrNeedsLogin, "aloft login site-2fa")
		require.True(t, <-changes)

		used := f.Code(f.user)
		u := &linktest.User{Keys: []string{"12345\r", used + "\r"}}
		c := f.works(k, u)
		require.False(t, <-changes)
		screen, opened := u.Screen()
		require.Equal(t, 1, opened)
		require.Equal(t, 2, strings.Count(screen, "One-time password"), screen)
		require.NotContains(t, screen+u.Log(), used)
		require.Same(t, c, f.works(k, nil))

		f.cut(c)
		require.True(t, <-changes)
		require.True(t, k.NeedsLogin())
		u = &linktest.User{Keys: []string{used + "\r", "1\r", "2\r", "3\r"}}
		_, err = k.Get(u.Attend(f.ctx))
		requireKind(t, err, domain.ErrForbidden, "refused the login")
		screen, _ = u.Screen()
		require.Equal(t, 3, strings.Count(screen, "One-time password"), screen)

		f.works(k, &linktest.User{Keys: []string{f.Code(f.user) + "\n"}})
		require.Equal(t, 2, f.Logins(f.user))
	})
}

func TestTwoJumpsAndACode(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash", "bastion")
		// The login node twice: as a jump host with a code, and by the port that only the bastion may use.
		config := f.Config(f.user, "Host site-jump\n ProxyJump site-2fa,bastion")
		u := &linktest.User{Keys: []string{f.Code(f.user) + "\r"}}
		c := f.works(f.keeper(link.Options{Site: "site-jump", System: system, Config: config}), u)
		require.Equal(t, f.Addr("bastion"), strings.Fields(f.output(c, "printenv", "SSH_CONNECTION"))[0])
		require.Equal(t, 2, f.Logins(f.user))
	})
}

func TestSlowProxyCommandWins(t *testing.T) {
	f := setUp(t, "/bin/bash")
	config := f.Config(f.user, "Host site\n ProxyJump h1\n ProxyCommand sleep 2; echo noise >&2; exec nc %h %p")
	f.works(f.keeper(link.Options{Site: "site", Config: config}), nil)
}

func TestExistingControlMaster(t *testing.T) {
	f := setUp(t, "/bin/bash")
	config := f.Config(f.user, "ControlPath "+filepath.Join(f.dir, "master"))
	master := exec.Command("ssh", "-F", config, "-MN", "site")
	require.NoError(t, master.Start())
	t.Cleanup(func() { _ = master.Process.Kill(); _ = master.Wait() })
	require.Eventually(t, func() bool { return exec.Command("ssh", "-F", config, "-O", "check", "site").Run() == nil }, patience, look)
	f.works(f.keeper(link.Options{Site: "site", System: true, Config: config}), nil)
	require.Equal(t, 1, f.Logins(f.user))
}

func TestChangedHostKey(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash")
		theirs := filepath.Join(f.dir, "known_hosts")
		options := link.Options{Site: "site", System: system, Config: f.bare(site.PortKey, "IdentityFile "+f.SSHKey+"\nUserKnownHostsFile "+theirs)}
		f.works(f.keeper(options), nil)
		require.NoFileExists(t, theirs)
		recorded, err := f.ours.HostKeys(f.ctx, f.Login)
		require.NoError(t, err)
		require.Len(t, recorded, 1)

		other := f.local("cat", f.newKey("other", "ed25519", "")+".pub")
		f.ours.Replace(domain.HostKey{Host: f.Login, Key: other})
		_, err = f.keeper(options).Get(f.ctx)
		requireKind(t, err, domain.ErrForbidden, "`aloft host-keys forget "+f.Login+"`")

		f.ours.Replace()
		require.NoError(t, os.WriteFile(theirs, []byte(f.Login+" "+other+"\n"), 0o600))
		f.local("ssh-keygen", "-H", "-f", theirs)
		_, err = f.keeper(options).Get(f.ctx)
		requireKind(t, err, domain.ErrForbidden, "ssh-keygen")
		require.Equal(t, 1, f.Logins(f.user))

		f.local("ssh-keygen", "-R", f.Login, "-f", theirs)
		f.works(f.keeper(options), nil)
	})
}

func TestKeyExchanges(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash")
		only := func(exchange string) *link.Keeper {
			port := f.sshd("", "KexAlgorithms diffie-hellman-"+exchange)
			return f.keeper(link.Options{Site: "site", System: system, Config: f.bare(port, "IdentityFile "+f.SSHKey)})
		}
		f.works(only("group16-sha512"), nil)
		f.works(only("group-exchange-sha256"), nil)
		_, err := only("group1-sha1").Get(f.ctx)
		requireKind(t, err, domain.ErrNotSupported, "share no algorithm")
	})
}
