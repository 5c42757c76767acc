package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/gofrs/flock"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/shell"
)

const (
	hostsLockWait  = 10 * time.Second
	hostsLockRetry = 2 * time.Millisecond

	keySuffix     = ".key"
	hostKeySuffix = ".known_hosts"
)

// A hash names files and goes into a command, and comes from the server.
var safeHash = regexp.MustCompile(`^[\w-]{1,64}$`)

// hostEntry is what ssh_config needs of a cluster.
type hostEntry struct {
	Hash     string    `json:"hash"`
	Nodes    int       `json:"nodes"`
	Endpoint string    `json:"endpoint"`              // empty is the home's own server
	Port     string    `json:"port,omitempty"`        // $ALOFT_PORT, for starting that server
	Cookies  string    `json:"cookie_file,omitempty"` // if a variable named one
	Added    time.Time `json:"added"`
}

// hostEntries are by cluster name.
type hostEntries map[string]hostEntry

// hostFiles is ssh_config in a home, and beside it the folder ssh, which holds each
// cluster's keys and the index that ssh_config is made from. Files are replaced
// whole, keys first, so readers take no lock.
type hostFiles struct {
	home    config.Home
	program string // what the ProxyCommand runs
}

func (f hostFiles) configPath() string      { return f.home.Path("ssh_config") }
func (f hostFiles) path(name string) string { return f.home.Path("ssh", name) }
func (f hostFiles) indexPath() string       { return f.path("hosts.json") }

// read takes a missing or damaged index for an empty one, which the next status fills.
func (f hostFiles) read() hostEntries {
	var entries hostEntries
	if data, err := os.ReadFile(f.indexPath()); err != nil || json.Unmarshal(data, &entries) != nil || entries == nil {
		return hostEntries{}
	}
	return entries
}

func (f hostFiles) hasKeys(e hostEntry) bool {
	_, keyErr := os.Stat(f.path(e.Hash + keySuffix))
	_, hostErr := os.Stat(f.path(e.Hash + hostKeySuffix))
	return keyErr == nil && hostErr == nil
}

// current reports whether ssh_config has exactly these entries.
func (f hostFiles) current(entries hostEntries) bool {
	have, err := os.ReadFile(f.configPath())
	if errors.Is(err, fs.ErrNotExist) {
		return len(entries) == 0
	}
	return string(have) == f.render(entries)
}

// update stores keys, applies edit to the entries as they are now, and deletes the keys that none of them uses.
func (f hostFiles) update(ctx context.Context, keys []rest.SSHAccess, edit func(hostEntries)) error {
	for _, path := range []string{string(f.home), f.program} {
		if strings.ContainsFunc(path, unicode.IsControl) || strings.Contains(path, `\`) || strings.Contains(path, "${") {
			return fmt.Errorf("ssh's configuration cannot name %q; use a path with no backslash, ${ or control character", path)
		}
	}
	if err := os.MkdirAll(f.path(""), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, hostsLockWait)
	defer cancel()
	lock := flock.New(f.path("lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS locks only what is open for writing
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, hostsLockRetry); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Path(), err)
	}

	for _, k := range keys {
		if domain.CheckClusterName(k.ClusterName) != nil || !safeHash.MatchString(k.ClusterHash) {
			return fmt.Errorf("the server sent a cluster %q with the hash %q, which are not safe in it", k.ClusterName, k.ClusterHash)
		}
		// The file is this cluster's alone, and all of its nodes have the one key.
		if err := errors.Join(f.replace(f.path(k.ClusterHash+keySuffix), k.UserKey), f.replace(f.path(k.ClusterHash+hostKeySuffix), "* "+k.HostKey+"\n")); err != nil {
			return err
		}
	}
	entries := f.read()
	edit(entries)
	index, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	if err := errors.Join(f.replace(f.indexPath(), string(index)), f.replace(f.configPath(), f.render(entries))); err != nil {
		return err
	}
	return f.sweep(entries)
}

// replace needs the lock. The file is closed to other users.
func (f hostFiles) replace(path, text string) error {
	next := f.path("next")
	if err := os.WriteFile(next, []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(next, path)
}

func (f hostFiles) sweep(entries hostEntries) error {
	used := map[string]bool{}
	for _, e := range entries {
		used[e.Hash] = true
	}
	files, err := os.ReadDir(f.path(""))
	for _, file := range files {
		if suffix := filepath.Ext(file.Name()); (suffix == keySuffix || suffix == hostKeySuffix) && !used[strings.TrimSuffix(file.Name(), suffix)] {
			err = errors.Join(err, os.Remove(f.path(file.Name())))
		}
	}
	return err
}

// AES-GCM comes first because it is the one that the agent has in hardware.
const hostSettings = `
Host %s
  IdentityFile %s
  IdentitiesOnly yes
  PreferredAuthentications publickey
  UserKnownHostsFile %s
  GlobalKnownHostsFile /dev/null
  StrictHostKeyChecking yes
  CheckHostIP no
  UpdateHostKeys no
  Ciphers aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr
`

func (f hostFiles) render(entries hostEntries) string {
	quote := strings.NewReplacer(`"`, `\"`, "%", "%%")
	file := func(name string) string { return `"` + quote.Replace(f.path(name)) + `"` }
	var text strings.Builder
	text.WriteString("# Written by aloft, which replaces any edits. Put your own settings in ~/.ssh/config.\n")
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e := entries[name]
		var hosts []string
		var proxies strings.Builder
		for worker := range e.Nodes {
			host := hostName(name, worker)
			if _, taken := entries[host]; taken && worker > 0 {
				continue
			}
			words := []string{f.program, bridgeCommandName, "--home=" + string(f.home), "--endpoint=" + e.Endpoint}
			if e.Port != "" && e.Endpoint == "" {
				words = append(words, "--port="+e.Port)
			}
			if e.Cookies != "" && e.Endpoint != "" && !strings.ContainsFunc(e.Cookies, unicode.IsControl) {
				words = append(words, "--cookie-file="+e.Cookies)
			}
			command := shell.Join(append(words, "--hash="+e.Hash, "--worker="+strconv.Itoa(worker), name)...)
			fmt.Fprintf(&proxies, "Host %s\n  ProxyCommand %s\n", host, strings.ReplaceAll(command, "%", "%%"))
			hosts = append(hosts, host)
		}
		if len(hosts) > 0 {
			fmt.Fprintf(&text, hostSettings, strings.Join(hosts, " "), file(e.Hash+keySuffix), file(e.Hash+hostKeySuffix))
			text.WriteString(proxies.String())
		}
	}
	return text.String()
}
