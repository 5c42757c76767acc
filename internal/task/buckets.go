package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

// These are variables, and not fields, so that SkyPilot's client lets them pass and --env can set them.
const (
	varCheckpointBucket = "ALOFT_CHECKPOINT_BUCKET"
	varCheckpointEvery  = "ALOFT_CHECKPOINT_EVERY"
	varViaServer        = "ALOFT_COPY_VIA_SERVER"

	defaultCheckpointEvery = time.Minute
)

var newBucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]$`)

// Var returns the value of a secret or an env.
func (t *Task) Var(name string) string { return cmp.Or(t.Secrets[name], t.Envs[name]) }

func isURL(source string) bool { return strings.Contains(source, "://") }

// Named reports whether the bucket is one that Aloft makes if it is missing, and not one given by its URL.
func (b *Bucket) Named() bool { return !slices.ContainsFunc(b.Sources, isURL) }

// LocalSources lists the paths on the user's machine that the mount takes files from.
func (m Mount) LocalSources() []string {
	switch {
	case m.Bucket == nil:
		return []string{m.Source}
	case m.Bucket.Named():
		return m.Bucket.Sources
	}
	return nil
}

// bucketOptions is what Aloft reads of [Bucket.Options].
type bucketOptions struct {
	SubPath string                     `json:"_bucket_sub_path"`
	Type    string                     `json:"type"`
	Config  map[string]json.RawMessage `json:"config"`
}

func (b *Bucket) options() (o bucketOptions) {
	_ = json.Unmarshal(b.Options, &o) // what has another shape has no effect
	return o
}

// ReadOnly reports whether the task may not write to the mounted bucket.
func (b *Bucket) ReadOnly() bool {
	var section struct {
		ReadOnly bool `json:"read_only"`
	}
	return json.Unmarshal(b.options().Config[strings.ToLower(b.Mode)], &section) == nil && section.ReadOnly
}

// tuned reports whether the bucket has options other than read_only.
func (b *Bucket) tuned() bool {
	o := b.options()
	for name, text := range o.Config {
		var section map[string]json.RawMessage
		if json.Unmarshal(text, &section) != nil || name != strings.ToLower(b.Mode) {
			return true
		}
		if delete(section, "read_only"); len(section) > 0 {
			return true
		}
	}
	return o.Type != ""
}

// Path returns where the bucket's files are.
func (b *Bucket) Path() (p domain.BucketPath, err error) {
	invalid := func(text string) (domain.BucketPath, error) {
		return domain.BucketPath{}, domain.Errorf(domain.ErrInvalid, "%s", text)
	}
	kind, known := domain.StoreKindNamed(cmp.Or(b.Store, domain.StoreS3))
	switch {
	case !known:
		return invalid("that store is not supported; use s3, gcs, r2, nebius, coreweave or vastdata")
	case b.Named() && b.Name == "":
		return invalid("a bucket needs a name, or a URL as its source; add name: NAME")
	case b.Named() && !newBucketName.MatchString(b.Name):
		return invalid("the name is not a bucket's; use 3 to 63 lower-case letters, digits, dots and hyphens, and put a URL under source")
	case b.Named():
		p = domain.BucketPath{Store: kind.Name, Bucket: b.Name}
	case len(b.Sources) > 1:
		return invalid("a list of sources may hold only local paths; give each URL a destination of its own")
	default:
		if p, err = domain.ParseBucketURL(b.Sources[0]); err != nil {
			return p, err
		}
		if b.Store != "" && kind.Name != p.Store || b.Name != "" && b.Name != p.Bucket {
			return invalid("name or store differs from the source's URL, and buckets are not copied to one another; remove name and store")
		}
	}
	if sub := strings.Trim(b.options().SubPath, "/"); sub != "" {
		p.Key = p.Prefix() + sub
	}
	return p, p.Check()
}

// Checkpoints returns the bucket behind $ALOFT_CHECKPOINT_DIR, or nil, and how often the folder is saved there.
func (t *Task) Checkpoints() (*domain.BucketPath, time.Duration, error) {
	if t.Var(varCheckpointBucket) == "" {
		return nil, 0, nil
	}
	p, err := domain.ParseBucketURL(t.Var(varCheckpointBucket))
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", varCheckpointBucket, err)
	}
	every, err := time.ParseDuration(cmp.Or(t.Var(varCheckpointEvery), defaultCheckpointEvery.String()))
	if err != nil || every < time.Second {
		return nil, 0, domain.Errorf(domain.ErrInvalid, "%s is not a time of a second or more; write it as in 30s or 10m", varCheckpointEvery)
	}
	return &p, every, nil
}

// CopiesViaServer reports whether the server, and not each node, is to fetch the buckets in mode COPY.
func (t *Task) CopiesViaServer() bool {
	via, _ := strconv.ParseBool(t.Var(varViaServer))
	return via
}

// StoreKinds lists the services whose buckets the task uses.
func (t *Task) StoreKinds() (kinds []domain.StoreKind) {
	add := func(p domain.BucketPath, err error) {
		if err == nil && !slices.Contains(kinds, p.Kind()) {
			kinds = append(kinds, p.Kind())
		}
	}
	for _, m := range t.Mounts {
		if m.Bucket != nil {
			add(m.Bucket.Path())
		}
	}
	if p, _, err := t.Checkpoints(); p != nil {
		add(*p, err)
	}
	return kinds
}

func (t *Task) bucketGaps() (rows []gap) {
	for _, m := range t.Mounts {
		b, field := m.Bucket, "file_mounts."+t.Redact(m.Dest)
		// What a variable with no value will make of a name is not known, and a launch says that it is missing.
		if b == nil || len(t.Unset) > 0 && strings.Contains(b.Name+b.Store+b.Mode+strings.Join(b.Sources, ""), "$") {
			continue
		}
		if _, err := b.Path(); err != nil {
			rows = append(rows, gap{field, true, refuse, err.Error()})
			continue
		}
		rows = append(rows,
			gap{field, b.Mode != domain.ModeCopy && t.needs(m), refuse, "a mounted bucket cannot hold the workdir or another destination; move one of them, or use mode: COPY"},
			gap{field, b.Named() && t.Redact(b.Name) != b.Name, refuse, "the name holds a secret, which `aloft storage ls` would show; put that variable under envs"},
			gap{field, !b.Named() && !b.Persistent, warn, "persistent has no effect: a bucket that is given by its URL is never deleted"},
			gap{field, b.tuned(), warn, "type and config have no effect, except read_only"})
	}
	if _, _, err := t.Checkpoints(); err != nil {
		rows = append(rows, gap{"envs", true, refuse, err.Error()})
	}
	_, unread := strconv.ParseBool(cmp.Or(t.Var(varViaServer), "0"))
	return append(rows, gap{"envs", unread != nil, refuse, varViaServer + " is neither true nor false; write 1 or 0"})
}

// needs reports whether something else is to be put at or beneath a mount's destination.
func (t *Task) needs(m Mount) bool {
	const workdir = "~/sky_workdir"
	full := func(dest string) string {
		if !path.IsAbs(dest) && !strings.HasPrefix(dest, "~") {
			dest = workdir + "/" + dest
		}
		return path.Clean(dest) + "/"
	}
	return strings.HasPrefix(full(workdir), full(m.Dest)) ||
		slices.ContainsFunc(t.Mounts, func(other Mount) bool {
			return other.Dest != m.Dest && strings.HasPrefix(full(other.Dest), full(m.Dest))
		})
}
