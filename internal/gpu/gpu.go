// Package gpu relates the names that tasks give GPUs, such as H100, to those
// that drivers and schedulers use, such as "NVIDIA H100 80GB HBM3" or nvidia_h100_80gb_hbm3.
package gpu

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/task"
)

// Any is the name of a GPU whose model the site does not say. Asked for, it matches every model.
const Any = "GPU"

// memoryGB is the memory of each model that we know by name. Where a model comes in
// several sizes it is the smallest, and a site's own name may say otherwise.
var memoryGB = map[string]float64{
	"K80": 12, "M60": 8, "P4": 8, "P40": 24, "P100": 16, "V100": 16, "T4": 16,
	"A10": 24, "A10G": 24, "A16": 16, "A30": 24, "A40": 48, "A100": 40, "A800": 40, "A4000": 16, "A5000": 24, "A6000": 48,
	"L4": 24, "L40": 48, "L40S": 48, "H20": 96, "H100": 80, "H800": 80, "H200": 141, "GH200": 96, "B200": 180, "GB200": 186,
	"MI100": 32, "MI210": 64, "MI250": 128, "MI250X": 128, "MI300A": 128, "MI300X": 192, "MI325X": 256,
	"MI50": 16, "MI60": 32, "MI350X": 288, "MI355X": 288, "W6800": 32, "W7800": 32, "W7900": 48,
}

var (
	separators = regexp.MustCompile(`[^A-Z0-9]+`)
	memoryWord = regexp.MustCompile(`^(\d+)GB?$`)
	migProfile = regexp.MustCompile(`(?i)(^|\D)\dg[._-]?\d+gb|(^|[^a-z])mig([^a-z]|$)`)
	series     = regexp.MustCompile(`(RTX|^RX)-`)
	brands     = []string{"NVIDIA", "TESLA", "GEFORCE", "QUADRO", "AMD", "INSTINCT", "RADEON"}
)

// words splits a name, leaving out the maker's.
func words(name string) []string {
	return slices.DeleteFunc(separators.Split(strings.ToUpper(name), -1), func(w string) bool {
		return w == "" || slices.Contains(brands, w)
	})
}

// model returns the known model that a name mentions, or "". A MIG slice is not the whole card, so it has none.
func model(name string) string {
	if !migProfile.MatchString(name) {
		for _, w := range words(name) {
			if memoryGB[w] > 0 {
				return w
			}
		}
	}
	return ""
}

func memory(name string) float64 {
	for _, w := range slices.Backward(words(name)) {
		if m := memoryWord.FindStringSubmatch(w); m != nil {
			gb, _ := strconv.ParseFloat(m[1], 64)
			return gb
		}
	}
	return memoryGB[model(name)]
}

// Name returns what to call the GPU that a site spells as given. [Matches] accepts it for that spelling.
func Name(spelled string) string {
	m := model(spelled)
	switch {
	case m == "" && len(words(spelled)) == 0:
		return Any
	case m == "":
		return series.ReplaceAllString(strings.Join(words(spelled), "-"), "$1")
	case (m == "A100" || m == "V100") && memory(spelled) == 2*memoryGB[m]:
		return m + "-" + strconv.Itoa(int(memory(spelled))) + "GB"
	default:
		return m
	}
}

// Matches reports whether the GPU that a site spells as given is of the kind asked for.
func Matches(want task.Accelerator, spelled string) bool {
	if want.Name == "" {
		gb, amd := memory(spelled), isAMD(spelled)
		return (gb == want.MemoryGB || want.MemoryAtLeast && gb > want.MemoryGB) &&
			(want.Vendor == "" || want.Vendor == "amd" && amd || want.Vendor == "nvidia" && !amd)
	}
	if strings.EqualFold(want.Name, Any) || Same(want.Name, spelled) || Same(want.Name, Name(spelled)) {
		return true
	}
	if migProfile.MatchString(spelled) {
		return false
	}
	asked, have := words(want.Name), words(spelled)
	return len(asked) > 0 && !slices.ContainsFunc(asked, func(w string) bool {
		if m := memoryWord.FindStringSubmatch(w); m != nil {
			return m[1] != strconv.Itoa(int(memory(spelled)))
		}
		return !slices.Contains(have, w)
	})
}

// Same reports whether two names differ only in case, punctuation and the maker's name.
func Same(a, b string) bool { return strings.Join(words(a), "") == strings.Join(words(b), "") }
