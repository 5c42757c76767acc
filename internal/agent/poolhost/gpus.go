package poolhost

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
)

const (
	nvidia = "nvidia"
	amd    = "amd"

	// Each device is there if its vendor's compute driver is.
	nvidiaDevice = "/dev/nvidiactl"
	amdDevice    = "/dev/kfd"
)

// nvidiaGPUs may return both GPUs and an error: nvidia-smi lists the others when one has failed.
func nvidiaGPUs(ctx context.Context) ([]domain.Device, error) {
	said, err := ask(ctx, "nvidia-smi", "--query-gpu=index,name", "--format=csv,noheader")
	if !errors.Is(err, exec.ErrNotFound) {
		return parseNvidia(said), err
	}
	if _, err := os.Stat(nvidiaDevice); err == nil {
		return nil, errors.New("NVIDIA's driver is loaded, but nvidia-smi is not on the login's PATH")
	}
	return nil, nil
}

// A name in brackets, such as [Unknown Error], is that of a GPU that has failed.
var nvidiaLine = regexp.MustCompile(`(?m)^(\d+), *([^\[\s].*?)\s*$`)

func parseNvidia(said string) []domain.Device {
	var gpus []domain.Device
	for _, m := range nvidiaLine.FindAllStringSubmatch(said, -1) {
		gpus = append(gpus, domain.Device{Index: m[1], Model: m[2], Vendor: nvidia})
	}
	return gpus
}

// amdGPUs asks amd-smi, or else rocm-smi, which came before it.
func amdGPUs(ctx context.Context) ([]domain.Device, error) {
	var fault error
	for _, tool := range []struct {
		name  string
		args  []string
		parse func(json.RawMessage) []domain.Device
	}{
		{"amd-smi", []string{"static", "--asic", "--board", "--json"}, parseAMDSMI},
		{"rocm-smi", []string{"--showproductname", "--json"}, parseROCmSMI},
	} {
		program, err := exec.LookPath(tool.name)
		if err != nil {
			if program, err = exec.LookPath(gpu.ROCmPrograms + tool.name); err != nil {
				continue
			}
		}
		said, err := ask(ctx, append([]string{program}, tool.args...)...)
		gpus := tool.parse(gpu.JSONIn(said))
		if len(gpus) == 0 {
			fault = cmp.Or(fault, err, fmt.Errorf("%s lists no GPU: %s", tool.name, lastWords(said)))
			continue
		}
		if err := unix.Access(amdDevice, unix.R_OK|unix.W_OK); errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("the login's user may not open %s; add it to that file's group", amdDevice)
		}
		return gpus, nil
	}
	return nil, fault
}

// parseAMDSMI reads a list, which ROCm 7 wraps in an object. Any section may be the string
// "N/A", so errors are no guide: what has the wrong type is skipped, and the rest is read.
func parseAMDSMI(document json.RawMessage) []domain.Device {
	var listed struct {
		Cards []struct {
			GPU  *uint `json:"gpu"`
			ASIC struct {
				Name string `json:"market_name"`
				ID   string `json:"device_id"`
			} `json:"asic"`
			Board struct {
				Name string `json:"product_name"`
			} `json:"board"`
		} `json:"gpu_data"`
	}
	_ = json.Unmarshal(document, &listed)
	if listed.Cards == nil {
		_ = json.Unmarshal(document, &listed.Cards)
	}
	var gpus []domain.Device
	for _, c := range listed.Cards {
		if c.GPU != nil {
			gpus = append(gpus, domain.Device{Index: fmt.Sprint(*c.GPU), Model: gpu.AMDModel(c.ASIC.ID, c.ASIC.Name, c.Board.Name), Vendor: amd})
		}
	}
	return gpus
}

// parseROCmSMI reads an object with "card0", "card1" and so on. The case of their keys depends on the version.
func parseROCmSMI(document json.RawMessage) []domain.Device {
	var cards map[string]struct {
		Series string `json:"card series"`
		Model  string `json:"card model"` // a name, or a PCI id
	}
	_ = json.Unmarshal(document, &cards) // as for amd-smi
	var gpus []domain.Device
	for key, c := range cards {
		if index, err := strconv.ParseUint(strings.TrimPrefix(key, "card"), 10, 16); err == nil {
			gpus = append(gpus, domain.Device{Index: fmt.Sprint(index), Model: gpu.AMDModel(cmp.Or(pciID(c.Series), c.Model), c.Series, c.Model), Vendor: amd})
		}
	}
	slices.SortFunc(gpus, func(a, b domain.Device) int {
		return cmp.Or(cmp.Compare(len(a.Index), len(b.Index)), cmp.Compare(a.Index, b.Index))
	})
	return gpus
}

// pciID returns a name that is only a number, as old versions give for a card that they do not know, or "".
func pciID(name string) string {
	if strings.HasPrefix(name, "0x") {
		return name
	}
	return ""
}
