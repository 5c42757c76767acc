package kube

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/metrics"
)

// measured records each call to the API server, up to the headers of its reply.
type measured struct{ next http.RoundTripper }

func (t measured) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := t.next.RoundTrip(request)
	outcome := metrics.OutcomeOf(err)
	switch {
	case err != nil:
	case response.StatusCode >= http.StatusInternalServerError:
		outcome = metrics.Failed
	case response.StatusCode >= http.StatusBadRequest:
		outcome = metrics.Refused
	}
	metrics.Called("kubernetes", callName(request), start, outcome)
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t measured) WrappedRoundTripper() http.RoundTripper { return t.next }

// callName is a call's verb and kind of resource, such as "watch pods" or "post pods/exec". It holds no object's name.
func callName(request *http.Request) string {
	verb := strings.ToLower(request.Method)
	if request.URL.Query().Get("watch") == "true" {
		verb = "watch"
	}
	// A gateway may put anything before /api/VERSION or /apis/GROUP/VERSION.
	parts := strings.Split(request.URL.Path, "/")
	root := slices.IndexFunc(parts, func(part string) bool { return part == "api" || part == "apis" })
	if root < 0 {
		return verb
	}
	if parts[root] == "apis" {
		root++
	}
	parts = parts[min(root+2, len(parts)):]
	if len(parts) > 2 && parts[0] == "namespaces" {
		parts = parts[2:]
	}
	switch {
	case len(parts) == 0:
		return verb
	case len(parts) == 3 && (parts[2] == "exec" || parts[2] == "log"):
		return verb + " " + parts[0] + "/" + parts[2]
	}
	return verb + " " + parts[0]
}
