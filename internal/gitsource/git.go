package gitsource

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aloft-run/aloft/internal/hostkeys"
)

const (
	// stallSeconds is how long a server may stay silent.
	stallSeconds = "120"
	// maxComplaint is how much of the end of git's output is kept.
	maxComplaint = 8 << 10
	// credentialHelper answers git from the environment, which other users
	// cannot read, unlike arguments. git asks it for one host only.
	credentialHelper = `!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$ALOFT_GIT_USER" "$ALOFT_GIT_PASSWORD"; }; f`
)

// sharedEnv is all that anyone's checkout gets of the server's environment: how
// to find programs and reach the network.
var sharedEnv = []string{
	"PATH", "TMPDIR", "GIT_EXEC_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
	"http_proxy", "https_proxy", "all_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
}

// repositoryEnv would point git at some other repository.
var repositoryEnv = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"}

// git runs the git program for one checkout.
type git struct {
	env, config, secrets []string
	private              string // a folder that only this checkout uses
}

func newGit(repo Repo, from remote, private string) (*git, error) {
	g := &git{private: private, secrets: from.secrets}
	g.env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		if repo.AllowLocal {
			return slices.Contains(repositoryEnv, name) || strings.HasPrefix(name, "GIT_TRACE")
		}
		return !slices.Contains(sharedEnv, name)
	})
	if !repo.AllowLocal {
		g.env = append(g.env, "HOME="+private, "GIT_CONFIG_NOSYSTEM=1")
	}
	// The list also binds submodules, whose URLs the repository's author picks.
	protocols := "https:http:ssh:git"
	if from.local {
		protocols += ":file"
	}
	ssh, err := sshCommand(repo, private)
	if err != nil {
		return nil, err
	}
	g.env = append(g.env, "LC_ALL=C", "GIT_ALLOW_PROTOCOL="+protocols, "GIT_SSH_COMMAND="+ssh, "GIT_SSH_VARIANT=ssh",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
	g.set("core.hooksPath=/dev/null", "core.fsmonitor=", "core.logAllRefUpdates=false", "core.autocrlf=false",
		"gc.auto=0", "maintenance.auto=false", "advice.detachedHead=false",
		"http.lowSpeedLimit=1", "http.lowSpeedTime="+stallSeconds)
	if from.origin != "" {
		g.env = append(g.env, "ALOFT_GIT_USER="+from.user, "ALOFT_GIT_PASSWORD="+from.password)
		// The empty value drops the account's helpers, which would store the token.
		helper := "credential." + from.origin + ".helper="
		g.set(helper, helper+credentialHelper)
	}
	return g, nil
}

func (g *git) set(settings ...string) {
	for _, setting := range settings {
		g.config = append(g.config, "-c", setting)
	}
}

// knownHostsName is the copy of the record of host keys in a checkout's private folder.
const knownHostsName = "known_hosts"

// sshCommand returns the shell command by which git reaches SSH hosts.
func sshCommand(repo Repo, private string) (string, error) {
	options := []string{"BatchMode=yes", "StrictHostKeyChecking=accept-new", "ConnectTimeout=30", "ServerAliveInterval=30", "ControlPath=none"}
	options = append(append(options, hostkeys.Options...), "UserKnownHostsFile="+sshPath(filepath.Join(private, knownHostsName)))
	identity := "/dev/null"
	if repo.SSHKey != "" {
		identity = filepath.Join(private, "key")
		// ssh refuses a key with CRLF, or without its last newline.
		key := strings.TrimSpace(strings.ReplaceAll(repo.SSHKey, "\r\n", "\n")) + "\n"
		if err := os.WriteFile(identity, []byte(key), 0o600); err != nil {
			return "", err
		}
	}
	if repo.SSHKey != "" || !repo.AllowLocal {
		options = append(options, "IdentityFile="+sshPath(identity), "IdentitiesOnly=yes", "IdentityAgent=none", "PreferredAuthentications=publickey")
	}
	command := "ssh"
	if !repo.AllowLocal {
		command += " -F /dev/null" // ssh finds the account's files whatever $HOME says.
	}
	for _, option := range options {
		command += " -o '" + strings.ReplaceAll(option, "'", `'\''`) + "'"
	}
	return command, nil
}

// sshPath quotes a path as the value of an ssh option.
func sshPath(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(path) + `"`
}

// run runs git in dir, or outside any repository if that is "", and returns its
// output. If git itself fails, the error is a *failure.
func (g *git) run(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.config, args)...)
	var stderr tail
	cmd.Dir, cmd.Env, cmd.Stderr = cmp.Or(dir, g.private), g.env, &stderr
	// A session of its own has no terminal to prompt on, and ends as a whole.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		complaint := strings.ToValidUTF8(string(stderr), "?")
		for _, secret := range g.secrets {
			if secret != "" {
				complaint = strings.ReplaceAll(complaint, secret, "***")
			}
		}
		return "", &failure{command: args[0], complaint: complaint}
	}
	return strings.TrimSpace(string(out)), err
}

// tail keeps the end of what is written to it, from the start of a line, so
// that no secret is cut in two and missed.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	if over := len(*t) - maxComplaint; over > 0 {
		*t = (*t)[over:]
		*t = (*t)[slices.Index(*t, '\n')+1:]
	}
	return len(p), nil
}
