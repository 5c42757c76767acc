package buckets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/agent/proc"
	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	cacheName     = "cache"
	socketName    = "rc"
	authorityName = "ca.pem"
	// quietLooks is how many looks in a row must find nothing to upload. rclone hears of a closed file a moment late.
	quietLooks = 4
	// openLooks is how many must if the cache has a changed file, which is still open or has only just been closed.
	openLooks = 100
	// stuckWait is how long a flush waits for uploads that only fail.
	stuckWait = 10 * time.Minute
)

// tools are the programs that a mount needs.
type tools struct{ rclone, fusermount string }

func findTools(h home.Home) (t tools, err error) {
	find := func(names ...string) string {
		for _, name := range names {
			if path, err := exec.LookPath(name); err == nil {
				return path
			}
		}
		return ""
	}
	if t.rclone = find("rclone", filepath.Join(h.Dir, ".local/bin/rclone"), filepath.Join(h.Dir, "bin/rclone")); t.rclone == "" {
		return t, errors.New("this node has no rclone on its PATH, in ~/.local/bin or in ~/bin")
	}
	if _, err := os.Stat("/dev/fuse"); err != nil {
		return t, errors.New("this node has no /dev/fuse")
	}
	if t.fusermount = find("fusermount3", "fusermount"); t.fusermount == "" {
		return t, errors.New("this node has no fusermount3")
	}
	return t, nil
}

// command has the account in variables, which other users cannot read, and nothing of the node's own accounts.
func (m *mount) command(c *bucket.Client, env []string) (proc.Command, error) {
	env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, "AWS_") || strings.HasPrefix(v, "RCLONE_") })
	provider := "Other"
	if c.Endpoint() == "" {
		provider = "AWS"
	} else if c.Store == "GCS" {
		provider = "GCS"
	}
	env = append(env, "AWS_EC2_METADATA_DISABLED=true", "RCLONE_S3_ENV_AUTH=false", "RCLONE_S3_NO_CHECK_BUCKET=true",
		"RCLONE_S3_PROVIDER="+provider, "RCLONE_S3_ENDPOINT="+c.Endpoint(), "RCLONE_S3_REGION="+c.Region(),
		"RCLONE_S3_FORCE_PATH_STYLE="+strconv.FormatBool(!c.HostStyle()),
		"RCLONE_S3_ACCESS_KEY_ID="+c.Account.KeyID, "RCLONE_S3_SECRET_ACCESS_KEY="+c.Account.Secret, "RCLONE_S3_SESSION_TOKEN="+c.Account.Token)
	socket := filepath.Join(m.dir, socketName)
	_ = os.Remove(socket)
	args := []string{
		"rclone", "mount", ":s3:" + c.Bucket + "/" + c.Key, m.point(), "--config", os.DevNull, "--cache-dir", filepath.Join(m.dir, cacheName),
		"--dir-cache-time", "10s", "--file-perms", "0755", "--rc", "--rc-addr", "unix://" + socket, "--rc-no-auth",
	}
	if c.Key == "" {
		args = append(args, "--exclude", "/"+domain.StoreMarker)
	}
	if m.Mode == domain.ModeMountCached {
		args = append(args, "--vfs-cache-mode", "full", "--vfs-write-back", "1s", "--vfs-cache-max-size", "10G")
	}
	if m.ReadOnly {
		args = append(args, "--read-only")
	}
	var err error
	if ca := filepath.Join(m.dir, authorityName); c.Account.CA != "" {
		args, err = append(args, "--ca-cert", ca), os.WriteFile(ca, []byte(c.Account.CA), 0o600)
	}
	return proc.Command{Path: m.rclone, Args: args, Env: env, Dir: "/"}, err
}

// backlog is what rclone has yet to upload.
type backlog struct {
	Queued  int `json:"uploadsQueued"`
	Running int `json:"uploadsInProgress"`
}

// progress counts the files that rclone has finished with, and its failures.
type progress struct{ Transfers, Errors int }

func ask[T any](ctx context.Context, m *mount, path string) (answer T, err error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(m.dir, socketName))
	}}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/"+path, nil)
	if err != nil {
		return answer, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("rclone answers %s to %s", resp.Status, path)
	}
	return answer, json.NewDecoder(resp.Body).Decode(&answer)
}

// flush waits until the bucket has every file that was written and closed. Without a cache, closing a file waits for that.
func (m *mount) flush(ctx context.Context, log io.Writer) error {
	if m.Mode != domain.ModeMountCached || m.ReadOnly {
		return nil
	}
	var last progress
	moved, told := time.Now(), time.Now()
	for quiet := 0; quiet < quietLooks || quiet < openLooks && (quiet%quietLooks > 0 || m.changed()); time.Sleep(glanceEvery) {
		stats, statsErr := ask[struct{ DiskCache backlog }](ctx, m, "vfs/stats")
		now, err := ask[progress](ctx, m, "core/stats")
		if now.Transfers != last.Transfers || now.Errors == last.Errors {
			last, moved = now, time.Now()
		}
		if err = cmp.Or(statsErr, err); err == nil && time.Since(moved) > stuckWait {
			err = errors.New("its uploads keep failing")
		}
		if err != nil {
			return fmt.Errorf("what was written to %s may not all be in %s: %w (%s); check the bucket, and that the credentials may write to it", m.Dest, m.BucketPath, err, &m.output)
		}
		left := stats.DiskCache.Queued + stats.DiskCache.Running
		if quiet++; left > 0 {
			quiet = 0
		}
		if left > 0 && time.Since(told) > reportEvery {
			told = time.Now()
			fmt.Fprintf(log, "waiting for %d files to reach %s\n", left, m.BucketPath)
		}
	}
	return nil
}

// changed reports whether rclone's notes on its cache tell of a file that the bucket lacks.
func (m *mount) changed() (dirty bool) {
	notes := os.DirFS(filepath.Join(m.dir, cacheName, "vfsMeta"))
	_ = fs.WalkDir(notes, ".", func(path string, _ fs.DirEntry, _ error) error { // notes come and go meanwhile
		var note struct{ Dirty bool }
		if text, err := fs.ReadFile(notes, path); err == nil && (json.Unmarshal(text, &note) != nil || note.Dirty) {
			dirty = true
			return fs.SkipAll
		}
		return nil
	})
	return dirty
}

// lastWords keeps the last line of rclone's output.
type lastWords struct{ line atomic.Pointer[string] }

func (w *lastWords) Write(p []byte) (int, error) {
	if text := strings.TrimSpace(string(p)); text != "" {
		w.line.Store(new(text[strings.LastIndexByte(text, '\n')+1:]))
	}
	return len(p), nil
}

func (w *lastWords) String() string {
	if line := w.line.Load(); line != nil {
		return fmt.Sprintf("rclone: %.500s", *line)
	}
	return "rclone has said nothing"
}
