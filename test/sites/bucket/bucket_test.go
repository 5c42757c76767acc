//go:build sites

package bucket

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/blobs/blobstest"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

func TestMain(m *testing.M) {
	m.Run()
	harness.RemoveBuilt()
}

func TestBucketKeepsTheContract(t *testing.T) {
	bucket := services.StartBucket(t)
	blobstest.Isolate(t, bucket.Env()...)
	blobstest.Contract(t, func(t *testing.T) blobs.Store {
		s, err := blobs.OpenURL(t.Context(), bucket.Settings("team/"+rand.Text()), "")
		require.NoError(t, err)
		return s
	})
	left, err := bucket.Client().ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: new(strings.TrimPrefix(bucket.URL, "s3://"))})
	require.NoError(t, err)
	require.Empty(t, left.Uploads, "a Put that failed leaves no parts")
}

func newWorld(t *testing.T, bucket *services.Bucket) *harness.World {
	w := harness.New(t)
	for _, pair := range bucket.Env() {
		name, value, _ := strings.Cut(pair, "=")
		w.Setenv(name, value)
	}
	w.Config(fmt.Sprintf("blobs: {url: %s/team, endpoint: %q}", bucket.URL, bucket.Endpoint))
	return w
}

func TestABadSettingStopsTheStart(t *testing.T) {
	bucket := services.StartBucket(t)
	refusal := func(w *harness.World, variable, value string) string {
		w.Setenv(variable, value)
		return w.Spawn(w.Command("aloftd")).Exits(1).Stderr
	}
	require.Contains(t, refusal(newWorld(t, bucket), "ALOFT_BLOBS_URL", "s3://missing"), "blobs.url names the bucket missing")
	require.Contains(t, refusal(newWorld(t, bucket), "AWS_SECRET_ACCESS_KEY", "wrong"), "refuses the credentials")
	require.Contains(t, refusal(newWorld(t, bucket), "AWS_ACCESS_KEY_ID", "wrong"), "refuses the credentials")

	w := newWorld(t, bucket)
	w.StartServer()
	w.StopServer()
	require.Contains(t, refusal(w, "ALOFT_BLOBS_URL", bucket.URL+"/other"), "the same blobs.url")
	require.Contains(t, refusal(newWorld(t, bucket), "ALOFT_BLOBS_URL", bucket.URL+"/team"), "another database")
	bucket.Kill()
	require.Contains(t, refusal(w, "ALOFT_BLOBS_URL", bucket.URL+"/team"), "check blobs.endpoint")
}

// sendChunk does as SkyPilot's client does, and returns the reply's status.
func sendChunk(t *testing.T, w *harness.World, index int, chunk []byte) int {
	token, err := localserver.Token(config.Home(w.AloftHome))
	require.NoError(t, err)
	url := fmt.Sprintf("%s/upload?upload_id=one&chunk_index=%d&total_chunks=2", w.Server().Endpoint, index)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(chunk))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestAnOutageLosesNothing(t *testing.T) {
	bucket := services.StartBucket(t)
	w := newWorld(t, bucket)
	big := make([]byte, 20<<20)
	_, _ = rand.Read(big)
	w.Write("big", string(big))
	digest := fmt.Sprintf("%x", sha256.Sum256(big))
	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	file, err := zipper.Create("client/work/big")
	require.NoError(t, err)
	_, err = io.Copy(file, bytes.NewReader(big[:1<<20]))
	require.NoError(t, err)
	require.NoError(t, zipper.Close())
	first, last := archive.Bytes()[:archive.Len()-100], archive.Bytes()[archive.Len()-100:]

	const lines = 200_000
	proceed, printed := w.Path("proceed"), w.Path("printed")
	job := w.Start("launch", "-c", "dev", "--infra", "local", "--workdir", ".",
		fmt.Sprintf("sha256sum big; until [ -e %s ]; do sleep 0.05; done; seq -f 'line %%.0f' %d; touch %s", proceed, lines, printed))
	job.Expect(digest)
	require.Equal(t, http.StatusOK, sendChunk(t, w, 0, first))

	bucket.Kill()
	w.Write(proceed, "")
	w.Until("the job has printed", func() bool { _, err := os.Stat(printed); return err == nil })
	require.Equal(t, http.StatusServiceUnavailable, sendChunk(t, w, 1, last))
	w.Write("added", "sent in the outage")
	second := w.Start("exec", "dev", "--workdir", ".", "cat added; sha256sum big")
	second.ExpectStderr("bucket")
	w.Run("status")

	bucket.Start()
	require.Equal(t, lines, strings.Count(job.Exits(0).Stdout, "line "))
	require.Contains(t, second.Exits(0).Stdout, "sent in the outage"+digest)
	require.Equal(t, domain.JobSucceeded, w.Job("dev", 1).Status)
	require.Equal(t, http.StatusOK, sendChunk(t, w, 1, last))
	require.Contains(t, w.Run("logs", "dev", "1", "--tail", "1").Stdout, fmt.Sprint("line ", lines))
	require.NoDirExists(t, filepath.Join(w.AloftHome, "blobs"))
}
