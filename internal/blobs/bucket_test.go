package blobs_test

import (
	"fmt"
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

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/blobs/blobstest"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

// These tests have faults that a real server does not show on demand. test/sites/bucket has the real one.

var someKey = []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret"}

func serve(t *testing.T, handler http.HandlerFunc) config.Blobs {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return config.Blobs{URL: "s3://bucket/prefix", Endpoint: server.URL}
}

func refuse(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
}

// faulty returns a bucket that starts well, and from then on is served by handler.
func faulty(t *testing.T, handler http.HandlerFunc) blobs.Store {
	blobstest.Isolate(t, someKey...)
	var started atomic.Bool
	s, err := blobs.OpenURL(t.Context(), serve(t, func(w http.ResponseWriter, r *http.Request) {
		if started.Load() {
			handler(w, r)
		}
	}), "")
	require.NoError(t, err)
	started.Store(true)
	return s
}

func TestRefusalsAtTheStartNameTheSetting(t *testing.T) {
	blobstest.Isolate(t, someKey...)
	for want, handler := range map[string]http.HandlerFunc{
		"blobs.region is us-east-1": refuse(http.StatusMovedPermanently, "PermanentRedirect"),
		"check blobs.endpoint":      http.NotFound,
		"may not delete from it": func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				refuse(http.StatusForbidden, "AccessDenied")(w, r)
			}
		},
	} {
		_, err := blobs.OpenURL(t.Context(), serve(t, handler), "")
		require.ErrorContains(t, err, want)
	}
}

func TestCredentialsComeFromFilesAndNotFromTheMetadataService(t *testing.T) {
	var signature atomic.Value
	settings := serve(t, func(_ http.ResponseWriter, r *http.Request) { signature.Store(r.Header.Get("Authorization")) })
	standIn := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the metadata service was asked") }).Endpoint
	dir := t.TempDir()
	blobstest.Isolate(t, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+standIn, "AWS_EC2_METADATA_DISABLED=", "AWS_DEFAULTS_MODE=auto",
		"AWS_SHARED_CREDENTIALS_FILE="+filepath.Join(dir, "credentials"), "AWS_CONFIG_FILE="+filepath.Join(dir, "config"))
	_, err := blobs.OpenURL(t.Context(), settings, "")
	require.ErrorContains(t, err, "no credentials for it; set AWS_ACCESS_KEY_ID")

	t.Setenv("AWS_PROFILE", "team")
	_, err = blobs.OpenURL(t.Context(), settings, "")
	require.ErrorContains(t, err, "team")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "credentials"), []byte("[team]\naws_access_key_id=FILED\naws_secret_access_key=x\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte("[profile team]\nregion=north-1\n"), 0o600))
	for region, want := range map[string]string{"": "north-1", "south-2": "south-2"} {
		settings.Region = region
		_, err = blobs.OpenURL(t.Context(), settings, "")
		require.NoError(t, err)
		require.Regexp(t, `Credential=FILED/\d+/`+want+"/", signature.Load())
	}
}

func TestFaultsOfABucketPass(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"hangs up":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"denies":          refuse(http.StatusForbidden, "AccessDenied"),
		"is gone":         refuse(http.StatusNotFound, "NoSuchBucket"),
		"is behind a 404": http.NotFound,
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := faulty(t, handler), t.Context()
			_, putErr := s.Put(ctx, "a/b", strings.NewReader("x"))
			_, getErr := s.Get(ctx, "a/b", 0, -1)
			_, listErr := s.List(ctx, "a")
			for _, err := range []error{putErr, getErr, listErr, s.Delete(ctx, "a/b")} {
				require.ErrorIs(t, err, blobs.ErrUnreachable)
				require.NotErrorIs(t, err, io.EOF)
				require.Empty(t, domain.KindOf(err))
			}
		})
	}
}

func TestFullBucket(t *testing.T) {
	_, err := faulty(t, refuse(http.StatusInsufficientStorage, "Full")).Put(t.Context(), "a/b", strings.NewReader("x"))
	require.Equal(t, domain.ErrDiskFull, domain.KindOf(err))
}

// cutting hangs up after so many bytes of a body.
type cutting struct {
	http.ResponseWriter
	most int
}

func (c cutting) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.most)])
	if n < len(p) {
		c.ResponseWriter.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func TestACutDownloadGoesOn(t *testing.T) {
	const text = "0123456789"
	var most atomic.Int32
	s := faulty(t, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(cutting{w, int(most.Load())}, r, "", time.Time{}, strings.NewReader(text))
	})
	read := func(offset, length int64) (string, error) {
		r, err := s.Get(t.Context(), "a/b", offset, length)
		require.NoError(t, err)
		defer r.Close()
		got, err := io.ReadAll(r)
		return string(got), err
	}
	most.Store(3)
	for span, want := range map[[2]int64]string{{0, -1}: text, {1, 7}: text[1:8], {2, 50}: text[2:]} {
		got, err := read(span[0], span[1])
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	most.Store(0)
	_, err := read(0, -1)
	require.ErrorIs(t, err, blobs.ErrUnreachable)
}

func TestAnIgnoredRangeIsNoData(t *testing.T) {
	_, err := faulty(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "whole") }).Get(t.Context(), "a/b", 2, 1)
	require.ErrorContains(t, err, "whole object")
}
