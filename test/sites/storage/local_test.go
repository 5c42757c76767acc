//go:build sites

package storage

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/agent/home"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

func TestBucketsOnThisMachine(t *testing.T) {
	t.Parallel()
	server := services.StartBucket(t)
	l := newLab(t, server, server.Endpoint)
	l.put("aloft", "set/a.txt", "alpha\n")
	l.put("aloft", "set/deep/b c+d%20é&.txt", "beta\n")
	l.put("aloft", "settle", "not in the prefix\n")
	l.StartServer()
	for _, step := range []func(*lab){refusals, copies, namedStores, othersBuckets, poolJobs, mounts} {
		step(l)
	}
	l.Write(filepath.Join(l.Home, ".aws", "credentials"), "")
	l.RequireInNoFile(l.secret)
}

func refusals(l *lab) {
	for text, task := range map[string]string{
		"there is no bucket s3://missing":            "file_mounts: {~/d: s3://missing/x}",
		"there is nothing at s3://aloft/se;":         "file_mounts: {~/d: s3://aloft/se}",
		"refuses the credentials":                    "{file_mounts: {~/d: s3://aloft}, secrets: {AWS_ACCESS_KEY_ID: " + l.keyID + ", AWS_SECRET_ACCESS_KEY: not-the-key}}",
		"no credentials were given; set GCS_ACCESS_": "file_mounts: {~/d: gs://aloft}",
		"cannot be mounted; use mode: COPY":          "file_mounts: {~/d: {source: s3://aloft/settle}}",
		"there is no bucket s3://never-made":         "file_mounts: {~/d: {name: never-made, mode: COPY}}",
	} {
		r := l.launch("refused", task)
		l.fails(r, text)
		require.NotContains(l.t, r.String(), "Provision")
	}
	l.fails(l.Try("jobs", "launch", "-y", "--infra", "local", "--env", "ALOFT_CHECKPOINT_BUCKET=s3://missing", "true"), "there is no bucket s3://missing")
	require.Equal(l.t, domain.TaskFailedPrechecks, l.Tasks(1)[0].Status)
	require.Empty(l.t, harness.JSON[[]rest.Cluster](l.World, "status"))
	require.Empty(l.t, l.storage())
	require.False(l.t, l.exists("missing"))
}

func copies(l *lab) {
	l.make("public")
	l.put("public", "open", "to all\n")
	const task = `
num_nodes: 2
file_mounts: {~/set: s3://aloft/set/, ~/in/one: s3://aloft/set/a.txt, open: gs://public}
setup: cat ~/in/one
run: cat ~/set/deep/* ~/set/a.txt open/open; echo "[$(ls ~/set | xargs)]"`
	out := l.succeeds(l.launch("copy", task))
	for _, want := range []string{"alpha", "beta", "to all", "[a.txt deep]", "copied s3://aloft/set to ~/set: 2 of 2 files"} {
		require.Equal(l.t, 2, min(2, strings.Count(out, want)), "%s in %s", want, out)
	}
	l.put("aloft", "set/a.txt", "ALPHA\n")
	out = l.succeeds(l.launch("copy", task))
	require.Contains(l.t, out, "~/set: 1 of 2 files")
	require.Contains(l.t, out, "ALPHA")
	l.Run("down", "-y", "copy")
}

func namedStores(l *lab) {
	large := make([]byte, 70<<20) // three parts, each way
	_, _ = rand.Read(large)
	l.Write("data/large", string(large))
	l.Write("data/sub/small", "small")
	l.Write("notes.txt", "notes")
	const task = `
file_mounts:
  ~/kept: {name: kept, source: ./data, mode: COPY}
  ~/brief: {name: brief, source: [./data/sub, notes.txt], store: s3, persistent: false, mode: COPY}
run: sha256sum ~/kept/large; cd ~/brief; echo "[$(find . -type f | sort | xargs)]"`
	out := l.succeeds(l.launch("named", task))
	require.Contains(l.t, out, fmt.Sprintf("%x", sha256.Sum256(large)))
	require.Contains(l.t, out, "[./notes.txt ./sub/small]")
	require.Contains(l.t, l.succeeds(l.launch("named", task)), "s3://kept: 0 new files")
	rows := l.storage()
	require.Len(l.t, rows, 2)
	require.Equal(l.t, rest.Storage{
		Name: "kept", LaunchedAt: rows[1].LaunchedAt, Store: []string{"S3"}, LastUse: rows[1].LastUse, Status: "READY",
		Endpoint: *l.s3.Options().BaseEndpoint, Persistent: true, CreatedByAloft: true,
	}, rows[1])
	l.fails(l.Try("storage", "delete", "-y", "kept"), "in use by cluster named")
	require.True(l.t, l.exists("brief"))

	l.Run("down", "-y", "named")
	l.Until("the store that is not persistent to go", func() bool { return len(l.storage()) == 1 })
	require.False(l.t, l.exists("brief"))
	require.True(l.t, l.exists("kept"))
	l.Run("storage", "delete", "-y", "k*")
	require.False(l.t, l.exists("kept"))
	require.Empty(l.t, l.storage())
}

func othersBuckets(l *lab) {
	l.succeeds(l.launch("others", `
file_mounts:
  ~/a: {name: aloft, source: notes.txt, mode: COPY}
  ~/b: {name: reborn, source: notes.txt, mode: COPY}`))
	l.Run("down", "-y", "others")
	marker := l.get("reborn", domain.StoreMarker)
	for _, key := range l.keys("reborn") {
		_, err := l.s3.DeleteObject(l.t.Context(), &s3.DeleteObjectInput{Bucket: new("reborn"), Key: &key})
		require.NoError(l.t, err)
	}
	_, err := l.s3.DeleteBucket(l.t.Context(), &s3.DeleteBucketInput{Bucket: new("reborn")})
	require.NoError(l.t, err)
	l.make("reborn")
	l.put("reborn", domain.StoreMarker, marker)
	l.put("reborn", "theirs", "precious")

	require.Contains(l.t, l.Run("storage", "delete", "-y", "-a").String(), "left alone")
	require.Empty(l.t, l.storage())
	require.Equal(l.t, "precious", l.get("reborn", "theirs"))
	require.Equal(l.t, "notes", l.get("aloft", "notes.txt"))
}

func poolJobs(l *lab) {
	l.Run("jobs", "pool", "apply", "-y", "-p", "warm", l.Write("pool.yaml", "{pool: {workers: 1}, resources: {infra: local}, file_mounts: {~/set: s3://aloft/set}}"))
	launch := func(bucket string) harness.Result {
		return l.Try("jobs", "launch", "-y", "--pool", "warm", "--env", "ALOFT_CHECKPOINT_BUCKET="+bucket, "cp ~/set/deep/* $ALOFT_CHECKPOINT_DIR")
	}
	require.Contains(l.t, l.succeeds(launch("s3://aloft/runs")), "saved $ALOFT_CHECKPOINT_DIR")
	r := launch("s3://missing")
	l.fails(r, "there is no bucket s3://missing")
	require.Contains(l.t, r.String(), domain.TaskFailedPrechecks)
	l.Run("jobs", "pool", "down", "-y", "warm")
}

// canMount tries rclone without Aloft, since a machine may have /dev/fuse and still refuse to mount.
func canMount(l *lab) bool {
	point := l.Path("probe")
	require.NoError(l.t, os.Mkdir(point, 0o700))
	rclone := exec.Command(l.Path("bin", "rclone"), "mount", ":memory:", point, "--config", os.DevNull)
	rclone.Env = l.Env()
	require.NoError(l.t, rclone.Start())
	var ended atomic.Bool
	go func() {
		_ = rclone.Wait()
		ended.Store(true)
	}()
	l.Until("rclone to mount or to give up", func() bool { return ended.Load() || home.Attached(point) })
	mounted := !ended.Load()
	_ = rclone.Process.Kill() // it may have ended
	l.Until("rclone to end", ended.Load)
	_ = exec.Command("fusermount3", "-uz", point).Run() // it fails if nothing is mounted
	return mounted
}

func mounts(l *lab) {
	cache, err := os.UserCacheDir()
	require.NoError(l.t, err)
	require.NoError(l.t, os.Symlink(filepath.Join(cache, "aloft-ci", "rclone-1.73.3", "bin", "rclone"), l.Path("bin", "rclone")))
	if !canMount(l) {
		l.t.Log("only the refusal is tried, since this machine has no usable FUSE")
		l.fails(l.launch("mount", "file_mounts: {~/live: {source: s3://aloft/set}}"), "use mode: COPY")
		return
	}
	out := l.succeeds(l.launch("mount", `
file_mounts:
  ~/live: {source: s3://aloft/set}
  ~/cached: {name: outputs, mode: MOUNT_CACHED}
  ~/fixed: {source: s3://aloft, config: {mount: {read_only: true}}}
run: |
  cat ~/live/deep/*; echo direct > ~/live/new; echo later > ~/cached/first
  touch ~/fixed/x || echo "[$(ls -A ~/cached/)] is all"`))
	require.Contains(l.t, out, "beta")
	require.Contains(l.t, out, "[first] is all")
	require.Equal(l.t, "direct\n", l.get("aloft", "set/new"))
	require.Equal(l.t, "later\n", l.get("outputs", "first"), "a job ends after its files have arrived")
	l.Run("exec", "mount", "echo again > ~/cached/second")
	require.Equal(l.t, "again\n", l.get("outputs", "second"))
	for _, p := range l.Processes() {
		require.NotContains(l.t, strings.Join(p.Args, " "), l.secret)
	}

	l.Run("exec", "mount", `rm -rf "${TMPDIR:?}"/*mount*`)
	l.fails(l.launch("mount", "file_mounts: {~/live: s3://public}"), "would go into the bucket")
	l.fails(l.launch("mount", "file_mounts: {~/live/in: ./data/sub}"), "would go into the bucket")
	require.Empty(l.t, l.get("aloft", "set/open")+l.get("aloft", "set/in/small"))

	l.Run("down", "-y", "mount")
	table, err := os.ReadFile("/proc/self/mounts")
	require.NoError(l.t, err)
	require.NotContains(l.t, string(table), l.Root)
	require.Equal(l.t, "direct\n", l.get("aloft", "set/new"), "deleting the cluster's home leaves the bucket alone")
}
