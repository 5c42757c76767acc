package grid

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
)

func TestValuesStayText(t *testing.T) {
	for list, want := range map[string][]string{
		`0.10,1e-3,007,true, a`:   {"0.10", "1e-3", "007", "true", " a"},
		`1..3,7,-2..2..2`:         {"1", "2", "3", "7", "-2", "0", "2"},
		`08..10,0..10..4,5..5`:    {"08", "09", "10", "0", "4", "8", "5"},
		`64\,64,a\\,b\n,"",\"\"`:  {"64,64", `a\`, `b\n`, "", `""`},
		`../data,1\.\.2,k=v,$(x)`: {"../data", "1..2", "k=v", "$(x)"},
	} {
		g, err := Parse([]string{"x=" + list}, nil)
		require.NoError(t, err)
		require.Equal(t, want, g.Axes[0].All())
	}
}

func TestBadAxes(t *testing.T) {
	for axis, want := range map[string]string{
		"lr": "has no =", "=1": "not a variable's name", "1x=1": "not a variable's name", "ALOFT_ATTEMPT=1": "Aloft sets",
		"x=": "would be empty", "x=1,": "beside a comma", "x=1,,2": "beside a comma", "x=\xff": "UTF-8",
		"x=5..1": "is empty", "x=1..": "not a range", "x=a..z": "not a range", "x=1...5": "not a range", "x=1..5..0": "1 or more",
		"x=0..20000": "20001 values", "x=1..20000,a": "20001 members", "x=-999999999999999999..999999999999999999": "over the limit",
		"x=1..9999999999999999999": "not a range", "x=" + strings.Repeat("a", MaxBytes): "bytes of values",
	} {
		_, err := Parse([]string{axis}, nil)
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err), axis)
		require.ErrorContains(t, err, want)
	}
}

var escaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`, `.`, `\.`, `"`, `\"`)

func TestMembersAreTheProductInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var axes []string
		want := []map[string]string{{}}
		for i := range rapid.IntRange(0, 3).Draw(t, "axes") {
			var items, values []string
			for range rapid.IntRange(1, 3).Draw(t, "items") {
				if rapid.Bool().Draw(t, "range") {
					first, span, step := rapid.IntRange(-20, 20).Draw(t, "first"), rapid.IntRange(0, 4).Draw(t, "span"), rapid.IntRange(1, 3).Draw(t, "step")
					items = append(items, fmt.Sprintf("%d..%d..%d", first, first+span, step))
					for n := first; n <= first+span; n += step {
						values = append(values, strconv.Itoa(n))
					}
				} else if value := rapid.StringOfN(rapid.RuneFrom([]rune("01.,\\\"=/ é\n")), 0, 5, -1).Draw(t, "text"); value == "" {
					items, values = append(items, empty), append(values, "")
				} else {
					items, values = append(items, escaper.Replace(value)), append(values, value)
				}
			}
			name := fmt.Sprint("v", i)
			axes = append(axes, name+"="+strings.Join(items, ","))
			var longer []map[string]string
			for _, member := range want {
				for _, value := range values {
					longer = append(longer, maps.Clone(member))
					longer[len(longer)-1][name] = value
				}
			}
			want = longer
		}
		repeats := rapid.IntRange(1, 3).Draw(t, "repeats")
		parsed, err := Parse(axes, &repeats)
		require.NoError(t, err)
		stored, err := json.Marshal(parsed)
		require.NoError(t, err)
		var g domain.Grid
		require.NoError(t, json.Unmarshal(stored, &g))
		require.Equal(t, len(want)*repeats, g.Size())
		for rank := range g.Size() {
			require.True(t, maps.Equal(want[rank/repeats], g.Values(rank)), "rank %d", rank)
		}
	})
}

func TestAnyTextIsASweepOrARefusal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, err := Parse(rapid.SliceOfN(rapid.StringMatching(`[ab]=([0-9]{1,5}|\.\.|[-,\\"/.x]){0,8}`), 1, 3).Draw(t, "axes"), nil)
		if err != nil {
			require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
			return
		}
		require.True(t, g.Size() >= 1 && g.Size() <= MaxMembers)
		for _, axis := range g.Axes {
			require.Equal(t, axis.All()[axis.Len()-1], g.Values(g.Size() - 1)[axis.Name])
		}
	})
}
