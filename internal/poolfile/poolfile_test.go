package poolfile

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

const sample = `# The lab's machines
lab: &lab
  user: ada
  identity_file: ~/.ssh/lab
  password: 0123
  workdir: /scratch
  hosts:
    - 10.0.0.1
    - bob@gpu2.example.org:2222
    - "[fd00::1]:2200"
    - fd00::2
    - &big {ip: gpu5, user: eve, password: 1.10, port: 23, internal_ip: 192.168.0.5}
    - {<<: *big, ip: gpu6, password: yes, identity_file: /keys/6}
spare:
  <<: *lab
  port: 2022
  container_runtime: Podman
  system_ssh: yes
  hosts: [gpu7]
`

func resolved(t require.TestingT, text string, aliases Aliases) (pools []domain.Pool) {
	f, err := Parse("p.yaml", []byte(text))
	require.NoError(t, err)
	for _, p := range f.Pools {
		pools = append(pools, p.Resolve(aliases))
	}
	return pools
}

func TestEveryHostFormAndEncoding(t *testing.T) {
	const key = "~/.ssh/lab"
	want := []domain.Pool{
		{Name: "lab", PoolOptions: domain.PoolOptions{Workdir: "/scratch"}, Hosts: []domain.HostLogin{
			{Address: "10.0.0.1", User: "ada", IdentityFile: key, Password: "0123"},
			{Address: "gpu2.example.org", Port: 2222, User: "bob", IdentityFile: key, Password: "0123"},
			{Address: "fd00::1", Port: 2200, User: "ada", IdentityFile: key, Password: "0123"},
			{Address: "fd00::2", User: "ada", IdentityFile: key, Password: "0123"},
			{Address: "gpu5", Port: 23, User: "eve", IdentityFile: key, Password: "1.10", InternalIP: "192.168.0.5"},
			{Address: "gpu6", Port: 23, User: "eve", IdentityFile: "/keys/6", Password: "yes", InternalIP: "192.168.0.5"},
		}},
		{Name: "spare", PoolOptions: domain.PoolOptions{Workdir: "/scratch", ContainerRuntime: "podman", SystemSSH: true}, Hosts: []domain.HostLogin{
			{Address: "gpu7", Port: 2022, User: "ada", IdentityFile: key, Password: "0123"},
		}},
	}
	windows := "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{sample, windows, string(wide), "---\n" + sample + "---\n"} {
		require.Equal(t, want, resolved(t, text, nil))
	}
	require.Empty(t, resolved(t, "# nothing yet\n", nil))
}

// entries is an ssh config, as "ALIAS KEYWORD" lines.
type entries string

func (e entries) Gives(alias, keyword string) bool {
	return strings.Contains(string(e), alias+" "+keyword)
}

func TestAnAliasBeatsThePoolButNotTheHost(t *testing.T) {
	pools := resolved(t, "p: {user: ada, identity_file: /k, port: 23, hosts: [a, b, {ip: c, user: eve}]}", entries("a user, a identityfile, a port, b user, c user"))
	require.Equal(t, []domain.HostLogin{
		{Address: "a"}, {Address: "b", IdentityFile: "/k", Port: 23}, {Address: "c", User: "eve", IdentityFile: "/k", Port: 23},
	}, pools[0].Hosts)
}

const secret = "hunter2"

var refusals = map[string]string{
	"a: {hosts: [x]}\nb: {hosts: [x]}\na: {hosts: [y]}": "p.yaml:3: pool a: is a duplicate: it is defined twice, also on line 1",
	"a:\n  hosts:\n  - x\n  - ada@X:22":                 "p.yaml:4: pool a, host X:22: is a duplicate: it is listed twice, also on line 3",
	"a: {port: 23, hosts: ['::1', '[0::1]:23']}":        "host [0::1]:23: is a duplicate",
	"a:\n  hosts: []":                                      "p.yaml:2: pool a: hosts is empty",
	"a:\n  hosts:":                                         "p.yaml:2: pool a: hosts is empty",
	"a:":                                                   "p.yaml:1: pool a: has no hosts",
	"a: [x]":                                               "expected a pool's fields",
	"a: {hosts: x}":                                        "hosts is not a list",
	"hosts: [x]":                                           "belongs under a pool's name",
	"- x":                                                  "expected pools by name",
	"a: {hosts: [x]}\n---\nb: {hosts: [x]}":                "p.yaml:3: a second document",
	"a/b: {hosts: [x]}":                                    `pool "a/b": the name is not valid`,
	"-a: {hosts: [x]}":                                     "the name is not valid",
	"a: {hosts: [10.0.0.1\u00a0x]}":                        "the address has curly quotes, or a no-break",
	"a: {hosts: [-oProxyCommand=x]}":                       "pool a, entry 1 of hosts: this is not an address",
	"a: {hosts: [x, 'y;z']}":                               "entry 2 of hosts: this is not an address",
	"a: {hosts: ['fe80::1%$(x)']}":                         "not an address",
	"a: {hosts: [[x]]}":                                    "not an address",
	"a: {hosts: [10.0.0.256]}":                             "the IP address is not valid",
	"a: {hosts: ['x:65536']}":                              "the port is not a number",
	"a: {hosts: ['x:']}":                                   "the port is not a number",
	"a: {port: 0, hosts: [x]}":                             "the port is not a number",
	"a: {hosts: [{ip: 'x:1', port: 2}]}":                   "different ports",
	"a: {hosts: [-l@x]}":                                   "not a login name",
	"a: {user: 'a b', hosts: [x]}":                         "not a login name",
	"a: {hosts: [{ip: x, user: '`id`'}]}":                  "pool a, host x: the user is not",
	"a: {hosts: [{ip: x, internal_ip: 'y:22'}]}":           "internal_ip is not",
	"a: {hosts: [{user: ada}]}":                            "no entry of hosts has an ip",
	"a:\n  identityfile: k\n  hosts: [x]":                  "p.yaml:2: pool a: unknown field identityfile; did you mean identity_file?",
	"a:\n  hosts:\n  - ip: x\n    colour: red":             "p.yaml:4: pool a, host x: unknown field colour; the fields are ip, user",
	"a: {hosts: [y, {host: x}]}":                           "unknown field host; did you mean ip?",
	"a: {hosts: [{ip: x, workdir: /w}]}":                   "workdir is for a whole pool",
	"a:\n  user: x\n  user: y\n  hosts: [x]":               "p.yaml:3: pool a: user is given twice, also on line 2",
	"a: {workdir: scratch, hosts: [x]}":                    "workdir must start with / or ~/",
	"a: {checkpoint_dir: /a/.., hosts: [x]}":               "checkpoint_dir must start",
	"a: {container_runtime: dokcer, hosts: [x]}":           "did you mean docker?",
	"a: {system_ssh: 1, hosts: [x]}":                       "true or false",
	"a: {hosts: ['ada:hunter2@x']}":                        "not a login name",
	"a: {password:hunter2, hosts: [x]}":                    "put a space after the colon of password",
	"a: {password hunter2, hosts: [x]}":                    "not shown",
	"a: {password: x,hunter2, hosts: [x]}":                 "not shown",
	"a: {password: x,hunter2: y, hosts: [x]}":              "not shown",
	"a: {password: x, hosts: [x], colour: red}":            "unknown field colour",
	"a: {passwd: hunter2, hosts: [x]}":                     "did you mean password?",
	"a: {password: [hunter2], hosts: [x]}":                 "put it in quotes",
	"a: {password: \"hunter2\\n\", hosts: [x]}":            "line break",
	"a:\n  password: *hunter2":                             "p.yaml:2: not valid YAML",
	"a:\n  password: !hunter2":                             "put it in quotes",
	"a: {identity_file: '-----BEGIN hunter2', hosts: [x]}": "holds a key",
}

func TestRefusalsNameThePlaceAndNoSecret(t *testing.T) {
	for text, want := range refusals {
		_, err := Parse("p.yaml", []byte(text))
		require.ErrorContains(t, err, want, text)
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
		require.NotContains(t, err.Error(), secret)
	}
	for text, want := range map[string]string{
		`{"a": {"hosts": ["x"]}, "a": {"hosts": ["x"]}}`: "pool a: is a duplicate",
		`{"a": {"hosts": [{"ip": "x", "usr": null}]}}`:   "pool a, host x: unknown field usr; did you mean user?",
		`{"a": {"password": hunter2}}`:                   "not JSON, at byte 20",
		`{} {}`:                                          "not JSON",
		``:                                               "not JSON",
		`null`:                                           "expected pools by name",
	} {
		_, err := ParseJSON([]byte(text))
		require.ErrorContains(t, err, want, text)
	}
}

func TestWarnings(t *testing.T) {
	f, err := Parse("p.yaml", []byte("a:\n  password: #hunter2\n  hosts:\n  - x\n  - password: hunter2\n  -\nb: {hosts: [y], password: “hunter2”}"))
	require.NoError(t, err)
	require.Len(t, f.Pools[0].Hosts, 1)
	require.Equal(t, []string{
		"p.yaml:2: pool a: password is empty; if it starts with # or &, or is null or ~, put it in quotes",
		"p.yaml:5: pool a, entry 2 of hosts: has no ip, so it is skipped; add its address, or remove it",
		"p.yaml:6: pool a, entry 3 of hosts: has no ip, so it is skipped; add its address, or remove it",
		"p.yaml:7: pool b: password starts with a curly quote, which counts as text; type straight quotes in its place, or around it to keep it",
	}, f.Warnings)
}

func TestLimits(t *testing.T) {
	text := "a:\n  hosts:\n"
	for i := range maxHosts {
		text += fmt.Sprintf("  - h%d\n", i)
	}
	require.Len(t, resolved(t, text, nil)[0].Hosts, maxHosts)
	_, err := Parse("p.yaml", []byte(text+"  - more\n"))
	require.ErrorContains(t, err, "over 1000 hosts")
	_, err = Parse("p.yaml", []byte(strings.ReplaceAll(text, "- h", "- ;")))
	require.Len(t, strings.Split(err.Error(), "\n"), maxProblems+1)
	_, err = Parse("p.yaml", make([]byte, MaxBytes+1))
	require.ErrorContains(t, err, "limit of 1 MB")
}

func TestWhatSkyPilotsClientPosts(t *testing.T) {
	f, err := ParseJSON([]byte(`{"a": {"hosts": [{"ip": "x", "user": "", "identity_file": "", "password": "\ud83d\ude00\/", "use_ssh_config": false}]}}`))
	require.NoError(t, err)
	require.Equal(t, []domain.HostLogin{{Address: "x", Password: "😀/"}}, f.Pools[0].Resolve(nil).Hosts)
}

// requireRoundTrip checks that a pool means the same once it has been posted, and once it has been stored.
func requireRoundTrip(t require.TestingT, p Pool) {
	data, err := json.Marshal(ByName([]Pool{p}))
	require.NoError(t, err)
	posted, err := ParseJSON(data)
	require.NoError(t, err)
	require.Equal(t, p.Resolve(nil), posted.Pools[0].Resolve(nil))
	var stored map[string]Pool
	require.NoError(t, json.Unmarshal(data, &stored))
	require.Equal(t, p.Resolve(nil).Hosts, stored[p.Name].Resolve(nil).Hosts)
}

func TestLoginsSurviveEveryHop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := domain.HostLogin{
			Address:  rapid.StringMatching(`[a-z][-a-z0-9.]{0,12}|10\.0\.0\.[1-9]|fd00::[1-9a-f]{1,4}|fe80::1%eth0`).Draw(t, "address"),
			Port:     rapid.IntRange(0, 65535).Draw(t, "port"),
			User:     rapid.StringMatching(`(AD\\)?[a-z0-9][-a-z.]{0,6}(@realm)?`).Draw(t, "user"),
			Password: rapid.StringMatching(`[ -~é😀]{0,12}`).Draw(t, "password"),
		}
		quoted := "'" + strings.ReplaceAll(want.Password, "'", "''") + "'"
		f, err := Parse("p.yaml", fmt.Appendf(nil, "a:\n  password: %s\n  hosts:\n  - '%s@%s'\n", quoted, want.User, want.Name()))
		require.NoError(t, err)
		require.Equal(t, []domain.HostLogin{want}, f.Pools[0].Resolve(nil).Hosts)
		requireRoundTrip(t, f.Pools[0])
		require.Empty(t, f.Pools[0].WithoutPasswords().Resolve(nil).Hosts[0].Password)
	})
}

func TestNoUnquotedPasswordIsEverShown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		marks := rapid.StringMatching(`[-!&*#,:?|>'"%@{}\[\] ]{0,3}`)
		password := marks.Draw(t, "before") + secret + marks.Draw(t, "between") + secret + marks.Draw(t, "after")
		layout := rapid.SampledFrom([]string{"a:\n  password: %s\n  hosts: [x]\n", "a:\n  hosts:\n  - {ip: x, password: %s}\n", "a: {hosts: [y, {password: %s}]}"}).Draw(t, "layout")
		f, err := Parse("p.yaml", fmt.Appendf(nil, layout, password))
		require.NotContains(t, fmt.Sprint(f.Warnings, err), secret)
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(`{"a": {"port": 22, "hosts": ["x", {"ip": "y", "password": 7}]}}`))
	for text := range refusals {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, parse := range []func([]byte) (File, error){ParseJSON, func(data []byte) (File, error) { return Parse("p.yaml", data) }} {
			file, err := parse(data)
			if err != nil {
				require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
			}
			for _, p := range file.Pools {
				require.NoError(t, CheckName(p.Name))
				requireRoundTrip(t, p)
				for _, h := range p.Resolve(nil).Hosts {
					require.NotEmpty(t, h.Address)
					require.NotRegexp(t, "(^|\n)-|[ \t'\"`$;&|<>(){}*?]", h.Address+"\n"+h.User+"\n"+h.InternalIP)
				}
			}
		}
	})
}

func TestKeys(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	plain, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte(secret))
	require.NoError(t, err)
	half, err := ssh.NewPublicKey(public)
	require.NoError(t, err)

	home := t.TempDir()
	for name, data := range map[string][]byte{
		"plain": pem.EncodeToMemory(plain), "locked": pem.EncodeToMemory(locked), "agent.pub": ssh.MarshalAuthorizedKey(half),
		"crlf": []byte(strings.ReplaceAll(string(pem.EncodeToMemory(plain)), "\n", "\r\n")),
		"cut":  pem.EncodeToMemory(plain)[:200], "empty": nil, "putty": []byte("PuTTY-User-Key-File-3: x"), "huge": make([]byte, MaxKeyBytes+1),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), data, 0o600))
	}
	for name, want := range map[string]string{
		"plain": "", "locked": "", "agent.pub": "", "crlf": "",
		"cut": "is not an SSH key", "empty": "is not an SSH key", "putty": "is a PuTTY key", "huge": "is over 64 KiB", "none": "does not exist", ".": "is not a file",
	} {
		f, err := Parse("p.yaml", []byte("a:\n  hosts:\n  - ip: x\n    identity_file: ~/"+name))
		require.NoError(t, err)
		_, err = f.Pools[0].MapKeys("p.yaml", func(path string) (string, error) {
			_, err := ReadKey(path, home)
			return path, err
		})
		if want == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, "p.yaml:4: pool a, host x: identity_file ~/"+name+" "+want)
		}
	}

	require.NoError(t, CheckKeyName("lab-0-1a2b.pem"))
	for name, want := range map[string]string{"../id": "has a path", `a\b`: "has a path", ".id": "not valid", "": "not valid", string(pem.EncodeToMemory(plain)): "not valid"} {
		require.ErrorContains(t, CheckKeyName(name), want)
	}
}
