package deployment

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

// Member is an API or a worker. It has a home of its own, as if on its own machine.
type Member struct {
	*harness.Process
	Bin  string   // the folder of the binaries that it next starts from
	Args []string // the flags that it next starts with
	Env  []string // and the variables, beside the world's

	d          *Deployment
	role, home string
	address    atomic.Pointer[string] // of an API, while it is meant to be up
}

var served = regexp.MustCompile(`"msg":"serving","endpoint":"http://([^"]+)"`)

// Start starts it, and waits until it is at work.
func (m *Member) Start() {
	t := m.d.T
	t.Helper()
	settings, err := os.ReadFile(filepath.Join(m.d.AloftHome, "config.yaml"))
	require.NoError(t, err)
	m.d.Write(filepath.Join(m.home, "config.yaml"), string(settings))
	cmd := m.d.Command(filepath.Join(m.Bin, "aloftd"), append([]string{m.role}, m.Args...)...)
	cmd.Env = append(append(cmd.Env, "ALOFT_HOME="+m.home), m.Env...)
	process := m.d.Spawn(cmd)
	t.Cleanup(func() {
		if log := process.Stderr(); t.Failed() {
			t.Logf("the log of %s, pid %d:\n%s", filepath.Base(m.home), process.PID(), log[max(0, len(log)-2000):])
		}
	})
	if m.Process = process; m.role == "worker" {
		m.ExpectStderr(`"msg":"working"`)
		return
	}
	m.ExpectStderr(`"msg":"serving"`)
	m.address.Store(&served.FindStringSubmatch(m.Stderr())[1])
}

// Endpoint is an API's own, without the balancer.
func (m *Member) Endpoint() string { return "http://" + *m.address.Load() }

// Kill ends it as a crash would.
func (m *Member) Kill() {
	m.address.Store(nil) // or another test's server might get the port, and the calls
	m.Process.Kill()
}

// Stop has it drain, and waits until it has.
func (m *Member) Stop() {
	m.d.T.Helper()
	m.address.Store(nil)
	m.Signal(syscall.SIGTERM)
	m.Exits(0)
}

// Leads reports whether a worker believes that it has the lease.
func (m *Member) Leads() bool {
	log := m.Stderr()
	return !m.Ended() && strings.LastIndex(log, `"msg":"took the lease"`) > strings.LastIndex(log, `"msg":"lost the lease`)
}
