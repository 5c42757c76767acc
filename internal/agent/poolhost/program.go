package poolhost

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	// programTimeout is for programs that hang, as nvidia-smi does on a wedged driver.
	programTimeout = 20 * time.Second
	maxWords       = 1500
)

// ask runs one of the host's programs, and returns its standard output even if it fails.
func ask(ctx context.Context, argv ...string) (string, error) { return tell(ctx, "", argv...) }

// tell is [ask] with a standard input.
func tell(ctx context.Context, input string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	name, cmd := filepath.Base(argv[0]), exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Dir, cmd.WaitDelay = strings.NewReader(input), &stdout, &stderr, "/", time.Second
	if err := cmd.Start(); err != nil {
		return "", err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return stdout.String(), fmt.Errorf("%s failed: %s", name, cmp.Or(lastWords(stderr.String()), lastWords(stdout.String()), err.Error()))
		}
		return stdout.String(), nil
	case <-ctx.Done():
		_ = cmd.Process.Kill() // and no wait, since one that is stuck in a driver does not die
		return "", fmt.Errorf("%s did not answer within %s", name, programTimeout)
	}
}

// lastWords is the end of what a program printed, on one line, fit for a message.
func lastWords(said string) string {
	said = strings.Join(strings.Fields(said), " ")
	if len(said) > maxWords {
		said = "…" + said[len(said)-maxWords:]
	}
	return strings.ToValidUTF8(said, "")
}
