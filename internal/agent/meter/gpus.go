package meter

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
)

const (
	toolTimeout = 5 * time.Second
	megabyte    = 1 << 20
)

// card is one GPU, as its vendor's tool tells of it.
type card struct {
	index, uuid          string
	percent, used, total float64 // the last two in bytes
}

// tools are tried in order, until one tells of the node's GPUs.
var tools = []struct {
	name  string
	args  []string
	amd   bool
	parse func(said string) []card
}{
	{"nvidia-smi", []string{"--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits"}, false, parseNvidia},
	{"amd-smi", []string{"metric", "--usage", "--mem-usage", "--json"}, true, parseAMDSMI},
	{"rocm-smi", []string{"--showuse", "--showmeminfo", "vram", "--json"}, true, parseROCmSMI},
}

// readGPUs does not wait for a tool that hangs in its driver, and starts no other beside it.
func (m *Meter) readGPUs(ctx context.Context, ids []string) *domain.GPUReading {
	if len(ids) == 0 || !m.asking.CompareAndSwap(false, true) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	answer := make(chan *domain.GPUReading, 1)
	go func() {
		r := m.askTools(ctx, ids)
		m.asking.Store(false)
		answer <- r
	}()
	select {
	case r := <-answer:
		return r
	case <-ctx.Done():
		return nil
	}
}

func (m *Meter) askTools(ctx context.Context, ids []string) *domain.GPUReading {
	for _, tool := range tools {
		program, err := exec.LookPath(tool.name)
		if err != nil && tool.amd {
			program, err = exec.LookPath(gpu.ROCmPrograms + tool.name)
		}
		if err != nil {
			continue
		}
		cmd := exec.CommandContext(ctx, program, tool.args...)
		cmd.WaitDelay = time.Second
		said, _ := cmd.Output() // one failed GPU fails the tool, which still lists the others
		if state := cmd.ProcessState; state != nil {
			m.toolTime.Add(int64(state.UserTime() + state.SystemTime()))
		}
		ours := ids
		// This picks the node's GPUs at a lower level, above which they count from 0.
		if picked := os.Getenv("ROCR_VISIBLE_DEVICES"); tool.amd && picked != "" && strings.Count(picked, ",")+1 == len(ids) {
			ours = strings.Split(picked, ",")
		}
		if r := sum(tool.parse(string(said)), ours); r != nil {
			return r
		}
	}
	return nil
}

// sum covers the cards that ids name, by index or by the start of a UUID. It is nil if there is none.
func sum(cards []card, ids []string) *domain.GPUReading {
	var all card
	var n float64
	for _, c := range cards {
		if slices.ContainsFunc(ids, func(id string) bool {
			return id == c.index || strings.HasPrefix(id, "GPU-") && strings.HasPrefix(c.uuid, id)
		}) {
			n, all.percent, all.used, all.total = n+1, all.percent+min(c.percent, 100), all.used+c.used, all.total+c.total
		}
	}
	if n == 0 {
		return nil
	}
	return &domain.GPUReading{Percent: domain.Rounded(all.percent / n), MemoryGB: domain.Rounded(all.used / gigabyte), TotalGB: domain.Rounded(all.total / gigabyte)}
}

// amount is a number that a tool may also give as a string, as "N/A", or as an object with a value.
type amount struct {
	value float64
	known bool
}

func parseAmount(text string) amount {
	const most = 1 << 50
	x, err := strconv.ParseFloat(strings.Trim(text, "\" \r\n"), 64)
	if err != nil || !(x >= 0 && x < most) {
		return amount{}
	}
	return amount{x, true}
}

func (a *amount) UnmarshalJSON(data []byte) error {
	var wrapped struct{ Value json.RawMessage }
	if json.Unmarshal(data, &wrapped) == nil {
		data = wrapped.Value
	}
	*a = parseAmount(string(data))
	return nil
}

// parseNvidia leaves out a GPU whose use is [N/A], as that of one divided by MIG is.
func parseNvidia(said string) (cards []card) {
	for line := range strings.Lines(said) {
		if f := strings.Split(line, ","); len(f) == 5 && parseAmount(f[2]).known {
			cards = append(cards, card{f[0], strings.TrimSpace(f[1]), parseAmount(f[2]).value, parseAmount(f[3]).value * megabyte, parseAmount(f[4]).value * megabyte})
		}
	}
	return cards
}

// parseAMDSMI reads a list, which ROCm 7 wraps in an object. A section may be "N/A", so errors are no guide.
func parseAMDSMI(said string) (cards []card) {
	var listed struct {
		Cards []struct {
			GPU   int `json:"gpu"`
			Usage struct {
				Busy amount `json:"gfx_activity"`
			} `json:"usage"`
			Memory struct {
				Used  amount `json:"used_vram"`
				Total amount `json:"total_vram"`
			} `json:"mem_usage"`
		} `json:"gpu_data"`
	}
	document := gpu.JSONIn(said)
	if _ = json.Unmarshal(document, &listed); listed.Cards == nil {
		_ = json.Unmarshal(document, &listed.Cards)
	}
	for _, c := range listed.Cards {
		if c.Usage.Busy.known {
			cards = append(cards, card{strconv.Itoa(c.GPU), "", c.Usage.Busy.value, c.Memory.Used.value * megabyte, c.Memory.Total.value * megabyte})
		}
	}
	return cards
}

func parseROCmSMI(said string) (cards []card) {
	var listed map[string]struct {
		Busy  amount `json:"GPU use (%)"`
		Used  amount `json:"VRAM Total Used Memory (B)"`
		Total amount `json:"VRAM Total Memory (B)"`
	}
	_ = json.Unmarshal(gpu.JSONIn(said), &listed) // as for amd-smi
	for key, c := range listed {
		if c.Busy.known {
			cards = append(cards, card{strings.TrimPrefix(key, "card"), "", c.Busy.value, c.Used.value, c.Total.value})
		}
	}
	return cards
}
