package poolhost

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/shell"
)

func TestReadsTheToolsOfGPUs(t *testing.T) {
	amdSMI := func(said string) []domain.Device { return parseAMDSMI(gpu.JSONIn(said)) }
	rocmSMI := func(said string) []domain.Device { return parseROCmSMI(gpu.JSONIn(said)) }
	for _, test := range []struct {
		parse      func(string) []domain.Device
		said, want string
	}{
		{parseNvidia, "0, NVIDIA H100 80GB HBM3\r\n1, [Unknown Error]\nWARNING: a, b\n2, Tesla T4\n", "0=H100 2=T4"},
		{parseNvidia, "No devices were found\n", ""},
		{amdSMI, `[{"gpu": 0, "asic": {"market_name": "AMD Instinct MI300X"}, "board": "N/A"}, {"gpu": 1, "asic": "N/A"}]`, "0=MI300X 1=GPU"},
		{amdSMI, "[WARNING] no groups\n" + `{"gpu_data": [{"gpu": 0, "asic": {"market_name": "AMD Radeon Graphics"}, "board": {"product_name": "Instinct MI325X"}},
			{"gpu": 1, "asic": {"market_name": "N/A", "device_id": "0x74A1"}}, {"gpu": 2, "asic": {"market_name": "AMD Radeon RX 7800 XT"}}]}`, "0=MI325X 1=MI300X 2=RX7800-XT"},
		{amdSMI, `{"error": "Invalid parameter", "code": -2}`, ""},
		{rocmSMI, `{"card10": {"Card Series": "AMD INSTINCT MI200 (MCM) OAM", "Card Model": "0x7408"}, "system": {},
			"card2": {"Card series": "0x738c", "Card model": "0xc34"}, "card3": {"Card series": "Navi 21 [Radeon RX 6800]"}}`, "2=MI100 3=RX6800 10=MI250X"},
		{rocmSMI, "WARNING: No JSON data to report", ""},
	} {
		var found []string
		for _, d := range test.parse(test.said) {
			found = append(found, d.Index+"="+gpu.Name(d.Model))
		}
		require.Equal(t, test.want, strings.Join(found, " "), test.said)
	}
}

func TestWhomLogindKills(t *testing.T) {
	for said, killed := range map[string]string{
		"b true\nas 0\nas 0":                   "ann",
		"b false\nas 0\nas 0":                  "",
		"b true\nas 0\nas 2 \"bob\" \"ann\"":   "root",
		"b false\nas 1 \"ann\"\nas 0":          "ann",
		"b true\nas 1 \"bob\"\nas 1 \"root\"":  "",
		"Failed to get property: no such unit": "",
	} {
		for _, user := range []string{"ann", "root"} {
			require.Equal(t, user == killed, logindKills(said, user), "%s: %s", user, said)
		}
	}
}

func TestRunOptions(t *testing.T) {
	args, err := runOptions([]string{`-e "A=b \"c\" \d"`, "--network=host", `-v $HOME/my\ data:/data`})
	require.NoError(t, err)
	require.Equal(t, []string{"-e", `A=b "c" \d`, "-v", "$HOME/my data:/data"}, args)
	for _, refused := range []string{"--gpus all", "--net bridge", "--network", "-d", "-itd", "-u0", "--user root", "-e 'open", `-e a\`, "-- other"} {
		_, err := runOptions([]string{refused})
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err), refused)
	}
}

func TestQuotedWordsComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[a '"\\$\n é=]{0,6}`), 1, 5).Draw(t, "words")
		back, closed := splitWords(shell.Join(words...))
		require.True(t, closed)
		require.Equal(t, words, back)
	})
}

func TestALeaseThatHasRunOutStaysOut(t *testing.T) {
	n, past := node(t.TempDir()), uptime()-time.Millisecond
	require.NoError(t, n.setDeadline(past))
	require.NoError(t, n.renew(time.Hour, uptime()))
	require.Equal(t, past, n.deadline())

	require.NoError(t, n.setDeadline(past+time.Hour))
	require.NoError(t, n.renew(time.Hour, past+24*time.Hour))
	require.LessOrEqual(t, n.deadline(), uptime()+time.Hour, "a time that has not come gives nothing")

	require.NoError(t, os.WriteFile(n.leasePath(), []byte("1999 2000\n"), 0o600))
	require.Zero(t, n.deadline())
}
