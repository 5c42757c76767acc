package harness

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// SubmitSweep launches a sweep without following it, and returns its id as the CLI takes it.
func (w *World) SubmitSweep(args ...string) string {
	w.T.Helper()
	r := w.Run(append([]string{"jobs", "launch", "-y", "-d", "-o", "json"}, args...)...)
	return strconv.Itoa(Decode[rest.SweepLaunched](w.T, Reply{Status: http.StatusOK, Body: r.Stdout}).SweepID)
}

// Members lists a sweep's members, by rank.
func (w *World) Members(sweep string) []rest.ManagedTask {
	w.T.Helper()
	return JSON[[]rest.ManagedTask](w, "jobs", "queue", sweep)
}

// AwaitMember waits for a member to have a status.
func (w *World) AwaitMember(sweep string, rank int, status domain.TaskStatus) {
	w.T.Helper()
	w.Until(fmt.Sprintf("rank %d of sweep %s to be %s", rank, sweep, status), func() bool { return w.Members(sweep)[rank].Status == status })
}
