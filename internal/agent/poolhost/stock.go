package poolhost

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

const probeTimeout = 20 * time.Second

// ownFolder is the name of the account's folder in one that others may share.
func ownFolder() string { return "aloft-" + strconv.Itoa(os.Getuid()) }

func (h host) stock() (*domain.Stock, error) {
	if err := os.MkdirAll(h.path("clusters"), 0o700); err != nil {
		return nil, domain.Errorf(domain.ErrInvalid, "%v; set the pool's workdir to a folder that the login's user can write", err)
	}
	boot, err := bootID()
	if err != nil {
		return nil, err
	}
	memory, err := totalMemory()
	if err != nil {
		return nil, err
	}
	s := &domain.Stock{Boot: boot, IP: ownIP(), CPUs: float64(runtime.NumCPU()), MemoryGB: math.Floor(float64(memory)/(1<<30)*10) / 10}
	s.Hostname, _ = os.Hostname()
	said, err := ask("nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader")
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		s.Warnings = append(s.Warnings, err.Error())
	}
	for line := range strings.Lines(said) {
		if index, model, ok := strings.Cut(line, ","); ok {
			s.GPUs = append(s.GPUs, domain.Device{Index: index, Model: strings.TrimSpace(model), Vendor: nvidia})
		}
	}
	return s, nil
}

func ask(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", program, err)
	}
	return string(out), nil
}

// ownIP returns the address that the login arrived at, or else any at which others may reach the host.
func ownIP() string {
	var candidates []net.IP
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); len(fields) == 4 {
		candidates = append(candidates, net.ParseIP(fields[2]))
	}
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok {
			candidates = append(candidates, network.IP)
		}
	}
	for _, ip := range candidates {
		if ip.IsGlobalUnicast() {
			return ip.String()
		}
	}
	return "127.0.0.1"
}
