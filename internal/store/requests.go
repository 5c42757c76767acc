package store

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/metrics"
)

// open selects the requests that have not finished, spelled as in their index.
const open = `r.finished_at = 0`

func requests(q querier, f *filter, order string) ([]domain.Request, error) {
	return all(q, func(r *domain.Request) []any {
		return []any{
			&r.ID, &r.Name, &r.Owner.ID, &r.Owner.Name, &r.Owner.Role, &r.Workspace, &r.ClusterID, &r.ClusterName, &r.TaskID, &r.JobID,
			asJSON(&r.Params), &r.Status, &r.Interrupted, asJSON(&r.Result), asJSON(&r.Error), micros{&r.CreatedAt}, micros{&r.FinishedAt},
		}
	}, `SELECT r.id, r.name, u.id, u.name, u.role, r.workspace, r.cluster_id, r.cluster_name, r.task_id, r.job_id,
			r.params, r.status, r.interrupted, r.result, r.error, r.created_at, r.finished_at
		FROM requests r JOIN users u ON u.id = r.owner`+f.String()+order, f.args...)
}

func requestByID(q querier, id string) (domain.Request, error) {
	found, err := requests(q, where("r.id = ?", id), "")
	return first(found, err, domain.Errorf(domain.ErrNotFound, "there is no request %s", id))
}

// Request returns the request with the given id.
func (s *Store) Request(ctx context.Context, id string) (domain.Request, error) {
	return requestByID(s.read(ctx), id)
}

// RequestFilter selects requests.
type RequestFilter struct {
	Prefixes   []string // of ids; empty is all
	Owner      string   // empty is anyone
	Hidden     []string // workspaces whose clusters' and jobs' requests are left out
	Cluster    string   // a name; empty is any or none
	Unfinished bool
	Limit      int
}

// Requests lists requests, newest first.
func (s *Store) Requests(ctx context.Context, rf RequestFilter) ([]domain.Request, error) {
	defer metrics.Query("requests")()
	f := where("r.job_id = 0")
	if n := len(rf.Prefixes); n > 0 {
		var bounds []any
		for _, prefix := range rf.Prefixes {
			bounds = append(bounds, prefix, prefix+"z") // ids are made of digits, a to f and dashes
		}
		f.and("r.id BETWEEN ? AND ?"+strings.Repeat(" OR r.id BETWEEN ? AND ?", n-1), bounds...)
	}
	if rf.Owner != "" {
		f.and("r.owner = ?", rf.Owner)
	}
	andNotIn(f, "CASE WHEN r.cluster_name <> '' OR r.name = '"+string(domain.RequestJobsLaunch)+"' THEN r.workspace ELSE '' END", rf.Hidden)
	if rf.Cluster != "" {
		f.and("r.cluster_name = ?", rf.Cluster)
	}
	if rf.Unfinished {
		f.and(open)
	}
	return requests(s.read(ctx), f, " ORDER BY r.created_at DESC"+atMost(rf.Limit))
}

// OpenInquiries lists the unfinished requests that are not orders.
func (s *Store) OpenInquiries(ctx context.Context) ([]domain.Request, error) {
	defer metrics.Query("dispatch_requests")()
	return requests(s.read(ctx), where(open).and(`r.cluster_id = ''`), " ORDER BY r.created_at")
}

// Admission is a new request.
type Admission struct {
	// Request has its id, name, owner, workspace, cluster name and options set.
	// With a Result or an Error it is recorded as finished.
	Request domain.Request
	Spec    *Spec         // nil if it has no task
	Sweep   *domain.Sweep // that it submits, or adds to; or nil
	Log     string        // the first lines of its log
}

// Admit records a request that changes no cluster. If its owner has sent its id before, it returns that request.
func (s *Store) Admit(ctx context.Context, a Admission) (domain.Request, error) {
	return s.admit(ctx, a, func(t *tx, r *domain.Request) error {
		if !r.Status.Finished() {
			t.touch(WorkTopic)
		}
		return nil
	})
}

// admit records a request once prepare has completed it.
func (s *Store) admit(ctx context.Context, a Admission, prepare func(*tx, *domain.Request) error) (domain.Request, error) {
	r := a.Request
	err := s.write(ctx, func(t *tx) (err error) {
		if earlier, err := requestByID(t, r.ID); domain.KindOf(err) != domain.ErrNotFound {
			if err == nil && (earlier.Owner.ID != r.Owner.ID || earlier.Name != r.Name) {
				return domain.Errorf(domain.ErrInvalid, "the idempotency key %s was used for another call; make a new one for each", r.ID)
			}
			r = earlier
			return err
		}
		r.Status, r.CreatedAt = domain.RequestPending, t.now
		if r.Result != nil || r.Error != nil {
			r.Status, r.FinishedAt = outcome(r.Error), t.now
		}
		if err := prepare(t, &r); err != nil {
			return err
		}
		if r.Error == nil && r.Result == nil && (r.Name == domain.RequestLaunch || r.Name == domain.RequestJobsLaunch) {
			if _, err := enter(t, r.Owner, r.Workspace); err != nil { // it may have changed since the call looked
				return err
			}
		}
		if a.Spec != nil {
			if r.TaskID, err = s.addTask(t, r, a.Spec); err != nil {
				return err
			}
		}
		t.addRequest(r)
		return t.appendText(r.Log(), a.Log)
	})
	return r, err
}

func (t *tx) addRequest(r domain.Request) {
	t.exec(`INSERT INTO requests (id, name, owner, workspace, cluster_id, cluster_name, task_id, job_id, params, status, result, error, created_at, finished_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`,
		r.ID, r.Name, r.Owner.ID, r.Workspace, r.ClusterID, r.ClusterName, r.TaskID, r.JobID, asJSON(&r.Params),
		r.Status, asJSON(&r.Result), asJSON(&r.Error), at(r.CreatedAt), at(r.FinishedAt))
}

func outcome(failure *domain.Error) domain.RequestStatus {
	switch {
	case failure == nil:
		return domain.RequestSucceeded
	case failure.Kind == domain.ErrCancelled:
		return domain.RequestCancelled
	default:
		return domain.RequestFailed
	}
}

// Begin marks a pending inquiry as running.
func (s *Store) Begin(ctx context.Context, id string) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE requests SET status = $1 WHERE id = $2 AND status = $3`, domain.RequestRunning, id, domain.RequestPending)
		return nil
	})
}

// Finish ends a request with a result or a failure, unless it has ended already.
func (s *Store) Finish(ctx context.Context, id string, result json.RawMessage, failure *domain.Error) error {
	return s.write(ctx, func(t *tx) error {
		r, err := requestByID(t, id)
		if err != nil {
			return err
		}
		t.finish(r, result, failure)
		return nil
	})
}

func (t *tx) finish(r domain.Request, result json.RawMessage, failure *domain.Error) {
	if !t.exec(`UPDATE requests SET status = $1, result = $2, error = $3, finished_at = $4 WHERE id = $5 AND finished_at = 0`,
		outcome(failure), asJSON(&result), asJSON(&failure), at(t.now), r.ID) {
		return
	}
	t.touch(LogTopic(r.Log()))
	if r.ClusterID != "" {
		t.afterOrder(r, failure)
	}
	if r.Name == domain.RequestJobsLaunch && failure != nil { // or its job would wait for ever to be checked
		status := domain.TaskFailedPrechecks
		if failure.Kind == domain.ErrCancelled {
			status = domain.TaskCancelled
		}
		t.check(t.reject(r.Params.JobIDs[0], 0, status, failure.Message))
	}
}

// Interrupt cancels a request. A running order is only told to stop, since it has work to undo.
func (s *Store) Interrupt(ctx context.Context, id string) error {
	return s.write(ctx, func(t *tx) error {
		r, err := requestByID(t, id)
		if err == nil {
			t.interrupt(r)
		}
		return err
	})
}

// ErrInterrupted is the failure of a cancelled request.
var ErrInterrupted = domain.Errorf(domain.ErrCancelled, "the request was cancelled")

func (t *tx) interrupt(r domain.Request) {
	if r.ClusterID != "" && r.Status == domain.RequestRunning {
		t.exec(`UPDATE requests SET interrupted = TRUE WHERE id = $1`, r.ID)
	} else {
		t.finish(r, nil, ErrInterrupted)
	}
	t.stir(r.ClusterID)
	t.touch(WorkTopic)
}
