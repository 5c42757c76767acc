//go:build sites

package link

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/sshconfig"
)

// TestConfigAgreesWithOpenSSH has `ssh -G` judge random files.
func TestConfigAgreesWithOpenSSH(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "300"))
	main, included := filepath.Join(t.TempDir(), "config"), filepath.Join(t.TempDir(), "more.conf")
	lines := []string{
		"Host gpu", "Host gpu cpu", "host g* !gpu2", "Host ?pu", `Host "cpu" # gpu`, "Host=*", "Host !cpu", "Host GPU", "Host gpu,cpu",
		"Match all", "Match host *.example.org", "Match originalhost gpu,CPU", "Match user bob", "Match !user bob host !cpu,*", "Match host=gpu",
		"HostName %h.Example.org", "hostname=10.0.0.1", "\tHostName = b.example.org # why", "User bob", `User "ann"`, "USER 'eve'",
		"Port 2200", "Port=23", "IdentitiesOnly yes", "IdentitiesOnly No", "ConnectTimeout 1m30", "ConnectTimeout 7",
		`IdentityFile "/keys/a b"`, `IdentityFile /keys/c\ d`, "IdentityFile /keys/e#f", "HostKeyAlias Shared",
		`UserKnownHostsFile "/k/%h %p" /k/%r-%n-%%`, "UserKnownHostsFile /k/%C /k/%k", "# Port 1", "",
	}
	file := func(more ...string) *rapid.Generator[[]string] {
		return rapid.SliceOfN(rapid.SampledFrom(append(more, lines...)), 4, 25)
	}
	rapid.Check(t, func(t *rapid.T) {
		const defaults = "\nHost *\nIdentityFile /last\nUserKnownHostsFile /last\nGlobalKnownHostsFile none\nConnectTimeout 1\n"
		include := "Include " + filepath.Dir(included) + "/*.conf"
		require.NoError(t, os.WriteFile(main, []byte(strings.Join(file(include, include).Draw(t, "main"), "\n")+defaults), 0o600))
		require.NoError(t, os.WriteFile(included, []byte(strings.Join(file().Draw(t, "included"), "\r\n")), 0o600))
		alias := rapid.SampledFrom([]string{"gpu", "gpu2", "cpu", "GPU"}).Draw(t, "alias")

		out, err := exec.Command("ssh", "-F", main, "-G", "-T", alias).CombinedOutput()
		require.NoError(t, err, "%s", out)
		theirs := map[string]string{}
		for line := range strings.Lines(string(out)) {
			keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			theirs[keyword] = strings.TrimSpace(theirs[keyword] + " " + value)
		}
		config, err := sshconfig.Load(main)
		require.NoError(t, err)
		h, err := config.Resolve(alias)
		require.NoError(t, err)
		for keyword, ours := range map[string]string{
			"hostname": h.HostName, "user": h.User, "port": strconv.Itoa(h.Port), "hostkeyalias": h.HostKeyAlias,
			"identityfile": strings.Join(h.IdentityFiles, " "), "userknownhostsfile": strings.Join(h.KnownHostsFiles, " "),
			"identitiesonly": map[bool]string{true: "yes", false: "no"}[h.IdentitiesOnly],
			"connecttimeout": strconv.Itoa(int(h.ConnectTimeout.Seconds())),
		} {
			require.Equal(t, theirs[keyword], ours, keyword)
		}
	})
}
