package sessions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/agent/proc"
)

const (
	// maxVariables is the most that a client may set in one session.
	maxVariables = 1024
	// exitNotStarted is what a shell reports for a command that it cannot run.
	exitNotStarted = 126
)

// session is one "session" channel (RFC 4254, section 6). The goroutine that reads its requests owns it.
type session struct {
	*visit
	ch      ssh.Channel
	env     []string  // set by the client's requests
	term    *terminal // nil without a pty
	started bool
	process *proc.Process // nil for SFTP
	// ends are our ends of the process's streams. Closing them is how it learns that the client has gone.
	ends []*os.File
}

func (v *visit) serveSession(offer ssh.NewChannel) {
	ch, requests, err := offer.Accept()
	if err != nil {
		return
	}
	s := &session{visit: v, ch: ch}
	for r := range requests {
		// What a request starts comes after its reply, or a quick exit could overtake that.
		start, ok := s.request(r)
		_ = r.Reply(ok, nil)
		if start != nil {
			s.started = true
			start()
		}
	}
	for _, end := range s.ends {
		end.Close()
	}
}

// parse reads a request's or a channel's payload.
func parse[T any](payload []byte) (message T, ok bool) {
	err := ssh.Unmarshal(payload, &message)
	return message, err == nil
}

// text is a payload that is one string.
type text struct{ Value string }

func (s *session) request(r *ssh.Request) (start func(), ok bool) {
	switch r.Type {
	case "window-change":
		size, ok := parse[windowSize](r.Payload)
		return nil, ok && s.term != nil && s.term.resize(size) == nil
	case "signal":
		name, _ := parse[text](r.Payload)
		sig := unix.SignalNum("SIG" + name.Value)
		if sig == 0 || s.process == nil {
			return nil, false
		}
		s.process.Signal(sig)
		return nil, true
	}
	if s.started {
		return nil, false
	}
	switch r.Type {
	case "env":
		v, ok := parse[struct{ Name, Value string }](r.Payload)
		return nil, ok && s.setenv(v.Name, v.Value)
	case "pty-req":
		return nil, s.term == nil && s.openTerminal(r.Payload)
	case "auth-agent-req@openssh.com":
		path, err := s.agentSocket()
		return nil, err == nil && s.setenv("SSH_AUTH_SOCK", path)
	case "shell":
		return func() { s.run() }, true
	case "exec":
		if command, ok := parse[text](r.Payload); ok {
			return func() { s.run("-c", command.Value) }, true
		}
	case "subsystem":
		if name, _ := parse[text](r.Payload); name.Value == "sftp" {
			return func() { go s.serveSFTP() }, true
		}
	}
	return nil, false
}

func (s *session) setenv(name, value string) bool {
	if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) || len(s.env) == maxVariables {
		return false
	}
	s.env = append(s.env, name+"="+value)
	return true
}

func (s *session) openTerminal(payload []byte) bool {
	r, ok := parse[struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        []byte
	}](payload)
	if !ok {
		return false
	}
	term, err := newTerminal(windowSize{r.Columns, r.Rows, r.Width, r.Height}, r.Modes)
	if err != nil {
		return false
	}
	s.term, s.ends = term, append(s.ends, term.master, term.slave)
	s.setenv("TERM", r.Term)
	s.setenv("SSH_TTY", term.slave.Name())
	return true
}

// run starts the user's shell with the given arguments, and has the channel closed when it is over.
func (s *session) run(args ...string) {
	start := s.startOnPipes
	if s.term != nil {
		start = s.startOnTerminal
	}
	copyOutput, err := start(s.command(args))
	if err != nil {
		s.say(err)
		s.finish(proc.Exit{Code: exitNotStarted})
		return
	}
	s.adopt(s.process)
	go func() {
		copyOutput()
		exit := s.process.Wait()
		if s.life.Err() != nil {
			s.say(errEnding)
		}
		s.finish(exit)
	}()
}

// startOnTerminal's output is over when the shell exits, whoever still has the terminal.
func (s *session) startOnTerminal(c proc.Command) (copyOutput func(), err error) {
	master, slave := s.term.master, s.term.slave
	defer slave.Close()
	if s.process, err = s.launcher.Attach(c, [3]*os.File{slave, slave, slave}, true); err != nil {
		return nil, err
	}
	go s.copyInput(master)
	return func() { s.process.Copy(s.ch, master) }, nil
}

// startOnPipes's output is over when nothing has the pipes any more, as with OpenSSH.
func (s *session) startOnPipes(c proc.Command) (copyOutput func(), err error) {
	var ours, theirs [3]*os.File
	for i := range ours {
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			return nil, err
		}
		if i == 0 {
			ours[i], theirs[i] = theirs[i], ours[i]
		}
		defer theirs[i].Close()
		s.ends = append(s.ends, ours[i])
	}
	if s.process, err = s.launcher.Attach(c, theirs, false); err != nil {
		return nil, err
	}
	go func() {
		s.copyInput(ours[0])
		ours[0].Close()
	}()
	return func() {
		var copies sync.WaitGroup
		copies.Go(func() { _, _ = io.Copy(s.ch.Stderr(), ours[2]) })
		_, _ = io.Copy(s.ch, ours[1])
		copies.Wait()
	}, nil
}

// copyInput reads to the end even if the process does not, so that the client never stalls.
func (s *session) copyInput(dst io.Writer) {
	_, _ = io.Copy(dst, s.ch)
	_, _ = io.Copy(io.Discard, s.ch)
}

// serveSFTP needs no shell, so it works however broken the user's start-up files are.
func (s *session) serveSFTP() {
	s.refreshHome()
	// The library closes its stream at the end, which would come before the exit status that scp wants.
	server, err := sftp.NewServer(keptOpen{s.ch}, sftp.WithServerWorkingDirectory(s.home.Dir), sftp.WithAllocator())
	if err == nil {
		err = server.Serve()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.say(err)
		s.finish(proc.Exit{Code: 1})
		return
	}
	s.finish(proc.Exit{})
}

type keptOpen struct{ io.ReadWriter }

func (keptOpen) Close() error { return nil }

func (s *session) refreshHome() {
	ctx, cancel := context.WithTimeout(s.ctx, startWait)
	defer cancel()
	if err := s.home.Refresh(ctx); err != nil {
		s.say(fmt.Errorf("warning: the cluster's home may lack some of your files: %w", err))
	}
}

func (s *session) say(err error) {
	newline := "\n"
	if s.term != nil {
		newline = "\r\n" // the client's terminal is raw
	}
	_, _ = fmt.Fprint(s.ch.Stderr(), "aloft: ", err, newline)
}

// finish ends the channel. Its errors all mean that the client has gone.
func (s *session) finish(exit proc.Exit) {
	if name := unix.SignalName(exit.Signal); name != "" {
		_, _ = s.ch.SendRequest("exit-signal", false, ssh.Marshal(struct {
			Signal            string
			Core              bool
			Message, Language string
		}{Signal: strings.TrimPrefix(name, "SIG"), Core: exit.Core}))
	} else {
		_, _ = s.ch.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(exit.Code)}))
	}
	_ = s.ch.CloseWrite()
	s.ch.Close()
}
