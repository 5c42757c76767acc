// Package site lets tests use the running site of test/sites/slurm-site: real
// OpenSSH and Slurm in namespaces. It needs root. `make test-sites` brings the site up.
package site

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

// The login node's SSH ports. Every pool host has the first, h4 the second too, and h3 the last two.
const (
	PortKey      = 22
	PortTOTP     = 2222 // key, then a one-time code
	PortJump     = 2223 // key, only from the bastion; on h3, only from h1
	PortPassword = 2224
)

// Site is the running site.
type Site struct {
	Dir        string
	Login      string // the login node's address
	SSHConfig  string // alice's, with the hosts site, site-2fa, site-jump, site-password, bastion, h1 to h8, h3-password and h4-2fa
	SSHKey     string // every user's key
	KnownHosts string
	Apptainer  string // the program's path on this machine
	Alice      User

	t harness.T
}

// User is an account on the site.
type User struct {
	Name, Password string
	Home           string
	totpSecret     string // in hex
}

// Get returns the site, and fails the test if it is not up.
func Get(t harness.T) *Site {
	t.Helper()
	s := &Site{t: t}
	env := strings.Split(s.run("bash", "-ec", `vars=$("$0" env); eval "$vars"
		printf '%s\n' "$SITE_DIR" "$SITE_LOGIN" "$SITE_SSH_CONFIG" "$SITE_SSH_KEY" "$SITE_KNOWN_HOSTS" "$SITE_USER" "$SITE_PASSWORD" "$SITE_APPTAINER"
		cat "$SITE_DIR/secrets/totp.hex"`, script()), "\n")
	s.Dir, s.Login, s.SSHConfig, s.SSHKey, s.KnownHosts = env[0], env[1], env[2], env[3], env[4]
	s.Alice = User{Name: env[5], Home: "/home/" + env[5], Password: env[6], totpSecret: env[8]}
	s.Apptainer = env[7]
	return s
}

// Up reports whether the site runs, and this user may use it.
func Up() bool { return exec.Command(script(), "status").Run() == nil }

func script() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "slurm-site")
}

func (s *Site) run(argv ...string) string {
	s.t.Helper()
	out, err := output(argv...)
	require.NoError(s.t, err)
	return out
}

func output(argv ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", argv, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Exec runs a command as root on a host, and returns its trimmed output. The command must succeed.
func (s *Site) Exec(host string, argv ...string) string {
	s.t.Helper()
	return s.run(append([]string{script(), "exec", host}, argv...)...)
}

// Try is [Site.Exec] for a command that may fail.
func (s *Site) Try(host string, argv ...string) (string, error) {
	return output(append([]string{script(), "exec", host}, argv...)...)
}

// Sh runs a script with `sh -e` as [Site.Exec] would. Its arguments are $1 and on.
func (s *Site) Sh(host, text string, args ...string) string {
	s.t.Helper()
	return s.Exec(host, append([]string{"sh", "-ec", text, "sh"}, args...)...)
}

// Addr is a host's address.
func (s *Site) Addr(host string) string {
	s.t.Helper()
	return strings.Fields(s.Exec("login", "getent", "hosts", host))[0]
}

// KillNode cuts a host's cable and power. It is started again when the test ends.
func (s *Site) KillNode(host string) {
	s.t.Helper()
	s.t.Cleanup(func() { s.StartNode(host) })
	s.run(script(), "kill-node", host)
}

// StartNode boots a host, if it is down, and waits until it serves.
func (s *Site) StartNode(host string) {
	s.t.Helper()
	s.run(script(), "start-node", host)
}

// accounts is held while the hosts' files of accounts are rewritten.
var accounts sync.Mutex

// AddUser makes an account for this test, with a password, one-time codes and
// the site's key. It exists on the login node and the other hosts named; one that
// runs jobs needs "c1", "c2" and "c3". Only the login node knows its password and codes.
func (s *Site) AddUser(shell string, hosts ...string) User {
	s.t.Helper()
	return s.addUser(shell, append([]string{"login"}, hosts...))
}

// AddPoolUser is [Site.AddUser] for only the hosts named. h3 knows its password, and h4 its codes.
func (s *Site) AddPoolUser(hosts ...string) User {
	s.t.Helper()
	return s.addUser("/bin/bash", hosts)
}

func (s *Site) addUser(shell string, hosts []string) User {
	s.t.Helper()
	random := make([]byte, 23)
	_, _ = rand.Read(random) // never fails
	u := User{Name: "u" + hex.EncodeToString(random[:3]), Password: rand.Text(), totpSecret: hex.EncodeToString(random[3:])}
	u.Home = "/home/" + u.Name
	uid := strconv.Itoa(100_000 + int(random[0])<<16 + int(random[1])<<8 + int(random[2]))
	key, err := os.ReadFile(s.SSHKey + ".pub")
	require.NoError(s.t, err)
	accounts.Lock()
	defer accounts.Unlock()
	for _, host := range hosts {
		// Not useradd: with a large id it makes lastlog huge, and it is slow.
		s.Sh(host, `echo "$1:x:$2:$2::/home/$1:$3" >>/etc/passwd
			echo "$1:x:$2:" >>/etc/group
			echo "$1:*:19000:0:99999:7:::" >>/etc/shadow
			install -d -m 700 -o "$2" -g "$2" "/home/$1" "/home/$1/.ssh"
			echo "$4" >"/home/$1/.ssh/authorized_keys"`, u.Name, uid, shell, string(key))
		s.t.Cleanup(func() {
			accounts.Lock()
			defer accounts.Unlock()
			_, _ = s.Try(host, "sh", "-c", `sed -i "/^$0:/d" /etc/passwd /etc/group /etc/shadow; rm -rf "/home/$0" "/etc/oath/$0"`, u.Name) // the host may be down
		})
		if host == "login" || host == "h3" {
			s.Sh(host, `echo "$1:$2" | chpasswd -c SHA256`, u.Name, u.Password)
		}
		if host == "login" || host == "h4" {
			s.Sh(host, `install -d -o "$1" "/etc/oath/$1"
				echo "HOTP/T30/6 $1 - $2" | install -o "$1" -m 600 /dev/stdin "/etc/oath/$1/codes"`, u.Name, u.totpSecret)
		}
	}
	return u
}

// Code returns a one-time code of the user's that no test has had. Two are ready
// at once; each further one can take 30 s, which a new user avoids.
func (s *Site) Code(u User) string {
	s.t.Helper()
	const period = 30
	// In the site's folder, since the site outlives a test process.
	record := filepath.Join(s.Dir, "client", "totp-step-"+u.Name)
	data, _ := os.ReadFile(record) // missing at first
	last, _ := strconv.ParseInt(string(data), 10, 64)
	step := max(last+1, time.Now().Unix()/period)
	require.NoError(s.t, os.WriteFile(record, []byte(strconv.FormatInt(step, 10)), 0o600))
	time.Sleep(time.Until(time.Unix((step-1)*period, 0))) // the site takes a code one period early
	return s.run("oathtool", "--totp", "--now", fmt.Sprintf("@%d", step*period), u.totpSecret)
}

// Logins counts the user's logins to the login node's standard ports so far.
func (s *Site) Logins(u User) int {
	s.t.Helper()
	count := 0
	for line := range strings.Lines(s.Exec("login", "cat", "/var/log/sshd.log", "/var/log/sshd-2fa.log")) {
		if strings.HasPrefix(line, "Accepted ") && strings.Contains(line, " for "+u.Name+" from ") {
			count++
		}
	}
	return count
}
