package harness

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// Submit launches a managed job without following it, and returns its id.
func (w *World) Submit(args ...string) int {
	w.T.Helper()
	r := w.Run(append([]string{"jobs", "launch", "-y", "-d", "-o", "json"}, args...)...)
	return Decode[rest.JobLaunched](w.T, Reply{Status: http.StatusOK, Body: r.Stdout}).JobID
}

// Tasks is a managed job's rows of `aloft jobs queue`.
func (w *World) Tasks(job int) []rest.ManagedTask {
	w.T.Helper()
	return JSON[[]rest.ManagedTask](w, "jobs", "queue", strconv.Itoa(job))
}

// AwaitTask waits for a job's first task to have a status, and fails at once if it ends with another.
func (w *World) AwaitTask(job int, status domain.TaskStatus) (task rest.ManagedTask) {
	w.T.Helper()
	w.Until(fmt.Sprintf("managed job %d to be %s", job, status), func() bool {
		task = w.Tasks(job)[0]
		return task.Status == status || task.Status.Finished()
	})
	require.Equal(w.T, status, task.Status, w.Story(job))
	return task
}

// Story is a managed job's events, oldest first, each on a line as "STATUS: reason".
func (w *World) Story(job int) string {
	w.T.Helper()
	var lines []string
	for _, e := range slices.Backward(JSON[[]rest.JobEvent](w, "jobs", "events", strconv.Itoa(job))) {
		lines = append(lines, fmt.Sprintf("%s: %s", e.NewStatus, e.Reason))
	}
	return strings.Join(lines, "\n")
}

// WorkerPool is a pool's row of `aloft jobs pool status`.
func (w *World) WorkerPool(name string) rest.WorkerPool {
	w.T.Helper()
	return JSON[[]rest.WorkerPool](w, "jobs", "pool", "status", name)[0]
}
