package services

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/test/harness"
)

const (
	seaweedRelease = "seaweedfs-4.18" // as in the script install
	bucketName     = "aloft"
	bucketKeyID    = "aloft-test"
)

// Bucket is an empty S3 bucket, served by SeaweedFS. If a test makes one named public, anyone may read that.
type Bucket struct {
	URL      string // s3://NAME
	Endpoint string

	t           harness.T
	dir, secret string
	ports       []string  // as flags
	server      *exec.Cmd // nil while it is down
}

// StartBucket starts a server that lasts until the test ends.
func StartBucket(t harness.T) *Bucket {
	t.Helper()
	dir, err := os.MkdirTemp("", "aloft-bucket-")
	require.NoError(t, err)
	b := &Bucket{URL: "s3://" + bucketName, t: t, dir: dir, secret: rand.Text()}
	t.Cleanup(b.close)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), fmt.Appendf(nil,
		`{"identities": [{"name": "aloft", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]},
			{"name": "anonymous", "actions": ["Read:public", "List:public"]}]}`,
		bucketKeyID, b.secret), 0o600))
	b.choosePorts()
	b.Start()
	return b
}

func (b *Bucket) choosePorts() {
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{part + ".port", part + ".port.grpc"} {
			free, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(b.t, err)
			defer free.Close() // held until all are chosen, so that they differ
			b.ports = append(b.ports, fmt.Sprintf("-%s=%d", flag, free.Addr().(*net.TCPAddr).Port))
			if flag == "s3.port" {
				b.Endpoint = "http://" + free.Addr().String()
			}
		}
	}
}

// Settings returns the section blobs, for a folder of the bucket.
func (b *Bucket) Settings(prefix string) config.Blobs {
	return config.Blobs{URL: b.URL + "/" + prefix, Endpoint: b.Endpoint}
}

// Env returns the variables, as NAME=VALUE, by which a process may use the bucket.
func (b *Bucket) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + bucketKeyID, "AWS_SECRET_ACCESS_KEY=" + b.secret, "AWS_ENDPOINT_URL_S3=" + b.Endpoint, "AWS_EC2_METADATA_DISABLED=true"}
}

// Client returns a way to the bucket that is not Aloft's.
func (b *Bucket) Client() *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &b.Endpoint, UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(bucketKeyID, b.secret, ""),
	})
}

// Start starts the server again after [Bucket.Kill], with the same port and data, and waits until it stores a blob.
func (b *Bucket) Start() {
	b.t.Helper()
	require.Nil(b.t, b.server, "SeaweedFS is running")
	cache, err := os.UserCacheDir()
	require.NoError(b.t, err)
	log, err := os.OpenFile(filepath.Join(b.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(b.t, err)
	defer log.Close()
	server := exec.Command(filepath.Join(cache, "aloft-ci", seaweedRelease, "bin", "weed"), append([]string{
		"-logtostderr", "server", "-dir=" + b.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}, b.ports...)...)
	server.Dir, server.Env, server.Stderr = b.dir, []string{"HOME=" + b.dir, "TMPDIR=" + b.dir, "AWS_EC2_METADATA_DISABLED=true"}, log
	require.NoError(b.t, server.Start(), "SeaweedFS is missing; run test/services/install")
	b.server = server
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(50 * time.Millisecond) {
		if err = b.try(); err == nil {
			return
		}
		require.True(b.t, time.Now().Before(deadline), "SeaweedFS does not work: %v", err)
	}
}

func (b *Bucket) try() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	client, name, key := b.Client(), new(bucketName), new(".ready")
	_, _ = client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: name}) // it may be there already
	_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: name, Key: key, Body: strings.NewReader("ready")})
	return err
}

// Kill ends the server as a crash would.
func (b *Bucket) Kill() {
	if b.server != nil {
		_ = b.server.Process.Kill()
		_ = b.server.Wait()
		b.server = nil
	}
}

// Pause makes the server hang: connections stay open, and nothing answers.
func (b *Bucket) Pause() { _ = b.server.Process.Signal(syscall.SIGSTOP) }

// Resume undoes [Bucket.Pause].
func (b *Bucket) Resume() { _ = b.server.Process.Signal(syscall.SIGCONT) }

func (b *Bucket) close() {
	b.Kill()
	if log, _ := os.ReadFile(filepath.Join(b.dir, "log")); b.t.Failed() {
		b.t.Logf("The end of SeaweedFS's log:\n%s", log[max(0, len(log)-4000):])
	}
	_ = os.RemoveAll(b.dir)
}
