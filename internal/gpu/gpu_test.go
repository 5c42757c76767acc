package gpu

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/task"
)

func TestNames(t *testing.T) {
	for spelled, name := range map[string]string{
		"h100": "H100", "nvidia_h100_80gb_hbm3": "H100", "NVIDIA A100-SXM4-80GB": "A100-80GB", "a100_40gb": "A100",
		"Tesla V100-SXM2-32GB": "V100-32GB", "NVIDIA GeForce RTX 4090": "RTX4090", "NVIDIA L40S": "L40S",
		"a100_3g.20gb": "A100-3G-20GB", "a10g_24gb": "A10G", "": "GPU", "AMD Instinct MI300X": "MI300X",
		"Aldebaran/MI200 [Instinct MI210]": "MI210", "AMD Instinct MI355X": "MI355X", "AMD Radeon RX 7900 XTX": "RX7900-XTX", "AMD Radeon PRO W7900": "W7900",
	} {
		require.Equal(t, name, Name(spelled), spelled)
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		want    task.Accelerator
		spelled string
		match   bool
	}{
		{task.Accelerator{Name: "H100"}, "nvidia_h100_80gb_hbm3", true},
		{task.Accelerator{Name: "h100-80gb"}, "H100", true},
		{task.Accelerator{Name: "A100"}, "NVIDIA A100-SXM4-80GB", true},
		{task.Accelerator{Name: "A100-80GB"}, "a100", false},
		{task.Accelerator{Name: "A10"}, "a100", false},
		{task.Accelerator{Name: "L40"}, "l40s", false},
		{task.Accelerator{Name: "H200"}, "gh200", false},
		{task.Accelerator{Name: "A100"}, "a100_3g.20gb", false},
		{task.Accelerator{Name: "A100"}, "a100-3g-20gb", false},
		{task.Accelerator{Name: "A100"}, "a100_1g10gb", false},
		{task.Accelerator{Name: "H100"}, "h100_mig", false},
		{task.Accelerator{Name: "H100-MIG"}, "h100_mig", true},
		{task.Accelerator{Name: "RTX4090"}, "rtx_4090", true},
		{task.Accelerator{Name: "gpu"}, "h100", true},
		{task.Accelerator{Name: "H100"}, "", false},
		{task.Accelerator{MemoryGB: 80}, "h100", true},
		{task.Accelerator{MemoryGB: 80}, "h200", false},
		{task.Accelerator{MemoryGB: 80, MemoryAtLeast: true}, "h200", true},
		{task.Accelerator{MemoryGB: 80, MemoryAtLeast: true, Vendor: "nvidia"}, "mi300x", false},
		{task.Accelerator{MemoryGB: 48, Vendor: "amd"}, "AMD Radeon PRO W7900", true},
		{task.Accelerator{Name: "RX7900XTX"}, "Radeon RX 7900 XTX", true},
		{task.Accelerator{MemoryGB: 1, MemoryAtLeast: true}, "unheard-of", false},
	} {
		require.Equal(t, c.match, Matches(c.want, c.spelled), "%v against %q", c.want, c.spelled)
	}
}

func TestWhatIsShownCanBeAskedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spelled := rapid.StringMatching(`(nvidia_|Tesla )?(h100|A100|v100|rtx|[a-z][0-9]{1,4})([-_ .](80gb|32GB|sxm4|3g|[0-9]{4})){0,3}`).Draw(t, "spelled")
		require.True(t, Matches(task.Accelerator{Name: Name(spelled)}, spelled))
		require.True(t, Matches(task.Accelerator{Name: spelled}, spelled))
	})
}
