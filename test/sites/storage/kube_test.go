//go:build sites

package storage

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

func TestBucketsBetweenSitesAndPeople(t *testing.T) {
	t.Parallel()
	site, server := kubesite.Get(t), services.StartBucket(t)
	site.Share()
	namespace, offered := site.Namespace(), "http://"+site.Offer(strings.TrimPrefix(server.Endpoint, "http://"))
	l := newLab(t, server, offered)
	site.Equip(l.World, namespace)
	l.Config(fmt.Sprintf("buckets: {endpoints: [%q]}", offered))
	l.put("aloft", "set/a.txt", "alpha\n")
	l.StartServer()

	resumesElsewhere(l)

	// Pods have no way to this machine's loopback. Nor have they rclone.
	task := l.Write("far.yaml", `
resources: {infra: k8s, cpus: 0.1, memory: 0.2, image_id: "docker:`+kubesite.Bare+`"}
file_mounts: {~/set: s3://aloft/set}
run: cat ~/set/a.txt`)
	out := l.Run("launch", "-y", "-c", "far", task, "--env", "AWS_ENDPOINT_URL="+server.Endpoint, "--env", "ALOFT_COPY_VIA_SERVER=1")
	require.Contains(t, out.Stdout, "alpha")
	l.fails(l.Try("launch", "-y", "-c", "far", l.Write("mount.yaml", "file_mounts: {~/m: {source: s3://aloft}}")), "use mode: COPY")
	l.Run("down", "-y", "far")

	// Someone who is no admin gets neither the server's keys nor its place in the network.
	bob := l.Person("bob", domain.RoleUser)
	l.equip(bob, server.Endpoint)
	l.fails(bob.Try("jobs", "launch", "-y", task), "list it under buckets.endpoints")
	raw := rest.JobsLaunchBody{Task: fmt.Sprintf("{envs: {AWS_ENDPOINT_URL: %q}, resources: {infra: local}, file_mounts: {~/s: s3://aloft/set}, run: cat ~/s/*}", offered)}
	launched := func(w *harness.World) rest.JobLaunched {
		return harness.Decode[rest.JobLaunched](t, w.Call(http.MethodPost, "/jobs/launch", raw, "Prefer", "wait"))
	}
	require.Contains(t, launched(bob).Reason, "no credentials were given")
	l.AwaitTask(launched(l.World).JobID, domain.TaskSucceeded)
}

func resumesElsewhere(l *lab) {
	id := l.Submit(l.Write("train.yaml", `
resources:
  cpus: 0.1
  memory: 0.2
  ordered: [{infra: local}, {infra: k8s, image_id: "docker:`+kubesite.Bare+`"}]
envs: {ALOFT_CHECKPOINT_BUCKET: s3://aloft/runs, ALOFT_CHECKPOINT_EVERY: 1s}
file_mounts: {~/set: s3://aloft/set}
run: |
  cd "$ALOFT_CHECKPOINT_DIR"
  if [ -e step ]; then echo "resumed at $(cat step) with $(cat ~/set/a.txt)"; echo 9 > step; exit; fi
  echo 7 > ../step; mv ../step step; sleep 600`))
	saved := func(part string) (keys []string) {
		return slices.DeleteFunc(l.keys("aloft"), func(key string) bool { return !strings.Contains(key, part) })
	}
	l.AwaitTask(id, domain.TaskRunning)
	l.Until("a save", func() bool { return len(saved("/saves/")) > 0 })
	clusters, err := filepath.Glob(filepath.Join(l.AloftHome, "clusters", "*"))
	require.NoError(l.t, err)
	require.Len(l.t, clusters, 1)
	name := filepath.Base(clusters[0])
	require.True(l.t, l.LoseNode(name[:strings.IndexByte(name, '-')], 0))

	l.AwaitTask(id, domain.TaskSucceeded)
	log := l.Run("jobs", "logs", strconv.Itoa(id)).String()
	require.Contains(l.t, log, "restored $ALOFT_CHECKPOINT_DIR from s3://aloft/runs, as attempt 1 saved it")
	require.Contains(l.t, log, "resumed at 7 with alpha")
	require.Empty(l.t, saved("/data/1-"))
	require.True(l.t, slices.ContainsFunc(saved("/data/"), func(key string) bool { return l.get("aloft", key) == "9\n" }))
}
