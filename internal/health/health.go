// Package health says whether a process should be restarted, whether it should be sent
// work, and whether the installation is getting on with what it has accepted.
//
// A process is live unless one of its loops is stuck, which a restart would mend. It is
// ready if it is live, reaches the services that its roles need, and is not draining.
package health

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	probeEvery   = 2 * time.Second
	probeTimeout = 3 * time.Second
)

// The names of the checks that are no loop's.
const (
	Store    = "store"
	Temporal = "temporal"
	process  = "process"
)

// Service is something outside the process that it depends on.
type Service struct {
	Name string
	// Probe fails if the service does not answer as it should.
	Probe func(context.Context) error
	// Optional says that the process can be sent work without it.
	Optional bool
}

// Monitor keeps the checks of one process. It is safe for concurrent use.
type Monitor struct {
	log *zap.Logger

	mu       sync.Mutex
	services []Service
	causes   map[string]string // by service
	loops    map[string]*Turn  // the turn under way, or nil
	started  bool
	draining bool
	worker   *domain.WorkerReport // nil unless the process is one
}

// New returns the monitor of a process that is starting: live, and not ready.
func New(log *zap.Logger) *Monitor {
	return &Monitor{log: log, causes: map[string]string{}, loops: map[string]*Turn{}}
}

// Start ends the process's start. It probes the services once, and then in the background until the context ends.
func (m *Monitor) Start(ctx context.Context, services ...Service) {
	m.mu.Lock()
	m.services = services
	m.mu.Unlock()
	m.probe(ctx, services)
	go func() {
		for waits.Sleep(ctx, probeEvery) {
			m.probe(ctx, services)
		}
	}()
}

// Drain makes the process unready for good.
func (m *Monitor) Drain() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.draining = true
}

func (m *Monitor) probe(ctx context.Context, services []Service) {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	failures := make([]error, len(services))
	var all sync.WaitGroup
	for i, service := range services {
		all.Go(func() { failures[i] = service.Probe(limited) })
	}
	all.Wait()
	if ctx.Err() != nil {
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for i, service := range services {
		switch err, passed := failures[i], m.causes[service.Name] == ""; {
		case err != nil && passed:
			m.log.Warn("a health check fails", zap.String("check", service.Name), zap.Error(err))
		case err == nil && !passed:
			m.log.Info("a health check passes again", zap.String("check", service.Name))
		}
		m.causes[service.Name] = cause(failures[i])
	}
	m.started = true
	m.ageTurns(errors.Join(failures...) == nil)
}

// causes turns what an error may say into what anyone may read. Its own text may name hosts, users and databases.
var causes = []struct {
	cause string
	marks []string
}{
	{"the connection is refused", []string{"connection refused"}},
	{"its name is not known", []string{"no such host", "zero addresses"}},
	{"TLS fails", []string{"x509", "tls:"}},
	{"it does not accept our credentials", []string{"authentication failed", "unauthenticated", "unauthorized", "permission denied"}},
	{"it does not answer", []string{"no answer", "deadline exceeded", "timeout", "timed out"}},
	{"the connection is lost", []string{"connection reset", "broken pipe", "eof"}},
}

func cause(err error) string {
	if err == nil {
		return ""
	}
	text := strings.ToLower(err.Error())
	for _, known := range causes {
		if slices.ContainsFunc(known.marks, func(mark string) bool { return strings.Contains(text, mark) }) {
			return known.cause
		}
	}
	return "it fails; the server's log says how"
}

// Checks lists all of the process's checks.
func (m *Monitor) Checks() []domain.Check {
	m.mu.Lock()
	defer m.mu.Unlock()
	checks := []domain.Check{{Name: process}}
	if m.draining {
		checks[0].Cause = "it is draining"
	} else if !m.started {
		checks[0].Cause = "it is starting"
	}
	for _, service := range m.services {
		if cause, probed := m.causes[service.Name]; probed {
			checks = append(checks, domain.Check{Name: service.Name, Cause: cause})
		}
	}
	return append(checks, m.loopChecks()...)
}

func failing(c domain.Check) bool { return c.Cause != "" }

// Live reports whether a restart would mend nothing, and by which checks.
func (m *Monitor) Live() (bool, []domain.Check) {
	m.mu.Lock()
	defer m.mu.Unlock()
	checks := m.loopChecks()
	return !slices.ContainsFunc(checks, failing), checks
}

// Ready reports whether the process should be sent work, with all of its checks.
func (m *Monitor) Ready() (bool, []domain.Check) {
	checks := m.Checks()
	m.mu.Lock()
	defer m.mu.Unlock()
	return !slices.ContainsFunc(checks, func(c domain.Check) bool {
		return failing(c) && !slices.ContainsFunc(m.services, func(s Service) bool { return s.Name == c.Name && s.Optional })
	}), checks
}
