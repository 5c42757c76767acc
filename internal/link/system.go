package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/hostkeys"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/sshconfig"
)

// promptQuiet is the silence that ends a prompt, which can arrive in pieces.
const promptQuiet = 50 * time.Millisecond

// openSystem starts the system's ssh. It and its jump hosts' ssh ask their
// questions on their controlling terminal, so they get one that we read.
func (l *login) openSystem(h sshconfig.Host) (session, error) {
	known, err := l.lendHostKeys()
	if err != nil {
		return session{}, err
	}
	ours, theirs, err := pty.Open()
	if err != nil {
		return session{}, fmt.Errorf("open a terminal for ssh: %w", err)
	}
	l.own(theirs) // held open, or reading ours would fail between questions
	// Raw, so that an answer does not come back as if it were a prompt.
	if _, err := term.MakeRaw(int(theirs.Fd())); err != nil {
		return session{}, errors.Join(err, ours.Close())
	}
	cmd := exec.Command("ssh", systemArguments(l.route, known.Path)...)
	cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
	progress.Command(l.ctx, cmd.Args...)
	c, err := startCommand(cmd)
	if err != nil {
		ours.Close()
		return session{}, domain.Errorf(domain.ErrInvalid, "cannot run the system's ssh: %v; install OpenSSH where the Aloft server runs", err)
	}
	l.own(c)
	l.reached = true
	l.watch(h.ConnectTimeout+stepTimeout, "ssh did not log in to %s", describe(h))
	go func() {
		l.carryPrompts(ours, known)
		<-c.exited // before the terminal goes, whose end ssh would take for an empty answer
		ours.Close()
	}()
	return session{stdin: c, stdout: c, stderr: &c.stderr, known: known, ended: func() error {
		<-c.exited
		return cmp.Or(known.Objection(c.stderr.Suffix()), explainSystem(h, c))
	}}, nil
}

// lendHostKeys copies our record to a file that lasts as long as the link.
func (l *login) lendHostKeys() (*hostkeys.File, error) {
	if err := l.ctx.Err(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "aloft-ssh-")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.ctx, func() { _ = os.RemoveAll(dir) })
	return hostkeys.Lend(l.ctx, l.options.HostKeys, filepath.Join(dir, "known_hosts"))
}

func systemArguments(r route, knownHosts string) []string {
	h := r.host
	var files []string
	for _, path := range append([]string{knownHosts}, h.KnownHostsFiles...) { // ssh records in the first
		files = append(files, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(path)+`"`)
	}
	strict := "accept-new"
	if h.StrictHostKeys {
		strict = "yes"
	}
	args := append(r.flags(), "-T", "-a", "-x")
	for _, option := range append([]string{
		"ControlMaster=no", // use a master, but do not become one that outlives us
		"ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no",
		"StrictHostKeyChecking=" + strict,
		"UserKnownHostsFile=" + strings.Join(files, " "),
		fmt.Sprint("NumberOfPasswordPrompts=", min(h.PasswordPrompts, maxTries)),
		fmt.Sprintf("ConnectTimeout=%.0f", cmp.Or(h.ConnectTimeout, defaultConnectTimeout).Seconds()),
		fmt.Sprintf("ServerAliveInterval=%.0f", cmp.Or(h.ServerAliveInterval, defaultAliveInterval).Seconds()),
	}, hostkeys.Options...) {
		args = append(args, "-o", option)
	}
	return append(args, "--", h.Alias, remoteCommand)
}

// carryPrompts puts to the user whatever ssh writes on its terminal, until the link ends.
func (l *login) carryPrompts(tty io.ReadWriter, known *hostkeys.File) {
	pieces := make(chan string)
	go func() {
		defer close(pieces)
		for buf := make([]byte, 4096); ; {
			n, err := tty.Read(buf)
			if err != nil {
				return
			}
			select {
			case pieces <- string(buf[:n]):
			case <-l.ctx.Done():
				return
			}
		}
	}()
	var prompt string
	var quiet <-chan time.Time
	for {
		select {
		case piece, ok := <-pieces:
			if !ok {
				return
			}
			if prompt = strings.TrimLeft(prompt+piece, "\r\n"); prompt != "" {
				quiet = time.After(promptQuiet)
			}
		case <-quiet:
			if err := known.Collect(l.ctx); err != nil { // a host gets no answer until its key is the one on record
				l.abort(err)
				return
			}
			// A jump host's prompt must not get this host's password.
			answer, stored := l.storedAnswer(prompt, l.route.host.Jump == nil && l.route.host.ProxyCommand == "")
			var err error
			if !stored {
				answer, err = l.terminal.ask(prompt, false)
			}
			if err == nil {
				_, err = io.WriteString(tty, answer+"\n")
			}
			if err != nil {
				l.abort(err)
				return
			}
			prompt = ""
		}
	}
}

// explainSystem tells, by ssh's own words, the failures that will not pass.
func explainSystem(h sshconfig.Host, c *commandConn) error {
	const ownFailure = 255
	if code := c.cmd.ProcessState.ExitCode(); code >= 0 && code != ownFailure {
		return nil
	}
	said := printable(c.stderr.Suffix())
	switch has := func(s string) bool { return strings.Contains(strings.ToLower(said), s) }; {
	case has("host key verification failed"):
		return domain.Errorf(domain.ErrForbidden, "ssh does not trust the host key of %s%s", describe(h), said)
	case has("permission denied ("), has(tooManyFailures):
		return domain.Errorf(domain.ErrForbidden, "%s refused the login%s\nCheck your key, ticket or answers, then log in again", describe(h), said)
	case has("unable to negotiate with"):
		return domain.Errorf(domain.ErrNotSupported, "%s and ssh share no algorithm%s\nAllow one that it offers in the host's entry, or ask the site's admins", describe(h), said)
	case has("bad configuration option"), has("bad owner or permissions"):
		return domain.Errorf(domain.ErrInvalid, "ssh cannot use its configuration%s", said)
	default:
		return fmt.Errorf("ssh to %s failed%s", describe(h), said)
	}
}
