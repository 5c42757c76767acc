package blobs_test

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/blobs"
	"github.com/aloft-run/aloft/internal/blobs/blobstest"
	"github.com/aloft-run/aloft/internal/config"
)

func folder(t *testing.T) blobs.Store {
	s, err := blobs.OpenURL(t.Context(), config.Blobs{URL: t.TempDir()}, "")
	require.NoError(t, err)
	return s
}

func TestFolderKeepsTheContract(t *testing.T) { blobstest.Contract(t, folder) }

func TestBadSettingsAreNamed(t *testing.T) {
	blobstest.Isolate(t) // with no credentials, nothing is called
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for settings, want := range map[config.Blobs]string{
		{URL: "blobs"}:                   "blobs.url is",
		{URL: "gs://bucket"}:             "blobs.url is",
		{URL: "s3://"}:                   "blobs.url is",
		{URL: "s3://bucket//x"}:          "blobs.url is",
		{URL: "s3://bucket/../x"}:        "blobs.url is",
		{URL: "s3://bucket?region=x"}:    "blobs.url is",
		{URL: "s3://id:hunter2@bucket"}:  "blobs.url is",
		{URL: filepath.Join(file, "in")}: "set blobs.url",
		{Region: "north"}:                "blobs.region",

		{URL: "s3://bucket", Endpoint: "localhost:9000"}:              "blobs.endpoint is",
		{URL: "s3://bucket", Endpoint: "http://id:hunter2@localhost"}: "blobs.endpoint is",
	} {
		_, err := blobs.OpenURL(t.Context(), settings, t.TempDir())
		require.ErrorContains(t, err, want, settings)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

type database struct {
	id     string
	mu     sync.Mutex
	marker string
}

func (d *database) Installation() string { return d.id }

func (d *database) BlobMarker(ctx context.Context) (string, error) { return d.SetBlobMarker(ctx, "") }

func (d *database) SetBlobMarker(_ context.Context, key string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.marker = cmp.Or(d.marker, key)
	return d.marker, nil
}

func TestADatabaseHasOneStore(t *testing.T) {
	ctx, db, own, other := t.Context(), &database{id: "one"}, folder(t), folder(t)
	for range 2 {
		require.NoError(t, blobs.Bind(ctx, own, db))
	}
	require.ErrorContains(t, blobs.Bind(ctx, own, &database{id: "two"}), "another database")

	err := blobs.Bind(ctx, other, db)
	require.ErrorContains(t, err, "the same blobs.url")
	advised := regexp.MustCompile(`the empty file (\S+)`).FindStringSubmatch(err.Error())[1]
	require.NoError(t, os.MkdirAll(filepath.Dir(advised), 0o700))
	require.NoError(t, os.WriteFile(advised, nil, 0o600))
	require.NoError(t, blobs.Bind(ctx, other, db))
}

func TestOfProcessesThatStartTogetherOneStoreWins(t *testing.T) {
	db, stores := &database{id: "one"}, []blobs.Store{folder(t), folder(t)}
	var started [8]bool
	var processes sync.WaitGroup
	for i := range started {
		processes.Go(func() { started[i] = blobs.Bind(t.Context(), stores[i%2], db) == nil })
	}
	processes.Wait()
	for i := range started {
		require.Equal(t, started[0] == (i%2 == 0), started[i])
	}
}
