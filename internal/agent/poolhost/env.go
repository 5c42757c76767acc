package poolhost

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/poolhost/hostapi"
	"github.com/aloft-run/aloft/internal/domain"
)

// withoutSession drops the variables of the login, which the node outlives.
func withoutSession(env []string) []string {
	return slices.DeleteFunc(env, func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return strings.HasPrefix(name, "SSH_") || strings.HasPrefix(name, "XDG_SESSION_") || name == "DISPLAY" || name == "XAUTHORITY"
	})
}

func setEnvironment(env map[string]string) error {
	// Either would count instead of CUDA_VISIBLE_DEVICES, by which the head gives each job its GPUs.
	err := errors.Join(os.Unsetenv("HIP_VISIBLE_DEVICES"), os.Unsetenv("GPU_DEVICE_ORDINAL"))
	for name, value := range env {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

// indices returns the host's indices of one vendor's GPUs.
func indices(gpus []domain.Device, vendor string) []string {
	var found []string
	for _, d := range gpus {
		if d.Vendor == vendor {
			found = append(found, d.Index)
		}
	}
	return found
}

// gpusInside returns what the node's GPUs are called in CUDA_VISIBLE_DEVICES. Those that
// are picked at a lower level, by ROCR_VISIBLE_DEVICES or by a container, count from 0.
func gpusInside(s hostapi.Start) []string {
	options, _ := splitWords(strings.Join(s.RunOptions, " "))
	hidden := inEngine(s) && !hasOption(options, "--privileged") // which shows every device
	var ids []string
	for i, d := range s.GPUs {
		if d.Vendor == amd || hidden {
			d.Index = strconv.Itoa(i)
		}
		ids = append(ids, d.Index)
	}
	return ids
}

// gpuVariables hide the GPUs that are not the node's.
func gpuVariables(s hostapi.Start) map[string]string {
	env := map[string]string{
		"CUDA_VISIBLE_DEVICES": strings.Join(gpusInside(s), ","),
		"CUDA_DEVICE_ORDER":    "PCI_BUS_ID", // as nvidia-smi counts; CUDA's own order puts the fastest first
	}
	ours := indices(s.GPUs, amd)
	if _, err := os.Stat(amdDevice); err == nil || len(ours) > 0 {
		env["ROCR_VISIBLE_DEVICES"] = strings.Join(ours, ",")
	}
	return env
}
