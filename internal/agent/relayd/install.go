package relayd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/relay/protocol"
)

func (s *server) installAgent(_ context.Context, name string) (string, error) {
	dir, err := s.path(name)
	if err != nil {
		return "", err
	}
	program, err := os.ReadFile("/proc/self/exe") // there even if /tmp has been cleaned since we started
	if err != nil {
		return "", fmt.Errorf("read the running agent: %w", err)
	}
	sum := sha256.Sum256(program)
	path := filepath.Join(dir, protocol.AgentName(hex.EncodeToString(sum[:])))
	sound := func() bool {
		copied, err := os.ReadFile(path)
		return err == nil && bytes.Equal(copied, program)
	}
	refresh(dir, map[string]bool{})
	if info, err := os.Stat(path); err != nil || info.Mode()&0o100 == 0 || !sound() {
		if err := replace(path, program, 0o700); err != nil {
			return "", s.explain("write", path, err)
		}
		if !sound() {
			return "", fmt.Errorf("the copy of the agent at %s reads back wrong", path)
		}
	}
	const mayExecute = 1
	if syscall.Access(path, mayExecute) != nil {
		return "", domain.Errorf(domain.ErrInvalid, "programs cannot run from %s on %s (mounted noexec?); choose another folder that the nodes share", dir, s.info.Hostname)
	}
	return path, nil
}
