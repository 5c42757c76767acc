package gitsource

import (
	"cmp"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/hostkeys/hostkeystest"
)

const token = "s3cr3t-t0ken"

// forge is a folder of repositories, served over HTTP to whoever has the token.
type forge struct {
	t                  *testing.T
	dir, url, program  string
	first, last, topic string // commits of "main"
}

func (f *forge) git(repo string, args ...string) string {
	out, err := exec.Command(f.program, append([]string{"-C", filepath.Join(f.dir, repo), "-c", "user.name=T",
		"-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"}, args...)...).CombinedOutput()
	require.NoError(f.t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

func (f *forge) commit(repo, content string) string {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dir, repo, "file"), []byte(content), 0o644))
	f.git(repo, "add", "file")
	f.git(repo, "commit", "-m", content)
	return f.git(repo, "rev-parse", "HEAD")
}

func newForge(t *testing.T) *forge {
	program, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	f := &forge{t: t, dir: t.TempDir(), program: program}
	f.git("", "init", "-b", "trunk", "lib")
	f.commit("lib", "pinned")
	f.git("", "init", "-b", "trunk", "main")
	f.first = f.commit("main", "first")
	f.git("main", "tag", "-a", "-m", "v1", "v1")
	f.git("main", "checkout", "-b", "cafe")
	f.topic = f.commit("main", "topic")
	f.git("main", "update-ref", "refs/pull/1/head", "HEAD")
	f.git("main", "checkout", "trunk")
	f.git("main", "submodule", "add", "../lib", "lib")
	f.last = f.commit("main", "last")
	f.commit("lib", "newer")

	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + f.dir, "GIT_HTTP_EXPORT_ALL=1"}}
	f.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); cmp.Or(password, user) != token {
			challenge(w)
			return
		}
		if strings.HasPrefix(r.URL.Path, "/busy") {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		backend.ServeHTTP(w, r)
	})
	return f
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
	w.WriteHeader(http.StatusUnauthorized)
}

// wrap puts a shell script first on the PATH.
func wrap(t *testing.T, name, script string) {
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
}

func read(t *testing.T, path string) string {
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(b)
}

func fails(t *testing.T, repo Repo, kind domain.ErrorKind, message string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "work")
	_, err := checkOut(t, repo, dir)
	require.ErrorContains(t, err, message, "%+v", repo)
	require.Equal(t, kind, domain.KindOf(err), "%v", err)
	require.NotContains(t, err.Error(), token)
	require.NoDirExists(t, dir)
}

func TestRefs(t *testing.T) {
	f := newForge(t)
	for ref, want := range map[string]string{"": f.last, "cafe": f.topic, "v1": f.first, f.first: f.first,
		f.topic[:8]: f.topic, "refs/pull/1/head": f.topic} {
		dir := t.TempDir()
		commit, err := checkOut(t, Repo{URL: f.url + "/main", Ref: ref, Token: token}, dir)
		require.NoError(t, err, ref)
		require.Equal(t, want, commit, ref)
		require.Equal(t, f.git("main", "show", want+":file"), read(t, dir+"/file"))
		if ref != f.topic[:8] {
			require.FileExists(t, dir+"/.git/shallow", ref)
		}
	}
	for _, ref := range []string{"nope", "abcdef12", strings.Repeat("1", 40), "refs/heads/nope"} {
		fails(t, Repo{URL: f.url + "/main", Ref: ref, Token: token}, domain.ErrNotFound, "has no branch, tag or commit")
	}
}

func TestTokenIsLeftNowhere(t *testing.T) {
	f, traces := newForge(t), t.TempDir()
	f.git("", "config", "--global", "credential.helper", "store --file "+traces+"/stored")
	wrap(t, "git", `echo "$@" >>`+traces+`/arguments; exec `+f.program+` "$@"`)
	for _, repo := range []Repo{
		{URL: f.url + "/main", Token: token + "\n", Ref: f.last, AllowLocal: true},
		{URL: strings.Replace(f.url, "//", "//ann:"+token+"@", 1) + "/main"},
		{URL: strings.Replace(f.url, "//", "//"+token+"@", 1) + "/main"},
	} {
		dir, err := os.MkdirTemp(traces, "")
		require.NoError(t, err)
		_, err = checkOut(t, repo, dir)
		require.NoError(t, err)
		require.Equal(t, "pinned", read(t, dir+"/lib/file"))
		repo.URL += "-missing"
		fails(t, repo, domain.ErrInvalid, "check the URL")
	}
	require.Contains(t, read(t, traces+"/arguments"), "clone")
	require.NoError(t, filepath.WalkDir(traces, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			require.NotContains(t, read(t, path), token, path)
		}
		return err
	}))
}

func TestFailures(t *testing.T) {
	f := newForge(t)
	fails(t, Repo{URL: f.url + "/main"}, domain.ErrInvalid, "GIT_TOKEN")
	fails(t, Repo{URL: f.url + "/main", Token: "wrong"}, domain.ErrInvalid, "GIT_TOKEN")
	fails(t, Repo{URL: f.url + "/busy", Token: token}, "", "503")
	t.Setenv("PATH", t.TempDir())
	fails(t, Repo{URL: f.url + "/main"}, domain.ErrNotSupported, "needs the git program")
}

func TestSubmodulesGetNeitherTokenNorServerFiles(t *testing.T) {
	f := newForge(t)
	var leaked atomic.Bool
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			leaked.Store(true)
		}
		challenge(w)
	})
	for url, message := range map[string]string{other + "/lib": "cannot check out", f.dir + "/lib": "not allowed"} {
		f.git("main", "config", "-f", ".gitmodules", "submodule.lib.url", url)
		f.git("main", "commit", "-am", "move")
		fails(t, Repo{URL: f.url + "/main", Token: token}, domain.ErrInvalid, message)
	}
	require.False(t, leaked.Load())
}

func TestTheServersOwnThingsAreForAdmins(t *testing.T) {
	f := newForge(t)
	f.git("", "config", "--global", "credential.helper", "!echo username=me; echo password="+token+"; :")
	for url, kind := range map[string]domain.ErrorKind{
		f.dir + "/main": domain.ErrForbidden, "file://" + f.dir + "/main": domain.ErrForbidden, f.url + "/main": domain.ErrInvalid,
	} {
		fails(t, Repo{URL: url}, kind, "")
		commit, err := checkOut(t, Repo{URL: url, AllowLocal: true}, t.TempDir())
		require.NoError(t, err)
		require.Equal(t, f.last, commit)
	}
}

func TestURLAndRefAreOnlyText(t *testing.T) {
	for _, url := range []string{"", "--upload-pack=x", "ext::true", "fd::3", "ssh://-oProxyCommand=x/r", "ssh://-o@h.invalid/r", "-o@h.invalid:r",
		"h.invalid:-r", "ftp://h.invalid/r", "https://a:" + token + "@h.invalid/\n", "https://a:" + token + "%0a@h.invalid/r",
		"a:" + token + "@h.invalid:r", "https://h.invalid/r?t=" + token, "relative/path"} {
		_, err := parseRemote(Repo{URL: url, AllowLocal: true})
		require.ErrorContains(t, err, "URL is not valid", url)
		require.NotContains(t, err.Error(), token)
	}
	for _, ref := range []string{"--upload-pack=x", "+a", "a:b", "a b", "a..b", "a@{1}", "a^", "a\n"} {
		fails(t, Repo{URL: t.TempDir(), Ref: ref, AllowLocal: true}, domain.ErrInvalid, "not a valid git ref")
	}
}

func TestSSHUsesOnlyTheGivenKey(t *testing.T) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		t.Skip("ssh is not installed")
	}
	f, seen := newForge(t), t.TempDir()
	// The real ssh says what it makes of its arguments; then the remote command runs here.
	wrap(t, "ssh", ssh+` -G "$@" >`+seen+`/settings || exit
cp "$(sed -n 's/^identityfile //p' `+seen+`/settings)" `+seen+`/key
known=$(sed -n 's/^userknownhostsfile //p' `+seen+`/settings)
cp "$known" `+seen+`/known && echo new type two >>"$known"
for last; do :; done; exec sh -c "git ${last#git-}"`)
	record := new(hostkeystest.Record)
	record.Replace(domain.HostKey{Host: "old", Key: "type one"})
	repo := Repo{URL: "git@127.0.0.1:" + f.dir + "/main", Ref: "v1", SSHKey: "line1\r\nline2", HostKeys: record}
	commit, err := checkOut(t, repo, t.TempDir())
	require.NoError(t, err)
	require.Equal(t, f.first, commit)
	require.Equal(t, "line1\nline2\n", read(t, seen+"/key"))
	settings := read(t, seen+"/settings")
	for _, line := range []string{"batchmode yes", "identitiesonly yes", "identityagent none", "stricthostkeychecking accept-new",
		"hashknownhosts no"} {
		require.Contains(t, settings, line+"\n")
	}
	_, key, _ := strings.Cut(settings, "\nidentityfile ")
	key, _, _ = strings.Cut(key, "\n")
	require.NoFileExists(t, key)
	require.Contains(t, read(t, seen+"/known"), "old type one\n")
	learnt, err := record.HostKeys(t.Context(), "new")
	require.NoError(t, err)
	require.Equal(t, []domain.HostKey{{Host: "new", Key: "type two"}}, learnt)

	wrap(t, "ssh", "echo Host key for new has changed and you have requested strict checking. >&2; exit 255")
	fails(t, repo, domain.ErrForbidden, "aloft host-keys forget new")
}

func TestSkyignoreCannotLeadToAServerFile(t *testing.T) {
	f := newForge(t)
	require.NoError(t, os.Symlink(f.dir+"/main/file", f.dir+"/lib/.skyignore"))
	f.git("lib", "add", ".skyignore")
	f.commit("lib", "link")
	fails(t, Repo{URL: f.url + "/lib", Token: token}, domain.ErrInvalid, "make it a plain file")
}

func checkOut(t *testing.T, repo Repo, dir string) (string, error) {
	if repo.HostKeys == nil {
		repo.HostKeys = new(hostkeystest.Record)
	}
	return Checkout(t.Context(), repo, dir)
}
