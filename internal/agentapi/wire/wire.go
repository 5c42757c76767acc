// Package wire holds what the agent and its client must agree on and nobody
// else needs: HTTP carried in SSH channels, its paths, bodies and errors.
package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
)

// ChannelType is the SSH channel that carries one HTTP/1.1 connection.
const ChannelType = "api@aloft.run"

// The calls. All are POSTs whose body starts with a JSON value.
const (
	PathJoin      = "/v1/join"
	PathSubmit    = "/v1/submit"
	PathCancel    = "/v1/cancel"
	PathShutdown  = "/v1/shutdown"
	PathPoll      = "/v1/poll"
	PathLog       = "/v1/log"
	PathSyncPlan  = "/v1/sync/plan"
	PathSyncApply = "/v1/sync/apply"
	PathRankStart = "/v1/rank/start"
	PathRankPull  = "/v1/rank/pull"
	PathRankStop  = "/v1/rank/stop"
	PathRankWarn  = "/v1/rank/warn"
	PathBuckets   = "/v1/buckets"
	PathFate      = "/v1/fate"
	PathExpire    = "/v1/expire"
	PathChores    = "/v1/chores"
	PathVisits    = "/v1/visits"
	PathUsage     = "/v1/usage"
	PathMeasure   = "/v1/measure"
)

// HeaderExit is on the reply to a pull that reaches the end of a rank's output, and holds its exit code.
const HeaderExit = "Aloft-Exit-Code"

// HeaderCause goes with [HeaderExit] if the node has been told to end, and holds the domain.EndCause.
const HeaderCause = "Aloft-End-Cause"

// HeaderOOM goes with [HeaderExit], and is "true" if the rank failed after an OOM kill on its node.
const HeaderOOM = "Aloft-Oom"

// HeaderRequest on a call is the id of the user's request that it serves, for the agent's log. An older agent ignores it.
const HeaderRequest = "Aloft-Request"

// QueryRelease is the parameter of [PathShutdown] that holds the domain.Release. An older agent ignores it.
const QueryRelease = "release"

// maxRequest bounds the JSON of a call, in bytes.
const maxRequest = 64 << 20

const (
	statusRefused = http.StatusUnprocessableEntity // the body is a domain.Error
	maxErrorBody  = 1 << 20
)

// LogRange is the body of [PathLog].
type LogRange struct {
	Job    int   `json:"job"`
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
}

// SyncTarget starts the body of [PathSyncPlan], where a tree follows it, and of
// [PathSyncApply], where a transfer does.
type SyncTarget struct {
	Dest string `json:"dest"`
}

// Reply answers a call with err if there is one, and otherwise with result as JSON.
func Reply[T any](w http.ResponseWriter, result T, err error) {
	if err != nil {
		WriteError(w, err)
		return
	}
	_ = json.NewEncoder(w).Encode(result) // fails only if the caller has gone
}

// WriteError answers a call with err, in the form that [ReadError] reads.
func WriteError(w http.ResponseWriter, err error) {
	kind := domain.KindOf(err)
	if kind == "" {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(statusRefused)
	_ = json.NewEncoder(w).Encode(domain.Error{Kind: kind, Message: err.Error()})
}

// ReadError returns the error in a reply that is not 200: a *domain.Error if trying again will not help.
func ReadError(resp *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	if err != nil {
		return fmt.Errorf("read the agent's reply: %w", err)
	}
	var refusal domain.Error
	switch {
	case resp.StatusCode == statusRefused && json.Unmarshal(body, &refusal) == nil:
		return &refusal
	case resp.StatusCode == http.StatusNotFound:
		return domain.Errorf(domain.ErrNotSupported,
			"the cluster's agent is too old to know %s; take the cluster down and launch it again", resp.Request.URL.Path)
	default:
		return fmt.Errorf("agent: %s", strings.TrimSpace(string(body)))
	}
}

// Decode reads the JSON value at the start of a call's body, and returns it with the rest of the body.
func Decode[T any](r *http.Request) (T, io.Reader, error) {
	var v T
	head := &io.LimitedReader{R: r.Body, N: maxRequest}
	dec := json.NewDecoder(head)
	if err := dec.Decode(&v); err != nil {
		if head.N == 0 {
			return v, nil, domain.Errorf(domain.ErrTooLarge, "the request to the agent is over %d MB; send less at once", maxRequest>>20)
		}
		return v, nil, fmt.Errorf("read the request: %w", err)
	}
	return v, io.MultiReader(dec.Buffered(), r.Body), nil
}

// Read reads the body of a call that is only JSON.
func Read[T any](r *http.Request) (T, error) {
	v, rest, err := Decode[T](r)
	if err == nil {
		// net/http notices that the caller has gone only once the body has been read to its end.
		_, err = io.Copy(io.Discard, rest)
	}
	return v, err
}

// Handle adapts a function to a call that is JSON both ways.
func Handle[In, Out any](f func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		in, err := Read[In](r)
		if err != nil {
			WriteError(w, err)
			return
		}
		out, err := f(r.Context(), in)
		Reply(w, out, err)
	}
}
