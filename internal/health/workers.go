package health

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/version"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	reportEvery = 5 * time.Second
	// reportLife is how long after its last report a worker counts as running. It allows for clocks that differ a little.
	reportLife = 20 * time.Second
	// overdue is how long a request may go unstarted, with no known cause, before that is a problem.
	overdue = 30 * time.Second
)

// Board is where workers leave their reports for the APIs, and where requests wait.
type Board interface {
	ReportWorker(context.Context, domain.WorkerReport) error
	ForgetWorker(ctx context.Context, id string) error
	WorkerReports(ctx context.Context, since time.Time) ([]domain.WorkerReport, error)
	Unstarted(context.Context) (domain.Queue, error)
}

// Enlist counts this process among the workers.
func (m *Monitor) Enlist() {
	host, _ := os.Hostname() // it is only a hint
	m.mu.Lock()
	defer m.mu.Unlock()
	m.worker = &domain.WorkerReport{ID: uuid.NewString(), Host: host, PID: os.Getpid(), Version: version.Version, StartedAt: time.Now()}
}

// Own returns this process's report, if it is a worker.
func (m *Monitor) Own() (report domain.WorkerReport, isWorker bool) {
	checks := m.Checks()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.worker == nil {
		return report, false
	}
	report = *m.worker
	report.Checks = checks
	return report, true
}

// Report tells other processes of this worker until the context ends, and then withdraws.
func (m *Monitor) Report(ctx context.Context, board Board) {
	for pause := time.Duration(0); waits.Sleep(ctx, pause); {
		report, _ := m.Own()
		limited, cancel := context.WithTimeout(ctx, reportEvery)
		if pause = reportEvery; board.ReportWorker(limited, report) != nil {
			pause = time.Second // or it would seem to be gone for a while after the store is back
		}
		cancel()
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	report, _ := m.Own()
	_ = board.ForgetWorker(last, report.ID) // or else it lapses
}

// Workers lists those that are running.
func (m *Monitor) Workers(ctx context.Context, board Board) ([]domain.WorkerReport, error) {
	workers, err := board.WorkerReports(ctx, time.Now().Add(-reportLife))
	if own, isWorker := m.Own(); isWorker {
		workers = append(slices.DeleteFunc(workers, func(w domain.WorkerReport) bool { return w.ID == own.ID }), own)
	}
	return workers, err
}

// Work says whether accepted work is being picked up.
func (m *Monitor) Work(ctx context.Context, board Board) (rest.Work, error) {
	workers, err := m.Workers(ctx, board)
	if err != nil {
		return rest.Work{}, err
	}
	waiting, err := board.Unstarted(ctx)
	work := rest.Work{Workers: len(workers), Unstarted: waiting.Depth, OldestSeconds: waiting.Age().Seconds(), Problem: obstacle(workers)}
	if work.Problem == "" && waiting.Age() > overdue {
		work.Problem, work.Slow = fmt.Sprintf("the workers have left requests unstarted for over %v", overdue), true
	}
	return work, err
}

// obstacle says what keeps the workers from working. Its words stay the same while the cause does.
func obstacle(workers []domain.WorkerReport) string {
	why, able := "no worker is running", false
	for _, w := range workers {
		i := slices.IndexFunc(w.Checks, failing)
		switch {
		case i < 0:
			able = true
		case w.Checks[i].Name == Temporal:
			why = "no worker can reach Temporal"
		case w.Checks[i].Name == Store:
			why = "no worker can reach the database"
		case w.Checks[i].Name != process: // only the worker in charge has loops, so no other stands in
			return "a worker's " + w.Checks[i].Name + " is stuck, and that worker needs a restart"
		}
	}
	if able {
		return ""
	}
	return why
}
