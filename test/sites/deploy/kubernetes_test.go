//go:build sites

package deploy

import (
	"crypto/rand"
	"encoding/hex"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

// installation is deploy/kubernetes on the site.
type installation struct {
	t    *testing.T
	site *kubesite.Site
}

func (in installation) kubectl(args ...string) string {
	in.t.Helper()
	return in.site.Kubectl(append([]string{"--namespace", "aloft"}, args...)...)
}

// install follows docs/deploy.md, and changes only the image of tasks.
func (in installation) install() {
	t := in.t
	db, temporal, bucket := services.StartPostgres(t, "fsync=off"), services.StartTemporal(t), services.StartBucket(t)
	endpoint, err := url.Parse(bucket.Endpoint)
	require.NoError(t, err)
	env := strings.Join(append(bucket.Env(), "ALOFT_BLOBS_URL="+bucket.URL, "ALOFT_DATABASE_URL="+db.URL, "ALOFT_TEMPORAL_ADDRESS="+temporal.Address), "\n")
	for _, address := range []string{db.Address, temporal.Address, endpoint.Host} {
		env = strings.ReplaceAll(env, address, in.site.Offer(address))
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails

	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(inRepo(t, "deploy/kubernetes"))))
	for name, text := range map[string]string{
		"secret.key": hex.EncodeToString(key), "services.env": env, "admin.env": "ALOFT_INITIAL_ADMIN=ada:" + adminPassword,
		"config.yaml": read(t, filepath.Join(dir, "config.yaml")) + "  image: " + kubesite.Busybox + "\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	in.kubectl("wait", "--for=delete", "--timeout=2m", "namespace/aloft", "namespace/aloft-jobs") // an earlier run's
	t.Cleanup(in.remove)
	in.site.Kubectl("apply", "--warnings-as-errors", "--kustomize", dir)
	in.kubectl("wait", "--for=condition=complete", "--timeout=3m", "job/aloft-setup")
	in.awaitRollout()
}

func (in installation) awaitRollout() {
	in.t.Helper()
	in.kubectl("rollout", "status", "--timeout=3m", "deployment/aloft-api", "deployment/aloft-worker")
}

func (in installation) remove() {
	if in.t.Failed() {
		for _, args := range [][]string{{"get", "pods,events"}, {"logs", "--selector=app.kubernetes.io/name=aloft", "--prefix", "--tail=30"}} {
			out, err := in.site.Try(append(args, "--namespace", "aloft")...)
			in.t.Logf("%s\n%v", out, err)
		}
	}
	in.kubectl("delete", "namespace", "aloft", "aloft-jobs", "--ignore-not-found", "--wait=false")
}

const adminPassword = "correct-horse"

func tryManifests(t *testing.T, image string) {
	in := installation{t, kubesite.Get(t)}
	in.site.Share()
	in.site.Load(image)
	in.install()
	require.Equal(t, "2 2", in.kubectl("get", "deployments", "--output=jsonpath={.items[*].status.readyReplicas}"))

	w := harness.New(t)
	service := in.site.Reach(in.kubectl("get", "service/aloft-api", "--output=jsonpath={.spec.clusterIP}:{.spec.ports[0].port}"))
	login := w.StartOnTerminal("api", "login", "-e", "http://"+service, "--username", "ada")
	login.Expect("assword")
	login.Send(adminPassword + "\r")
	login.Exits(0)
	check := w.Run("check", "k8s")
	require.Contains(t, check.Stdout, "namespace aloft-jobs")
	require.NotContains(t, check.Stderr, "may not")

	w.Write("sent.txt", "by way of the bucket\n")
	task := w.Write("task.yaml", "workdir: .\nrun: cat sent.txt; until [ -e /tmp/go ]; do sleep 0.1; done; echo the end\n")
	launch := w.Start("launch", "-y", "-c", "dev", "--infra", "k8s/in-cluster", "--cpus", "0.05", "--memory", "0.1", task)
	launch.Expect("by way of the bucket")
	pod := in.site.Kubectl("--namespace", "aloft-jobs", "get", "pods", "--output=jsonpath={.items[*].metadata.name}")

	// The log, and then a shell, go through processes that the launch never met.
	old := strings.Fields(in.kubectl("get", "pods", "--selector=app.kubernetes.io/component in (api,worker)", "--output=name"))
	require.Len(t, old, 4)
	in.kubectl("rollout", "restart", "deployment/aloft-api", "deployment/aloft-worker")
	in.awaitRollout()
	in.kubectl(append([]string{"wait", "--for=delete", "--timeout=3m"}, old...)...)
	shell := w.Command("ssh", "-F", filepath.Join(w.AloftHome, "ssh_config"), "dev", "hostname; touch /tmp/go")
	require.Equal(t, pod+"\n", w.Spawn(shell).Exits(0).Stdout)
	launch.Expect("the end")
	require.Equal(t, 1, strings.Count(launch.Exits(0).Stdout, "by way of the bucket"))

	w.Run("down", "-y", "dev")
	in.site.Kubectl("--namespace", "aloft-jobs", "wait", "--for=delete", "--timeout=3m", "pod/"+pod)
	require.Equal(t, "1 1", in.kubectl("get", "poddisruptionbudgets", "--output=jsonpath={.items[*].status.disruptionsAllowed}"))
	answer, _ := in.site.Try("auth", "can-i", "create", "pods", "--namespace", "aloft", "--as", "system:serviceaccount:aloft:aloft-worker")
	require.Equal(t, "no", answer, "a task could mount the key")
}
