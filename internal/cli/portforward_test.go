package cli

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestParseForwards(t *testing.T) {
	for spec, want := range map[string][]forward{
		"80": {{80, 80}}, "9000:80": {{9000, 80}}, ":80": {{0, 80}}, "0:80-81": {{0, 80}, {0, 81}},
		"80-81": {{80, 80}, {81, 81}}, "90:80-81": {{90, 80}, {91, 81}}, "90-91:80-81": {{90, 80}, {91, 81}},
	} {
		got, err := parseForwards([]string{spec})
		require.NoError(t, err, spec)
		require.Equal(t, want, got, spec)
	}
	for _, spec := range []string{"", "0", "80:", "80:0", "65536", "81-80", "+80", "1:2:3", "90-92:80-81", "90-91:80", "65535:80-81", "1-1025", "host:80"} {
		_, err := parseForwards([]string{spec})
		require.Error(t, err, spec)
	}
}

func TestParsedForwardsAreValidPorts(t *testing.T) {
	const number = `(0|[1-9][0-9]{0,2}|655[0-9]{2})`
	specs := rapid.SliceOfN(rapid.StringMatching(fmt.Sprintf(`((%s(-%[1]s)?)?:)?%[1]s(-%[1]s)?`, number)), 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		forwards, _ := parseForwards(specs.Draw(t, "specs"))
		require.LessOrEqual(t, len(forwards), maxForwards)
		for _, f := range forwards {
			require.True(t, 0 <= f.local && f.local <= 65535 && 1 <= f.remote && f.remote <= 65535, f)
		}
	})
}
