package bucket_test

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/bucket"
	"github.com/aloft-run/aloft/internal/bucket/buckettest"
	"github.com/aloft-run/aloft/internal/domain"
)

func download(t *testing.T, access domain.BucketAccess, dest string) error {
	c := bucket.Open(access, bucket.Options{Patience: time.Hour})
	defer c.Close()
	one, err := c.Find(t.Context())
	if err != nil {
		return err
	}
	return new(bucket.Download).Run(t.Context(), c, one, dest)
}

func content(t *testing.T, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func TestADownloadTakesEveryPageAndEachNewVersion(t *testing.T) {
	s, dest := buckettest.Start(t), t.TempDir()
	for _, key := range []string{"p/", "p/a", "p/b", "p/c/d", "p/empty/", "pq"} {
		s.Put(key, "one")
	}
	require.NoError(t, download(t, s.Access("p"), dest))
	require.Equal(t, "one", content(t, dest, "c/d"))
	require.DirExists(t, filepath.Join(dest, "empty"))
	require.NoFileExists(t, filepath.Join(dest, "q"))

	s.Put("p/a", "two") // of the same size and time
	require.NoError(t, download(t, s.Access("p"), dest))
	require.Equal(t, "two", content(t, dest, "a"))
}

func TestNoKeyLeadsOutOfTheDestination(t *testing.T) {
	for _, key := range []string{"p/../out/x", "p/a/../../out/x", "p//x", "p/./x", "p/link/x"} {
		s, top := buckettest.Start(t), t.TempDir()
		dest, out := filepath.Join(top, "dest"), filepath.Join(top, "out")
		require.NoError(t, os.Mkdir(dest, 0o755))
		require.NoError(t, os.Mkdir(out, 0o755))
		require.NoError(t, os.Symlink(out, filepath.Join(dest, "link")))
		s.Put(key, "x")
		require.Error(t, download(t, s.Access("p"), dest), key)
		require.NoFileExists(t, filepath.Join(out, "x"), key)
	}
}

func TestABrokenDownloadGoesOnFromThereWithTheSameVersion(t *testing.T) {
	for _, rewritten := range []bool{false, true} {
		s, dest := buckettest.Start(t), t.TempDir()
		s.Put("o", "0123456789")
		var gets atomic.Int32
		var asked atomic.Value
		s.Before(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodGet || r.URL.Path != "/test/o" {
				return false
			}
			switch gets.Add(1) {
			case 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 2:
				w.Header().Set("Content-Length", "10")
				_, _ = io.WriteString(w, "0123")
				if rewritten {
					s.Put("o", "abcdefghij")
				}
			default:
				asked.Store(r.Header.Get("Range"))
				return false
			}
			return true
		})
		err := download(t, s.Access("o"), filepath.Join(dest, "o"))
		require.Equal(t, "bytes=4-9", asked.Load())
		if rewritten {
			require.ErrorContains(t, err, "changed while it was being copied")
			left, _ := os.ReadDir(dest)
			require.Empty(t, left)
		} else {
			require.NoError(t, err)
			require.Equal(t, "0123456789", content(t, dest, "o"))
		}
	}
}

func TestTheBucketsOwnRegionIsTaken(t *testing.T) {
	s := buckettest.Start(t)
	s.Before(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/") {
			return false
		}
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		w.WriteHeader(http.StatusMovedPermanently)
		return true
	})
	_, err := bucket.Open(s.Access(""), bucket.Options{}).Any(t.Context(), "")
	require.NoError(t, err)
}

func TestAnEndpointCannotSendTheServerElsewhere(t *testing.T) {
	s, other := buckettest.Start(t), buckettest.Start(t)
	var calls, others atomic.Int32
	other.Before(func(http.ResponseWriter, *http.Request) bool { return others.Add(1) > 0 })
	s.Before(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Location", other.URL)
		w.WriteHeader(http.StatusTemporaryRedirect)
		_, _ = io.WriteString(w, "<Error><Code>inside words</Code><Message>inside</Message></Error>")
		return calls.Add(1) > 0
	})
	for _, endpoint := range []string{s.URL, strings.Replace(s.URL, "127.0.0.1", "[::ffff:127.0.0.1]", 1), strings.Replace(s.URL, "127.0.0.1", "localhost", 1)} {
		access := s.Access("")
		access.Account.Endpoint = endpoint
		_, err := bucket.Open(access, bucket.Options{PublicOnly: true}).Any(t.Context(), "")
		require.ErrorContains(t, err, "buckets.endpoints")
	}
	require.Zero(t, calls.Load())

	_, err := bucket.Open(s.Access(""), bucket.Options{}).Any(t.Context(), "")
	require.ErrorContains(t, err, "HTTP 307")
	require.NotContains(t, err.Error(), "inside")
	require.Zero(t, others.Load())
}

func TestAPrivateAuthorityIsTrustedOnlyIfGiven(t *testing.T) {
	s := buckettest.Start(t)
	secure := httptest.NewTLSServer(s)
	defer secure.Close()
	access := s.Access("")
	access.Account.Endpoint = secure.URL
	_, err := bucket.Open(access, bucket.Options{}).Any(t.Context(), "")
	require.ErrorIs(t, err, bucket.ErrUnreachable)
	access.Account.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	_, err = bucket.Open(access, bucket.Options{Patience: time.Minute}).Any(t.Context(), "")
	require.NoError(t, err)
}
