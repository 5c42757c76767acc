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

// Listen serves the metrics and the probes, which are by path, with no token. Given no address, it does so
// only if SkyPilot's variable asks for that: on loopback at the port, of which 0 is SkyPilot's.
func (m *Metrics) Listen(address string, port uint16, probes map[string]http.Handler) (stop func(), err error) {
	advice := "give --metrics a free HOST:PORT of this machine"
	if address == "" {
		if value := os.Getenv(enabledVariable); value != "1" && !strings.EqualFold(value, "true") {
			return func() {}, nil
		}
		address = "127.0.0.1:" + strconv.Itoa(int(cmp.Or(port, defaultPort)))
		advice = "set api_server.metrics_port to a free port, or unset " + enabledVariable
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; %s", err, advice)
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+Path, m)
	for path, probe := range probes {
		mux.Handle("GET "+path, probe)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout}
	go func() { _ = server.Serve(listener) }() // it ends only when we close it
	return func() { server.Close() }, nil
}
