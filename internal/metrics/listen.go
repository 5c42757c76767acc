package metrics

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	enabledVariable = "SKY_API_SERVER_METRICS_ENABLED"
	defaultPort     = 9090
	headerTimeout   = 30 * time.Second
)

// Publish serves the metrics on a loopback port of their own, with no token, if
// SkyPilot's variable asks for that. Port 0 is SkyPilot's.
func (m *Metrics) Publish(port uint16) (stop func(), err error) {
	if value := os.Getenv(enabledVariable); value != "1" && !strings.EqualFold(value, "true") {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(cmp.Or(port, defaultPort))))
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; set api_server.metrics_port to a free port, or unset %s", err, enabledVariable)
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+Path, m)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout}
	go func() { _ = server.Serve(listener) }() // it ends only when we close it
	return func() { server.Close() }, nil
}
