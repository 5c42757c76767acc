package sshconfig

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// someLines are the makings of a file, by keyword. OpenSSH has read them alike since 9.2.
var someLines = [][]string{
	{"Host", "a", "b", "A", "a b", "*", "?", "* !a", "!b", `"a"`, "a,b", "x.test", "*.test"},
	{"Match", "all", "host a", "host A,b", "host *.test", "!host a", "host *,!a", "originalhost a", "user ann", "user !ann,*",
		"host=b", "host a user bob", "final", "final host x.test", "canonical", "localuser *"},
	{"HostName", "x.test", "X.Test", "%h.test", "b", `"x.test"`, "::1"},
	{"User", "ann", "bob", "'ann'", "Ann", "ann@lab"},
	{"Port", "22", "2200", "023", `"24"`},
	{"HostKeyAlias", "k", "K"},
	{"IdentityFile", "/k", `"/my k"`, `/my\ k`, "/k#1", `/a\b`},
	{"IdentitiesOnly", "yes", "No", "true"},
	{"StrictHostKeyChecking", "yes", "accept-new", "off"},
	{"ConnectTimeout", "5", "1m5s", "2M", "none"},
	{"ServerAliveInterval", "7", "1h"},
	{"UserKnownHostsFile", "/h", "/h /i", "/%h-%p-%r-%n-%k"},
}

// drawFile returns a file as people type it, and as Windows may save it.
func drawFile(t *rapid.T, lines [][]string) string {
	one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
	var text strings.Builder
	for _, l := range rapid.SliceOfN(rapid.SampledFrom(lines), 3, 14).Draw(t, "lines") {
		text.WriteString(one("", "  ", "\t") + one(l[0], strings.ToLower(l[0]), strings.ToUpper(l[0])) + one(" ", "\t", "=", " = ") +
			one(l[1:]...) + one("", " ", " # why") + one("\n", "\r\n", "\n\n# Port 1\n"))
	}
	return text.String()
}

func TestAgreesWithOpenSSH(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("there is no ssh")
	}
	require.NoError(t, flag.Set("rapid.seed", "1"))
	dir := home(t, nil)
	config, included := filepath.Join(dir, "config"), filepath.Join(dir, "included")
	rapid.Check(t, func(r *rapid.T) {
		text := drawFile(r, append([][]string{{"Include", included, dir + "/i*"}}, someLines...))
		text += "Host *\nIdentityFile /last\nUserKnownHostsFile /last\nGlobalKnownHostsFile none\n" // ssh's defaults are in the real home
		require.NoError(r, os.WriteFile(config, []byte(text), 0o600))
		require.NoError(r, os.WriteFile(included, []byte(drawFile(r, someLines)), 0o600))
		alias := rapid.SampledFrom([]string{"a", "b", "A"}).Draw(r, "alias")

		out, err := exec.CommandContext(t.Context(), "ssh", "-G", "-F", config, alias).Output() // -G only prints
		require.NoError(r, err, text)
		theirs := map[string]string{}
		for l := range strings.Lines(string(out)) {
			keyword, value, _ := strings.Cut(strings.TrimSpace(l), " ")
			theirs[keyword] = strings.TrimSpace(theirs[keyword] + " " + value)
		}
		h, err := resolve(alias)
		require.NoError(r, err, text)
		for keyword, ours := range map[string]string{
			"hostname": h.HostName, "user": h.User, "port": strconv.Itoa(h.Port), "hostkeyalias": h.HostKeyAlias,
			"identityfile": strings.Join(h.IdentityFiles, " "), "userknownhostsfile": strings.Join(h.KnownHostsFiles, " "),
			"identitiesonly":      map[bool]string{true: "yes", false: "no"}[h.IdentitiesOnly],
			"connecttimeout":      cmp.Or(strings.TrimPrefix(fmt.Sprint(h.ConnectTimeout.Seconds()), "0"), "none"),
			"serveraliveinterval": fmt.Sprint(h.ServerAliveInterval.Seconds()),
		} {
			require.Equal(r, theirs[keyword], ours, "%s of %s in\n%s", keyword, alias, text)
		}
		require.Equal(r, theirs["stricthostkeychecking"] == "true", h.StrictHostKeys, text)
	})
}
