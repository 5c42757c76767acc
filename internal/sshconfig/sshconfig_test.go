package sshconfig

import (
	"flag"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

// home makes a home with these files, of which "config" is the one to load.
func home(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	for name, text := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}

func resolve(alias string) (Host, error) {
	c, err := Load("~/config")
	if err != nil {
		return Host{}, err
	}
	return c.Resolve(alias)
}

func TestSettings(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune("Host extra\r\n  Port 7\r\n")) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	dir := home(t, map[string]string{
		".ssh/conf.d/a": string(wide), ".ssh/conf.d/.a.swp": "\x00",
		"config": "\ufeffInclude conf.d/*\r\n" + `Host gpu cpu g* !gone # the lab
  HostName=%h.Example.org
  User "ann"
  IdentityFile "~/my keys/%r@%h"
  IdentityAgent ${SOCKETS}/agent
  ProxyCommand nc -x "proxy:1080" %h %p
  PasswordAuthentication no
  GSSAPIAuthentication yes
Match host *.example.org user ann
  ConnectTimeout 1m5s
Host *
  User bob
  IdentityFile /second
  ProxyJump loses
  GlobalKnownHostsFile none
`})
	t.Setenv("SOCKETS", "/run")
	c, err := Load("~/config")
	require.NoError(t, err)
	require.Empty(t, c.Warnings)
	require.Equal(t, []string{"extra", "gpu", "cpu"}, c.Hosts())
	h, err := c.Resolve("gpu")
	require.NoError(t, err)
	require.Equal(t, Host{
		Alias: "gpu", HostName: "gpu.example.org", User: "ann", Port: 22,
		ProxyCommand:  `nc -x "proxy:1080" gpu.example.org 22`,
		Methods:       []string{MethodKey, MethodInteractive},
		IdentityFiles: []string{dir + "/my keys/ann@gpu.example.org", "/second"}, IdentityAgent: "/run/agent", PasswordPrompts: 3,
		KnownHostsFiles: []string{dir + "/.ssh/known_hosts", dir + "/.ssh/known_hosts2"},
		ConnectTimeout:  65 * time.Second,
		SystemOnly:      []string{"GSSAPIAuthentication (" + dir + "/config:9)"},
		home:            dir,
	}, h)
}

// The wanted values are those that `ssh -G` of OpenSSH 9.2 gives.
func TestReadsAsOpenSSHDoes(t *testing.T) {
	for text, want := range map[string]string{
		"Match host = a\nPort 2":                                                "a:2 0s 0s",
		"Match host= a originalhost =a\nPort 2":                                 "a:2 0s 0s",
		"HostName FE80::1\nMatch host fe80::*\nPort 2":                          "[FE80::1]:2 0s 0s",
		"Match final host x\nPort 2\nHost a\nHostName x":                        "x:2 0s 0s",
		"Host a\nHostName x\nHost x\nPort 2\nMatch final all\nConnectTimeout 3": "x:2 3s 0s",
		"Match final\nHostName x":                                               "a:22 0s 0s",
		"Match canonical\nPort 2":                                               "a:22 0s 0s",
		"Match !canonical\nPort 2":                                              "a:2 0s 0s",
		"Include c[!1]":                                                         "a:12 0s 0s",
		"ConnectTimeout none\nConnectTimeout 5":                                 "a:22 5s 0s",
		"ProtocolKeepAlives 5\nServerAliveInterval 9":                           "a:22 0s 5s",
		"IgnoreUnknown x,Foo*\nFooBar 1\nKeepAlive yes":                         "a:22 0s 0s",
	} {
		home(t, map[string]string{"config": text, ".ssh/c1": "Port 11", ".ssh/c2": "Port 12"})
		c, err := Load("~/config")
		require.NoError(t, err, text)
		require.Empty(t, c.Warnings, text)
		h, err := c.Resolve("a")
		require.NoError(t, err, text)
		require.Equal(t, want, fmt.Sprint(h.Addr(), " ", h.ConnectTimeout, h.ServerAliveInterval), text)
	}
}

func TestAnotherUsersHome(t *testing.T) {
	root, err := user.Lookup("root")
	require.NoError(t, err)
	home(t, map[string]string{"config": "IdentityFile ~root/key"})
	h, err := resolve("a")
	require.NoError(t, err)
	require.Equal(t, []string{root.HomeDir + "/key"}, h.IdentityFiles)
}

func TestJumps(t *testing.T) {
	home(t, map[string]string{
		"config": "Host site\n ProxyJump gate,eve@inner:2200,[::1]\nHost inner\n User ann\n ProxyJump unused\n" +
			"Host direct\n ProxyCommand none\nHost far\n ProxyJump direct\nHost direct\n ProxyJump far\nHost uri\n ProxyJump ssh://eve@direct:2/\nHost *\n User bob\n",
		".ssh/config": "Host gate\n HostName gate.example.org\n User me\n ProxyJump outer\nHost outer\n User out\nHost inner\n HostName wrong\n",
	})
	for alias, want := range map[string][]string{
		"site": {"bob@site:22", "bob@[::1]:22", "eve@inner:2200", "me@gate.example.org:22", "out@outer:22"},
		"uri":  {"bob@uri:22", "eve@direct:2"},
		"far":  {"bob@far:22", "bob@direct:22"},
	} {
		h, err := resolve(alias)
		require.NoError(t, err)
		var route []string
		for hop := &h; hop != nil; hop = hop.Jump {
			route = append(route, hop.User+"@"+hop.Addr())
		}
		require.Equal(t, want, route)
	}
}

func TestWarnings(t *testing.T) {
	dir := home(t, map[string]string{"config": "Hostnme x\nInclude nothing\nMatch !exec \"touch ~/ran\"\n Port 1\nHost “b”\n"})
	c, err := Load("~/config")
	require.NoError(t, err)
	require.Len(t, c.Warnings, 4)
	for i, want := range []string{"/config:1: Hostnme is not a keyword", "/config:2: " + dir + "/.ssh/nothing does not exist", "/config:3: Match exec is not supported",
		"/config:5: the value of Host starts with a curly quote"} {
		require.Contains(t, c.Warnings[i], want)
	}
	h, err := c.Resolve("a")
	require.NoError(t, err)
	require.Equal(t, 22, h.Port)
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"Host a\n Port 70000":           "config:2: Port takes a number from 1 to 65535",
		"\nUser":                        "config:2: User needs a value",
		`User "ann`:                     "config:1: a quote is not closed",
		"IdentityFile /my keys/a":       "quote it if it has spaces",
		"IdentitiesOnly maybe":          "takes yes or no",
		"HostName: a":                   `config:1: "HostName:" is not a keyword`,
		"Host\u00a0a":                   "with plain spaces",
		"User “ann”":                    "cannot be the name of a host or user",
		"ConnectTimeout 5none":          "takes a time",
		"Match host":                    "Match host needs a value",
		"\n\nUser caf\xe9":              "config:3: the text is not UTF-8",
		"Include ~/config":              "does a file include itself?",
		"ProxyJump b":                   "config:1: ProxyJump leads in a circle",
		"Host a\nProxyJump b,,c":        `config:2: "" is not a jump host`,
		"Host a\nProxyJump b:0":         "must be from 1 to 65535",
		"IdentityFile /%z":              `config:1: IdentityFile has the unknown token "%z"`,
		"IdentityFile ${NOT_SET_HERE}":  "is not set",
		"HostName ann@b":                "give User and Port lines of their own",
		"HostName b;id\nProxyCommand x": "cannot be the name of a host or user",
		"User -oProxyCommand=id":        "cannot be the name of a host or user",
	} {
		home(t, map[string]string{"config": text})
		_, err := resolve("a")
		require.ErrorContains(t, err, want, text)
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	}
	_, err := Load("~/missing")
	require.Equal(t, domain.ErrNotFound, domain.KindOf(err))
}

func TestPatternsAgreeWithRegexp(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		pattern, s := rapid.StringMatching(`[ab*?\[]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab\[]{0,6}`).Draw(t, "s")
		oracle := regexp.MustCompile("^" + strings.NewReplacer("*", ".*", "?", ".", "[", `\[`).Replace(pattern) + "$")
		require.Equal(t, oracle.MatchString(s), matchPattern(pattern, s))
	})
}

func TestQuotedWordsSurvive(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[aé #='"\\]{0,5}`), 1, 4).Draw(t, "words")
		var text string
		for _, word := range words {
			text += `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + "\" \t"
		}
		got, closed := split(text + "# it's a comment")
		require.True(t, closed)
		require.Equal(t, words, got)
	})
}
