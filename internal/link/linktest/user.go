// Package linktest has what the tests of logins share: a user at a terminal, and the built agent.
package linktest

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/progress"
)

// User sits at a terminal and reads a request's log.
type User struct {
	// Keys are typed, one string at each prompt. A prompt is text that ends with ": ".
	Keys []string

	mu          sync.Mutex
	screen, log strings.Builder
	opened      int
	open        sync.WaitGroup
}

// Attend returns a context in which a login reaches the user.
func (u *User) Attend(ctx context.Context) context.Context {
	ctx = progress.With(ctx, func(lines string) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.log.WriteString(lines)
	})
	return link.WithTerminal(ctx, func(context.Context) (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		u.mu.Lock()
		defer u.mu.Unlock()
		u.opened++
		u.open.Go(func() { u.respond(far) })
		return near, nil
	})
}

func (u *User) respond(terminal net.Conn) {
	for buf := make([]byte, 64<<10); ; {
		n, err := terminal.Read(buf)
		if err != nil {
			return
		}
		u.mu.Lock()
		u.screen.Write(buf[:n])
		if strings.HasSuffix(string(buf[:n]), ": ") && len(u.Keys) > 0 {
			go func(keys string) { _, _ = io.WriteString(terminal, keys) }(u.Keys[0]) // the login may not want it all
			u.Keys = u.Keys[1:]
		}
		u.mu.Unlock()
	}
}

// Screen waits until the terminal has been closed, and returns what it showed and how often it was opened.
func (u *User) Screen() (text string, opened int) {
	u.open.Wait()
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.screen.String(), u.opened
}

// Log is what the request's log holds.
func (u *User) Log() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.log.String()
}

// Agent returns the agent in $ALOFT_TEST_BIN or, without that, builds one in dir.
func Agent(dir string) (string, error) {
	if bin := os.Getenv("ALOFT_TEST_BIN"); bin != "" {
		return filepath.Join(bin, "aloft-agent"), nil
	}
	path := filepath.Join(dir, "aloft-agent")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "github.com/aloft-run/aloft/cmd/aloft-agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the agent: %w\n%s", err, out)
	}
	return path, nil
}
