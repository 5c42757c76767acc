// Package rest declares the REST API's headers, request bodies and results,
// which the server and the CLI share. Routes and field names are SkyPilot's;
// what Aloft adds is marked as ours. Times are seconds since the epoch.
//
// A route that starts a request answers `null` and [HeaderRequestID]; its log
// is at /api/stream and its result at /api/get. With `Prefer: wait`, both the
// route and /api/get answer with the plain result, or with a [Problem].
package rest

import (
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// APIVersion is the SkyPilot API version that we speak, and MinAPIVersion the oldest that we accept.
const (
	APIVersion    = 53
	MinAPIVersion = 24
)

// SkyPilot's headers.
const (
	HeaderAPIVersion      = "X-SkyPilot-API-Version"
	HeaderVersion         = "X-SkyPilot-Version"
	HeaderRequestID       = "X-Skypilot-Request-ID"
	HeaderStreamRequestID = "X-SkyPilot-Stream-Request-ID"
)

// Our headers.
const (
	// HeaderPrefer with the value [PreferWait] asks for the plain result.
	HeaderPrefer = "Prefer"
	PreferWait   = "wait"
	// HeaderIdempotencyKey holds a UUID that becomes the request's id, so that
	// a call can be sent again after a lost reply without acting twice.
	HeaderIdempotencyKey = "Idempotency-Key"
	// HeaderOffset on a log stream is the position of its first byte in the log.
	// That plus the bytes received is the offset at which a broken stream resumes.
	HeaderOffset = "X-Aloft-Offset"
	// HeaderJobID and HeaderClusterHash on a job's log stream say whose log it is,
	// so that a resumed stream reaches the same job even if the name was reused.
	HeaderJobID       = "X-Aloft-Job-ID"
	HeaderClusterHash = "X-Aloft-Cluster-Hash"
)

// The marks that begin the lines of a request's log. Other lines are plain text.
const (
	MarkPhase   = "→ " // a phase has begun; a later MarkDone or MarkFailed line ends it
	MarkDone    = "✓ " // ends with the time taken, as in "(0.12s)"
	MarkFailed  = "✗ "
	MarkWarning = "! "
	MarkDetail  = "$ " // a command run on a site, or a comment on one; shown on request
)

// Problem is the body of an HTTP error.
type Problem struct {
	Detail string           `json:"detail"`
	Type   domain.ErrorKind `json:"type,omitempty"` // ours
}

// Health is the result of GET /api/health, which needs no token.
type Health struct {
	Status                     string `json:"status"` // "healthy", or "needs_auth" without a valid token
	APIVersion                 string `json:"api_version"`
	Version                    string `json:"version"`
	VersionOnDisk              string `json:"version_on_disk"`
	Commit                     string `json:"commit"`
	User                       *User  `json:"user"`
	BasicAuthEnabled           bool   `json:"basic_auth_enabled"`
	ServiceAccountTokenEnabled bool   `json:"service_account_token_enabled"`
	IngressBasicAuthEnabled    bool   `json:"ingress_basic_auth_enabled"`
	Work                       *Work  `json:"work,omitempty"` // ours, for a caller who is signed in
}

// The values of [Health.Status].
const (
	Healthy   = "healthy"
	NeedsAuth = "needs_auth"
)

// User is the caller as the server knows them.
type User struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Request is a row of GET /api/status?request_ids=PREFIX&all_status=true&limit=N,
// which lists unfinished requests unless told otherwise, newest first.
type Request struct {
	RequestID   string               `json:"request_id"`
	Name        string               `json:"name"`
	Status      domain.RequestStatus `json:"status"`
	CreatedAt   float64              `json:"created_at"`
	FinishedAt  *float64             `json:"finished_at"`
	UserID      string               `json:"user_id"`
	UserName    string               `json:"user_name"`
	ClusterName *string              `json:"cluster_name"`
	StatusMsg   *string              `json:"status_msg"` // why it failed
}

// CancelRequestsBody is the body of POST /api/cancel, whose result lists the
// ids of the requests told to stop. Without ids it means all of the user's.
type CancelRequestsBody struct {
	RequestIDs []string `json:"request_ids"` // unique prefixes will do
	UserID     string   `json:"user_id,omitempty"`
}

// SignIn is the result of POST /api/ui_link and [PathDashboardLink] (ours): a path on the server that,
// opened in a browser within a minute and once, signs in and shows Temporal's UI or the dashboard.
type SignIn struct {
	Path string `json:"path"`
}

// Uploaded is the result of POST /upload/tree (ours).
type Uploaded struct {
	ID string `json:"id"`
}

// ChunkReceipt is the result of POST /upload.
type ChunkReceipt struct {
	Status  string   `json:"status"` // "uploading" while pieces are missing, and then "completed"
	Missing []string `json:"missing_chunks,omitempty"`
}

// Seconds is t as the API writes times.
func Seconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// OptionalSeconds is like [Seconds], but nil for the zero time.
func OptionalSeconds(t time.Time) *float64 {
	if t.IsZero() {
		return nil
	}
	return new(Seconds(t))
}
