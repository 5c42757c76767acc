package health

import (
	"encoding/json"
	"net/http"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// Probes returns the handlers of liveness and readiness, by path. They answer from
// what is known already, so they are quick in an outage and cost a caller's server nothing.
func (m *Monitor) Probes() map[string]http.Handler {
	return map[string]http.Handler{rest.PathLive: probeHandler(m.Live), rest.PathReady: probeHandler(m.Ready)}
}

type probeHandler func() (bool, []domain.Check)

func (ask probeHandler) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	ok, checks := ask()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(rest.Probe{OK: ok, Checks: checks}) // the caller may be gone
}
