package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// Spec is a task as it was submitted, with all that is needed to run it again.
// It holds secrets, so it is stored encrypted.
type Spec struct {
	Task task.Task `json:"task"`
	Text string    `json:"text"`
	// Uploads maps the workdir and each mount's source to an upload's id.
	Uploads   map[string]string `json:"uploads,omitempty"`
	GitToken  string            `json:"git_token,omitempty"`
	GitSSHKey string            `json:"git_ssh_key,omitempty"`
	// BucketAccounts open the task's buckets.
	BucketAccounts domain.BucketAccounts `json:"bucket_accounts,omitempty"`
}

// Access returns a bucket of the task with the account that opens it.
func (s *Spec) Access(p domain.BucketPath) domain.BucketAccess {
	return domain.BucketAccess{BucketPath: p, Account: s.BucketAccounts[p.Store]}
}

// Secrets lists the values that may appear in no log or reply.
func (s *Spec) Secrets() []string {
	secrets := append(slices.Collect(maps.Values(s.Task.Secrets)), s.GitToken, s.GitSSHKey)
	for _, account := range s.BucketAccounts {
		secrets = append(secrets, account.Secret, account.Token)
	}
	for _, kind := range domain.StoreKinds { // also if they were put under envs
		secrets = append(secrets, s.Task.Envs[kind.Vars+"_SECRET_ACCESS_KEY"], s.Task.Envs[kind.Vars+"_SESSION_TOKEN"])
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}

func (s *Store) addTask(t *tx, r domain.Request, spec *Spec) (id string, err error) {
	plain, err := json.Marshal(spec)
	if err != nil {
		return "", err
	}
	id = uuid.NewString()
	t.exec(`INSERT INTO tasks (id, owner, workspace, sealed, created_at) VALUES ($1, $2, $3, $4, $5)`,
		id, r.Owner.ID, r.Workspace, s.key.Seal(id, plain), at(t.now))
	for _, upload := range spec.Uploads {
		t.exec(`INSERT INTO task_uploads (task_id, upload_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, id, upload)
	}
	return id, t.attachVolumes(r, id, spec.Task.Volumes)
}

// Task returns a submitted task.
func (s *Store) Task(ctx context.Context, id string) (*Spec, error) {
	plain, err := s.unseal(ctx, "tasks", id)
	if err != nil {
		return nil, err
	}
	spec := new(Spec)
	return spec, json.Unmarshal(plain, spec)
}

// unseal opens the sealed column of a row.
func (s *Store) unseal(ctx context.Context, table, id string) ([]byte, error) {
	found, err := all(s.read(ctx), itself[[]byte], `SELECT sealed FROM `+table+` WHERE id = $1`, id)
	sealed, err := first(found, err, fmt.Errorf("%s has no row %s", table, id))
	if err != nil {
		return nil, err
	}
	return s.key.Open(id, sealed)
}
