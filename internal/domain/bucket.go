package domain

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// StoreKind is a service that speaks S3's protocol.
type StoreKind struct {
	Name   string // as SkyPilot spells it
	Scheme string // of its URLs
	// Vars begins the names of its variables, such as AWS_ACCESS_KEY_ID.
	Vars string
	// Endpoint is empty where it depends on the account or the region.
	Endpoint string
	Region   string
}

// StoreS3 is the name of Amazon's kind, which also stands for any server with an endpoint of its own.
const StoreS3 = "S3"

// StoreKinds are the services whose buckets a task may use.
var StoreKinds = []StoreKind{
	{StoreS3, "s3", "AWS", "", "us-east-1"},
	{"GCS", "gs", "GCS", "https://storage.googleapis.com", "auto"},
	{"R2", "r2", "R2", "", "auto"},
	{"NEBIUS", "nebius", "NEBIUS", "", "eu-north1"},
	{"COREWEAVE", "cw", "COREWEAVE", "https://cwobject.com", "us-east-1"},
	{"VASTDATA", "vastdata", "VASTDATA", "", "us-east-1"},
}

// StoreKindNamed returns the kind with that name, in any case.
func StoreKindNamed(name string) (StoreKind, bool) {
	for _, k := range StoreKinds {
		if strings.EqualFold(k.Name, name) {
			return k, true
		}
	}
	return StoreKind{}, false
}

// BucketPath is a bucket, a prefix in it, or one object.
type BucketPath struct {
	Store  string `json:"store"` // a [StoreKind]'s name
	Bucket string `json:"bucket"`
	Key    string `json:"key,omitempty"` // with no slash at either end
}

var (
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,220}[A-Za-z0-9]$`)
	regionName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
)

// ParseBucketURL reads SCHEME://BUCKET/KEY. As in Amazon's tools, the key is taken as written, and not decoded.
func ParseBucketURL(text string) (BucketPath, error) {
	scheme, rest, found := strings.Cut(text, "://")
	i := slices.IndexFunc(StoreKinds, func(k StoreKind) bool { return strings.EqualFold(k.Scheme, scheme) })
	if !found || i < 0 {
		return BucketPath{}, Errorf(ErrNotSupported, "only s3://, gs://, r2://, nebius://, cw:// and vastdata:// URLs are supported; "+
			"use s3:// with AWS_ENDPOINT_URL for another S3-compatible service, or download the data in setup")
	}
	name, key, _ := strings.Cut(rest, "/")
	p := BucketPath{Store: StoreKinds[i].Name, Bucket: name, Key: strings.TrimRight(key, "/")}
	return p, p.Check()
}

// Check refuses a path that could not be put in a URL as it is.
func (p BucketPath) Check() error {
	if !bucketName.MatchString(p.Bucket) {
		return Errorf(ErrInvalid, "the bucket's name is not valid; use 3 or more letters, digits, dots and hyphens, with a letter or digit at each end")
	}
	if p.Key != "" && !PlainPath(p.Key) {
		return Errorf(ErrInvalid, "the path in the bucket has an empty part, . or ..; write it without them")
	}
	return nil
}

// PlainPath reports whether every part of a path with slashes is an ordinary name.
func PlainPath(path string) bool {
	return !slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool {
		return part == "" || part == "." || part == ".." || strings.ContainsRune(part, 0)
	})
}

// Kind is the service that the path is on.
func (p BucketPath) Kind() StoreKind {
	kind, _ := StoreKindNamed(p.Store)
	return kind
}

// Prefix is what begins the key of everything beneath the path.
func (p BucketPath) Prefix() string {
	if p.Key == "" {
		return ""
	}
	return p.Key + "/"
}

func (p BucketPath) String() string {
	return strings.TrimSuffix(p.Kind().Scheme+"://"+p.Bucket+"/"+p.Key, "/")
}

// BucketAccount is the way into a service. Without keys it opens only public buckets.
type BucketAccount struct {
	Endpoint string `json:"endpoint,omitempty"` // empty is the service's own
	Region   string `json:"region,omitempty"`
	KeyID    string `json:"access_key_id,omitempty"`
	Secret   string `json:"secret_access_key,omitempty"`
	Token    string `json:"session_token,omitempty"`
	CA       string `json:"ca,omitempty"` // a private authority's certificates, as PEM
}

// BucketAccounts holds an account for each [StoreKind], by its name.
type BucketAccounts map[string]BucketAccount

// Over fills what a lacks from b. The keys are taken together or not at all.
func (a BucketAccount) Over(b BucketAccount) BucketAccount {
	a.Endpoint, a.Region, a.CA = cmp.Or(a.Endpoint, b.Endpoint), cmp.Or(a.Region, b.Region), cmp.Or(a.CA, b.CA)
	if a.KeyID == "" && a.Secret == "" {
		a.KeyID, a.Secret, a.Token = b.KeyID, b.Secret, b.Token
	}
	return a
}

// Check refuses an account that cannot be one of the kind.
func (a BucketAccount) Check(k StoreKind) error {
	u, err := url.Parse(a.Endpoint)
	switch {
	case (a.KeyID == "") != (a.Secret == ""):
		return Errorf(ErrInvalid, "only one of %s_ACCESS_KEY_ID and %[1]s_SECRET_ACCESS_KEY is set; give both", k.Vars)
	case strings.ContainsFunc(a.KeyID+a.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return Errorf(ErrInvalid, "%s_ACCESS_KEY_ID or %[1]s_SESSION_TOKEN holds a space or an unusual character; copy it again", k.Vars)
	case a.Region != "" && !regionName.MatchString(a.Region):
		return Errorf(ErrInvalid, "%s_REGION is not the name of a region; write it as in eu-west-1", k.Vars)
	case a.Endpoint == "" && k.Endpoint == "" && k.Name != StoreS3:
		return Errorf(ErrInvalid, "%s:// needs the address of your account's server; set %s_ENDPOINT_URL", k.Scheme, k.Vars)
	case a.Endpoint != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(a.Endpoint, "?#")):
		return Errorf(ErrInvalid, "%s_ENDPOINT_URL is not a server's address; write https://HOST or http://HOST:PORT", k.Vars)
	}
	return nil
}

// BucketAccess is a path with the account that opens it.
type BucketAccess struct {
	BucketPath
	Account BucketAccount `json:"account"`
}

// The ways in which a bucket reaches a node.
const (
	ModeCopy        = "COPY"
	ModeMount       = "MOUNT"
	ModeMountCached = "MOUNT_CACHED"
)

// StoreMarker is the key of the object by which a bucket that Aloft has made is known again.
const StoreMarker = ".aloft-store"

// NamedStore is a bucket that a task has asked for by name.
type NamedStore struct {
	ID, Owner, Workspace string
	Name, Store          string
	Endpoint             string
	Persistent           bool
	Ready                bool // its files have been uploaded
	// MarkedAt is when the bucket's service received the marker, and zero if Aloft did not make the bucket.
	MarkedAt  time.Time
	LastUse   string
	CreatedAt time.Time
}
