// Package hostkeys keeps the key that each SSH host showed first, for all workers alike,
// and lends the record to the system's ssh as a known_hosts file.
package hostkeys

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/shell"
)

// Record is where the keys are.
type Record interface {
	// HostKeys returns the keys of some hosts, or given none of all.
	HostKeys(ctx context.Context, hosts ...string) ([]domain.HostKey, error)
	// RecordHostKey records a host's key unless it has one, and returns the one that stands.
	RecordHostKey(ctx context.Context, host, key string) (standing string, err error)
}

// Changed is the error for a host whose key is not the one on record. shown describes the new key, if that is known.
func Changed(host, shown string) error {
	if shown != "" {
		shown = " (" + shown + ")"
	}
	return domain.Errorf(domain.ErrForbidden, "the host key of %s has changed: the one that it shows%s is not the one that Aloft recorded. "+
		"Someone may be intercepting the connection. If the host's admins confirm the new key, have an admin run `%s` and try again",
		host, shown, shell.Join("aloft", "host-keys", "forget", host))
}

// File is a copy of a [Record] for one run of ssh, which appends the keys of hosts that are new to it.
type File struct {
	Path   string
	record Record

	mu    sync.Mutex
	known map[string]string // what both have, by host
}

// Lend writes a record to a new file, which the caller must remove.
func Lend(ctx context.Context, record Record, path string) (*File, error) {
	keys, err := record.HostKeys(ctx)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, record: record, known: make(map[string]string, len(keys))}
	var text strings.Builder
	for _, k := range keys {
		f.known[k.Host] = k.Key
		fmt.Fprintln(&text, k.Host, k.Key)
	}
	return f, os.WriteFile(path, []byte(text.String()), 0o600)
}

// Options are those that ssh needs in order to append lines that [File.Collect] can read.
var Options = []string{"HashKnownHosts=no", "CheckHostIP=no", "UpdateHostKeys=no"}

// Collect records the keys that ssh has appended. It fails with [Changed] if another key was recorded for one of their hosts meanwhile.
func (f *File) Collect(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	text, err := os.ReadFile(f.Path)
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) < 3 || !strings.HasSuffix(line, "\n") {
			continue // ssh is writing it
		}
		host, key := strings.ToLower(fields[0]), fields[1]+" "+fields[2]
		if f.known[host] == key {
			continue
		}
		standing, err := f.record.RecordHostKey(ctx, host, key)
		if err != nil {
			return err
		} else if standing != key {
			return Changed(host, "")
		}
		f.known[host] = key
	}
	return nil
}

var (
	changedHost = regexp.MustCompile(`(?i)host key for (\S+) has changed`)
	shownKey    = regexp.MustCompile(`SHA256:[A-Za-z0-9+/]{43}`)
)

// Objection returns [Changed] if what ssh said is that a host on record showed another key. ssh's own advice would be to edit the copy.
func (f *File) Objection(said string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if found := changedHost.FindStringSubmatch(said); found != nil && f.known[strings.ToLower(found[1])] != "" {
		return Changed(strings.ToLower(found[1]), shownKey.FindString(said))
	}
	return nil
}
