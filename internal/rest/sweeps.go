package rest

import "github.com/aloft-run/aloft/internal/domain"

// SweepLaunched is the result of a /jobs/launch that makes a sweep, and of /jobs/retry.
type SweepLaunched struct {
	JobIDs []int     `json:"job_id"` // of the new members, by rank
	Handle *struct{} `json:"handle"` // always null
	// The rest are ours.
	SweepID int               `json:"sweep_id"`
	Status  domain.TaskStatus `json:"status"` // PENDING, or FAILED_PRECHECKS
	Reason  string            `json:"reason,omitempty"`
}

// Sweep is what the row of a whole sweep has beside a job's fields.
type Sweep struct {
	Size        int                       `json:"size"`
	Counts      map[domain.TaskStatus]int `json:"counts"`       // of its members, each by its latest job
	MaxParallel int                       `json:"max_parallel"` // 0 is no limit
	Names       []string                  `json:"names"`        // of the variables that differ
}

// Member is a job's place in a sweep.
type Member struct {
	SweepID int               `json:"sweep_id"`
	Rank    int               `json:"rank"`
	Values  map[string]string `json:"values"`   // null unless the caller may read the job
	RetryOf *int              `json:"retry_of"` // the job that had this rank before
}

// SweepBody is the body of POST /jobs/sweep, which results in a [SweepPage].
type SweepBody struct {
	ManagedRef
	Statuses []string `json:"statuses,omitempty"`
	Limit    *int     `json:"limit,omitempty"` // members; nil is the most, 10,000
	Page     *int     `json:"page,omitempty"`  // from 1; needs Limit
}

// SweepPage is a sweep, and a page of its members by rank. A member of several tasks is the row of the task that stands as it does.
type SweepPage struct {
	Sweep   ManagedTask   `json:"sweep"`
	Members []ManagedTask `json:"members"`
	Total   int           `json:"total"` // of the members with one of the statuses
}

// RetryBody is the body of POST /jobs/retry, which gives each failed member of a sweep a new job, and results in [SweepLaunched].
type RetryBody struct {
	ManagedRef
	Cancelled bool `json:"cancelled,omitempty"` // and each cancelled one
}
