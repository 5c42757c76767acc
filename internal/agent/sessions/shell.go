package sessions

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/agent/proc"
)

// startWait bounds each wait before a session starts: for the home's lock, and for the head's word.
const startWait = 5 * time.Second

// command is the user's shell, in the cluster's home, with the environment of a job that has the whole node.
// It is not a login shell: /etc/profile would reset the allocation's PATH, and ~/.bashrc might go unread.
func (s *session) command(args []string) proc.Command {
	s.refreshHome()
	shell := userShell()
	// These describe whatever started the agent. A bash that has SSH_CLIENT, and
	// is the outermost by SHLVL, reads ~/.bashrc before a command too.
	env := slices.DeleteFunc(s.home.Environ(s.home.Dir), func(v string) bool {
		return strings.HasPrefix(v, "SHLVL=") || strings.HasPrefix(v, "SSH_TTY=")
	})
	farHost, farPort, _ := net.SplitHostPort(s.conn.RemoteAddr().String())
	nearHost, nearPort, _ := net.SplitHostPort(s.conn.LocalAddr().String())
	env = append(env, "SHELL="+shell,
		"SSH_CLIENT="+farHost+" "+farPort+" "+nearPort, "SSH_CONNECTION="+farHost+" "+farPort+" "+nearHost+" "+nearPort)
	select {
	case <-s.placed:
		for name, value := range s.place {
			env = append(env, name+"="+value)
		}
	case <-time.After(startWait):
		s.say(errors.New("warning: the cluster is still starting, so this session lacks its SKYPILOT_ and GPU variables"))
	}
	return proc.Command{
		Path: shell, Args: append([]string{filepath.Base(shell)}, args...), Dir: s.home.Dir,
		Env: (&exec.Cmd{Env: append(env, s.env...)}).Environ(), // which keeps the last of two settings
	}
}

// userShell returns the first that works of $SHELL, the account's shell and sh.
func userShell() string {
	for _, name := range []string{os.Getenv("SHELL"), accountShell(), "sh"} {
		if base := filepath.Base(name); base == "nologin" || base == "false" {
			continue
		}
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return "/bin/sh"
}

// accountShell reads the one field of /etc/passwd that os/user leaves out.
func accountShell() string {
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == 7 && fields[2] == strconv.Itoa(os.Getuid()) {
			return fields[6]
		}
	}
	return ""
}
