package rest

import "github.com/aloft-run/aloft/internal/domain"

// Storage is a row of GET /storage/ls: a bucket that a task has asked for by name.
type Storage struct {
	Name       string   `json:"name"`
	LaunchedAt int64    `json:"launched_at"`
	Store      []string `json:"store"`
	LastUse    string   `json:"last_use"`
	Status     string   `json:"status"` // READY, or INIT until its files are uploaded

	// These are ours.
	Endpoint       string `json:"endpoint,omitempty"`
	Persistent     bool   `json:"persistent"`
	CreatedByAloft bool   `json:"created_by_aloft"`
}

// NewStorage returns a store's row.
func NewStorage(n domain.NamedStore) Storage {
	row := Storage{
		Name: n.Name, LaunchedAt: n.CreatedAt.Unix(), Store: []string{n.Store}, LastUse: n.LastUse, Status: "INIT",
		Endpoint: n.Endpoint, Persistent: n.Persistent, CreatedByAloft: !n.MarkedAt.IsZero(),
	}
	if n.Ready {
		row.Status = "READY"
	}
	return row
}

// DeleteStorageBody is the body of POST /storage/delete.
type DeleteStorageBody struct {
	Name string `json:"name"`
	// Purge forgets the storage, and leaves its bucket.
	Purge bool `json:"purge,omitempty"`
	// BucketAccounts are tried if the keys that last used the storage are refused.
	BucketAccounts domain.BucketAccounts `json:"bucket_accounts,omitempty"`
}
