package gpu

import (
	"encoding/json"
	"regexp"
	"strings"
)

// ROCmPrograms is where AMD's tools are, which is often not on the PATH.
const ROCmPrograms = "/opt/rocm/bin/"

// instincts are AMD's accelerators by PCI device id. The MI250 and MI250X share 0x740c.
var instincts = map[string]string{
	"0x738c": "MI100", "0x740f": "MI210", "0x740c": "MI250", "0x7408": "MI250X", "0x74a0": "MI300A",
	"0x74a1": "MI300X", "0x74b5": "MI300X", "0x74a5": "MI325X", "0x75a0": "MI350X", "0x75a3": "MI355X",
}

var (
	amdWord = regexp.MustCompile(`(?i)(^|[^a-z])(amd|radeon|instinct)([^a-z]|$)`)
	// noName is what AMD's tools print for a card that they do not know.
	noName = regexp.MustCompile(`(?i)^(|n/a|unknown|0x[0-9a-f]+|amd radeon graphics)$`)
	// soldAs finds the product in a name from the PCI database, such as "Navi 31 [Radeon RX 7900 XTX]".
	soldAs = regexp.MustCompile(`\[(.+)\]$`)
)

func isAMD(name string) bool {
	return strings.HasPrefix(model(name), "MI") || amdWord.MatchString(name)
}

// AMDModel picks the most telling of the names that AMD's tools have for a card with the given PCI device id.
func AMDModel(id string, names ...string) string {
	for _, name := range names {
		if model(name) != "" {
			return name
		}
	}
	if known := instincts[strings.ToLower(id)]; known != "" {
		return "AMD Instinct " + known
	}
	for _, name := range names {
		if m := soldAs.FindStringSubmatch(name); m != nil {
			return m[1]
		} else if !noName.MatchString(name) {
			return name
		}
	}
	return "AMD Radeon"
}

var jsonStart = regexp.MustCompile(`(?m)^\s*[\[{]`)

// JSONIn returns the document among the warnings that AMD's tools print with it, or nil.
func JSONIn(said string) json.RawMessage {
	for _, at := range jsonStart.FindAllStringIndex(said, -1) {
		var document json.RawMessage
		if json.NewDecoder(strings.NewReader(said[at[0]:])).Decode(&document) == nil {
			return document
		}
	}
	return nil
}
