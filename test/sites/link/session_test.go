//go:build sites

package link

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/relay"
)

func TestOneSessionWithoutForwarding(t *testing.T) {
	f := setUp(t, "/bin/bash")
	port := f.sshd("", "MaxSessions 1", "DisableForwarding yes")
	k := f.keeper(link.Options{Site: "site", Config: f.bare(port, "IdentityFile "+f.SSHKey)})
	var group errgroup.Group
	for range 40 {
		group.Go(func() error {
			c, err := k.Get(f.ctx)
			if err != nil {
				return err
			}
			conn, err := c.Stream(f.ctx, relay.Command{Argv: []string{"cat"}, Stdin: []byte("x")})
			if err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, "40", f.Exec("login", "pgrep", "-cx", "-u", f.user.Name, "cat"))
	require.Equal(t, "1", f.Exec("login", "pgrep", "-cx", "-u", f.user.Name, "sshd"))

	c := f.works(k, nil)
	conn, err := c.Dial(f.ctx, "h1:22")
	require.NoError(t, err)
	greeting, err := io.ReadAll(io.LimitReader(conn, 8))
	require.NoError(t, err)
	require.Equal(t, "SSH-2.0-", string(greeting))

	f.cut(c)
	require.Eventually(t, func() bool { _, err := f.Try("login", "pgrep", "-u", f.user.Name); return err != nil }, patience, look)
}

func TestLoginShells(t *testing.T) {
	const noise = `printf '4217 Submitted batch job 9'; sh -c 'printf 99 >&2'; head -c 100000 /dev/urandom` + "\n"
	for shell, files := range map[string][3]string{ // read always, read at login, and what extends the PATH
		"/bin/bash":     {".bashrc", ".bash_profile", "export PATH=$HOME/site:$PATH; read answer"},
		"/usr/bin/zsh":  {".zshenv", ".zprofile", "export PATH=$HOME/site:$PATH; sleep 5 &"},
		"/usr/bin/tcsh": {".cshrc", ".login", "setenv PATH $HOME/site:$PATH"},
		"/usr/bin/fish": {".config/fish/config.fish", ".config/fish/conf.d/site.fish", "status is-login; and set -x PATH $HOME/site $PATH"},
	} {
		t.Run(filepath.Base(shell), func(t *testing.T) {
			f := setUp(t, shell)
			f.Sh("login", `cd "$1"; mkdir -p site .config/fish/conf.d; ln -s /bin/echo site/only-here
				printf %s "$2" >"$3"; printf '%s%s\n' "$2" "$5" >"$4"; chown -R --reference=. .`, f.user.Home, noise, files[0], files[1], files[2])
			c := f.works(f.keeper(link.Options{Site: "site"}), nil)
			const words = `a 'b' "c" $HOME !x >y`
			require.Equal(t, words, f.output(c, "only-here", words))
		})
	}
}

func TestAccountWithoutAShell(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/usr/sbin/nologin")
		_, err := f.keeper(link.Options{Site: "site", System: system}).Get(f.ctx)
		requireKind(t, err, domain.ErrInvalid, "This account is currently not available")
	})
}

func TestFoldersThatCannotExecute(t *testing.T) {
	f := setUp(t, "/bin/bash")
	mount := func(options string, dirs ...string) (script string) {
		for _, dir := range dirs {
			script += fmt.Sprintf("mkdir -p %s; mount -t tmpfs -o %s tmpfs %[1]s\n", dir, options)
		}
		return script
	}
	noexecHome := fmt.Sprintf("mount --bind %s %[1]s; mount -o remount,bind,noexec %[1]s\n", f.user.Home)
	keeper := func(prelude, agentDir string) *link.Keeper {
		return f.keeper(link.Options{Site: "site", AgentDir: agentDir, Config: f.bare(f.sshd(prelude), "IdentityFile "+f.SSHKey)})
	}

	c := f.works(keeper(mount("noexec", "/tmp"), ""), nil)
	require.True(t, strings.HasPrefix(c.Info().Agent, f.user.Home+"/.aloft/bin/"), c.Info().Agent)
	_, err := c.InstallAgent(f.ctx, "/tmp/shared")
	requireKind(t, err, domain.ErrInvalid, "noexec")

	c = f.works(keeper(noexecHome+mount("size=1m", "/tmp")+mount("exec", "/var/tmp"), ""), nil)
	require.True(t, strings.HasPrefix(c.Info().Agent, "/var/tmp/aloft-"), c.Info().Agent)
	require.Empty(t, f.output(c, "find", "/tmp", "-type", "f"), "a full disk keeps no part of the agent")

	nowhere := noexecHome + mount("noexec", "/tmp", "/var/tmp", "/dev/shm") + mount("exec", "/mnt")
	_, err = keeper(nowhere, "").Get(f.ctx)
	requireKind(t, err, domain.ErrInvalid, "/.aloft/bin: programs cannot run there (mounted noexec?)")
	c = f.works(keeper(nowhere, "/mnt/it's $(mine)"), nil)
	require.True(t, strings.HasPrefix(c.Info().Agent, "/mnt/it's $(mine)/aloft-"), c.Info().Agent)
}

func TestFrozenHostIsNoticed(t *testing.T) {
	bothClients(t, func(t *testing.T, system bool) {
		f := setUp(t, "/bin/bash")
		c := f.works(f.keeper(link.Options{Site: "site", System: system, Config: f.Config(f.user, "ServerAliveInterval 1\nServerAliveCountMax 2")}), nil)
		sshd := f.output(c, "sh", "-c", `ps -o ppid= -p $PPID`)
		f.Exec("login", "kill", "-STOP", sshd)
		defer f.Exec("login", "kill", "-KILL", sshd)
		_, err := c.Run(f.ctx, relay.Command{Argv: []string{"true"}})
		requireKind(t, err, "", "the SSH link to login dropped")
	})
}

// Debian's sh is dash, which the other tests meet.
func TestOtherSystemShells(t *testing.T) {
	for name, prelude := range map[string]string{
		"bash":    "mount --bind /bin/bash /bin/sh",
		"busybox": "for tool in sh uname id mkdir chmod head cat mv rm sha256sum; do mount --bind /bin/busybox /bin/$tool; done",
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, "/bin/sh")
			options := link.Options{Site: "site", Config: f.bare(f.sshd(prelude), "IdentityFile "+f.SSHKey)}
			sent := f.works(f.keeper(options), nil)
			require.Equal(t, sent.Info(), f.works(f.keeper(options), nil).Info())
			require.True(t, strings.HasPrefix(sent.Info().Agent, f.user.Home), sent.Info().Agent)
		})
	}
}
