package head

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

func TestHistoryIsAveragedAndBounded(t *testing.T) {
	const week = 7 * 24 * 360
	var y history
	for n := range int64(week) {
		y.add(time.Unix(10*n, 0), 10, []*domain.Reading{{CPUs: float32(n % 2)}, nil})
	}
	kept := y.after(0)
	require.Len(t, kept.Fine, 360)
	require.Len(t, kept.Coarse, 3*24*12)
	latest := y.after(week - 2)
	require.Len(t, latest.Fine, 2)
	require.Equal(t, []domain.Sample{{Number: week, Time: 10 * (week - 1), Seconds: 300, Nodes: []*domain.Reading{{CPUs: 0.5}, nil}}}, latest.Coarse)

	var large history
	for range 100 {
		large.add(time.Now(), 10, make([]*domain.Reading, 1000))
	}
	require.Len(t, large.after(0).Fine, maxReadings/1000)
}
