package poolhost

import (
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agent/poolhost/cgroup"
	"github.com/aloft-run/aloft/internal/domain"
)

// uploadLife is the age at which half of an agent is taken to have been given up.
const uploadLife = time.Hour

func (h host) stock() (*domain.Stock, error) {
	if err := h.settle(); err != nil {
		return nil, domain.Errorf(domain.ErrInvalid, "%v; set the pool's workdir to a local folder that the login's user can write", err)
	}
	boot, err := bootID()
	if err != nil {
		return nil, err
	}
	memory, err := totalMemory()
	if err != nil {
		return nil, err
	}
	own := cgroup.Own()
	s := &domain.Stock{
		Boot: boot, IP: ownIP(),
		CPUs:     math.Floor(min(float64(runtime.NumCPU()), own.Ceiling(cgroup.CPU))*100) / 100, // NumCPU heeds the affinity
		MemoryGB: math.Floor(min(float64(memory), own.Ceiling(cgroup.Memory))/gigabyte*10) / 10,
	}
	s.Hostname, _ = os.Hostname() // only for show

	var (
		ctx               = context.Background()
		probes            sync.WaitGroup
		limits            enforcement
		amds              []domain.Device
		nvidiaErr, amdErr error
		unfit             string
	)
	probes.Go(func() { s.GPUs, nvidiaErr = nvidiaGPUs(ctx) })
	probes.Go(func() { amds, amdErr = amdGPUs(ctx) })
	probes.Go(func() { s.Runtimes, unfit = h.runtimes(ctx) })
	probes.Go(func() { limits = probeLimits(ctx) })
	probes.Go(h.dropOldAgents)
	probes.Wait()

	for _, fault := range []error{nvidiaErr, amdErr} {
		if fault != nil {
			s.Warnings = append(s.Warnings, fmt.Sprintf("GPUs may be missing: %v", fault))
		}
	}
	if len(s.GPUs) == 0 {
		s.GPUs = amds
	} else if len(amds) > 0 { // both count from 0, and obey CUDA_VISIBLE_DEVICES
		s.Warnings = append(s.Warnings, "it has GPUs of NVIDIA and of AMD; only NVIDIA's are used")
	}
	s.Enforced, s.Unenforced = limits.enforced, limits.unenforced
	for _, warning := range []string{unfit, limits.warning} {
		if warning != "" {
			s.Warnings = append(s.Warnings, warning)
		}
	}
	return s, nil
}

// settle makes the host's folder, and tries the kind of lock that nodes need.
func (h host) settle() error {
	if err := os.MkdirAll(h.path(clustersName), 0o700); err != nil {
		return err
	}
	unlock, err := h.lock()
	if err == nil {
		unlock()
	}
	return err
}

// agentName is the form of protocol.AgentName.
var agentName = regexp.MustCompile(`^aloft-agent-[0-9a-f]{16}$`)

// dropOldAgents deletes the copies of other builds. A node that runs one needs its file no longer.
func (h host) dropOldAgents() {
	self, err := os.Executable()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(h.path(agentsName()))
	for _, e := range entries {
		info, err := e.Info()
		abandoned := err == nil && strings.HasPrefix(e.Name(), ".part-") && time.Since(info.ModTime()) > uploadLife
		if abandoned || agentName.MatchString(e.Name()) && e.Name() != filepath.Base(self) {
			_ = os.Remove(h.path(agentsName(), e.Name()))
		}
	}
}

// bridge matches the interfaces that lead only to a host's own containers and virtual machines.
var bridge = regexp.MustCompile(`^(docker|podman|br-|virbr|veth|cni|lx[cd]br)`)

// ownIP returns the address that the login arrived at, or else one at which others may reach the host.
func ownIP() string {
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); len(fields) == 4 {
		if ip := net.ParseIP(fields[2]); ip.IsGlobalUnicast() {
			return ip.String()
		}
	}
	var found []net.IP
	interfaces, _ := net.Interfaces() // if these fail, they have nothing to offer
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 || bridge.MatchString(i.Name) {
			continue
		}
		addrs, _ := i.Addrs()
		for _, addr := range addrs {
			if network, ok := addr.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
				found = append(found, network.IP)
			}
		}
	}
	if len(found) == 0 {
		return "127.0.0.1"
	}
	return found[max(0, slices.IndexFunc(found, func(ip net.IP) bool { return ip.To4() != nil }))].String()
}
