// Package hostkeystest has a record of host keys for tests.
package hostkeystest

import (
	"context"
	"slices"
	"sync"

	"github.com/aloft-run/aloft/internal/domain"
)

// Record keeps host keys in memory. The zero one is empty.
type Record struct {
	mu   sync.Mutex
	keys []domain.HostKey
}

// HostKeys returns the keys of some hosts, or given none of all.
func (r *Record) HostKeys(_ context.Context, hosts ...string) ([]domain.HostKey, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.keys), func(k domain.HostKey) bool { return len(hosts) > 0 && !slices.Contains(hosts, k.Host) }), nil
}

// RecordHostKey records a host's key unless it has one, and returns the one that stands.
func (r *Record) RecordHostKey(_ context.Context, host, key string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.keys, func(k domain.HostKey) bool { return k.Host == host }); i >= 0 {
		return r.keys[i].Key, nil
	}
	r.keys = append(r.keys, domain.HostKey{Host: host, Key: key})
	return key, nil
}

// Replace makes keys all that is on record.
func (r *Record) Replace(keys ...domain.HostKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keys = keys
}
