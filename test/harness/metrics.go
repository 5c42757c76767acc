package harness

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// Scrape is the text of a server's metrics.
type Scrape string

// Scrape reads the metrics of the world's server.
func (w *World) Scrape() Scrape {
	w.T.Helper()
	reply := w.Call(http.MethodGet, "/metrics", nil)
	require.Equal(w.T, http.StatusOK, reply.Status, reply.Body)
	return Scrape(reply.Body)
}

// Sum adds up the series of a metric that have all of the labels, each given as name=value.
func (s Scrape) Sum(metric string, labels ...string) (sum float64) {
	for line := range strings.Lines(string(s)) {
		if !strings.HasPrefix(line, metric+" ") && !strings.HasPrefix(line, metric+"{") || slices.ContainsFunc(labels, func(label string) bool {
			return !strings.Contains(line, strings.Replace(label, "=", `="`, 1)+`"`)
		}) {
			continue
		}
		value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		sum += value
	}
	return sum
}
