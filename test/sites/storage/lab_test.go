//go:build sites

package storage

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

func TestMain(m *testing.M) {
	m.Run()
	harness.RemoveBuilt()
}

// lab is a world whose user has keys to a storage server, in the files of Amazon's tools.
type lab struct {
	*harness.World
	t             *testing.T
	s3            *s3.Client
	keyID, secret string
}

// newLab's endpoint is in every command's variables too, for every kind of store, so that none can go elsewhere.
func newLab(t *testing.T, server *services.Bucket, endpoint string) *lab {
	l := &lab{World: harness.New(t), t: t, s3: server.Client()}
	keys, err := l.s3.Options().Credentials.Retrieve(t.Context())
	require.NoError(t, err)
	l.keyID, l.secret = keys.AccessKeyID, keys.SecretAccessKey
	l.equip(l.World, endpoint)
	return l
}

func (l *lab) equip(w *harness.World, endpoint string) {
	w.Write(filepath.Join(w.Home, ".aws", "credentials"), fmt.Sprintf("[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", l.keyID, l.secret))
	w.Write(filepath.Join(w.Home, ".aws", "config"), "[default]\nendpoint_url = "+endpoint+"\n")
	w.Setenv("AWS_ENDPOINT_URL", endpoint)
	w.Setenv("GCS_ENDPOINT_URL", endpoint)
	w.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

func (l *lab) make(bucket string) {
	_, err := l.s3.CreateBucket(l.t.Context(), &s3.CreateBucketInput{Bucket: &bucket})
	require.NoError(l.t, err)
}

func (l *lab) exists(bucket string) bool {
	_, err := l.s3.HeadBucket(l.t.Context(), &s3.HeadBucketInput{Bucket: &bucket})
	return err == nil
}

func (l *lab) put(bucket, key, content string) {
	_, err := l.s3.PutObject(l.t.Context(), &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader(content)})
	require.NoError(l.t, err)
}

// get is empty if there is no such object.
func (l *lab) get(bucket, key string) string {
	reply, err := l.s3.GetObject(l.t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	require.NoError(l.t, err)
	return string(content)
}

func (l *lab) keys(bucket string) (keys []string) {
	reply, err := l.s3.ListObjectsV2(l.t.Context(), &s3.ListObjectsV2Input{Bucket: &bucket})
	require.NoError(l.t, err)
	for _, o := range reply.Contents {
		keys = append(keys, *o.Key)
	}
	return keys
}

// launch runs a task on a cluster of this machine.
func (l *lab) launch(cluster, task string) harness.Result {
	return l.Try("launch", "-y", "-c", cluster, "--infra", "local", l.Write(cluster+".yaml", task))
}

func (l *lab) succeeds(r harness.Result) string {
	l.t.Helper()
	require.Zero(l.t, r.Code, r.String())
	return r.String()
}

func (l *lab) fails(r harness.Result, text string) {
	l.t.Helper()
	require.NotZero(l.t, r.Code, r.String())
	require.Contains(l.t, r.String(), text)
}

func (l *lab) storage() []rest.Storage { return harness.JSON[[]rest.Storage](l.World, "storage", "ls") }
