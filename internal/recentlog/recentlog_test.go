package recentlog

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestItKeepsTheLastWholeLines(t *testing.T) {
	var b Buffer
	var all strings.Builder
	for i := range 3000 {
		fmt.Fprintln(io.MultiWriter(&b, &all), i, strings.Repeat("x", i%700))
		if kept := b.String(); i%100 == 0 {
			require.True(t, strings.HasSuffix("\n"+all.String(), "\n"+kept))
			require.LessOrEqual(t, len(kept), Size)
			require.Greater(t, len(kept), min(all.Len(), Size)-1000)
			require.LessOrEqual(t, len(b.text), 2*Size)
		}
	}
}
