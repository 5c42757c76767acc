// Package buckettest is one bucket in memory, for tests of what a real server cannot be made to do on cue.
package buckettest

import (
	"bytes"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/domain"
)

// pageSize is small, so that every listing has pages.
const pageSize = 2

// Server has the bucket "test". It checks no signature.
type Server struct {
	URL string

	mu      sync.Mutex
	objects map[string][]byte
	before  func(http.ResponseWriter, *http.Request) bool
}

// Start returns a server that lasts until the test ends.
func Start(t *testing.T) *Server {
	s := &Server{objects: map[string][]byte{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Access is the way to a key or a prefix.
func (s *Server) Access(key string) domain.BucketAccess {
	return domain.BucketAccess{
		BucketPath: domain.BucketPath{Store: domain.StoreS3, Bucket: "test", Key: key},
		Account:    domain.BucketAccount{Endpoint: s.URL, KeyID: "id", Secret: "secret"},
	}
}

// Put stores an object.
func (s *Server) Put(key, content string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[key] = []byte(content)
}

// Keys lists the keys that hold part, in order.
func (s *Server) Keys(part string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.objects)), func(key string) bool { return !strings.Contains(key, part) })
}

// Before has f see each request first, and report whether it has answered. nil ends that.
func (s *Server) Before(f func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before = f
}

func describe(key string, content []byte) bucket.Object {
	return bucket.Object{Key: key, Size: int64(len(content)), ETag: fmt.Sprintf(`"%x"`, sha256.Sum256(content)), LastModified: time.Unix(1e9, 0).UTC()}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	before := s.before
	s.mu.Unlock()
	if before != nil && before(w, r) {
		return
	}
	body, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	key, isObject := strings.CutPrefix(r.URL.Path, "/test/")
	content, found := s.objects[key]
	switch {
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	case !isObject:
		s.list(w, r.URL.Query().Get("prefix"), r.URL.Query().Get("continuation-token"))
	case r.Method == http.MethodPut:
		s.objects[key] = body
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		o := describe(key, content)
		w.Header().Set("ETag", o.ETag)
		http.ServeContent(w, r, "", o.LastModified, bytes.NewReader(content))
	}
}

func (s *Server) list(w io.Writer, prefix, after string) {
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		Contents              []bucket.Object
		IsTruncated           bool
		NextContinuationToken string
	}
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if !strings.HasPrefix(key, prefix) || key <= after {
			continue
		}
		if page.IsTruncated = len(page.Contents) == pageSize; page.IsTruncated {
			break
		}
		page.Contents, page.NextContinuationToken = append(page.Contents, describe(key, s.objects[key])), key
	}
	_ = xml.NewEncoder(w).Encode(page) // the client has gone
}
