//go:build sites

package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

func TestAClustersLife(t *testing.T) {
	l := newLab(t)
	l.Write("greeting", "hello from the workdir\n")
	launch := l.Run(small("launch", "-c", "My_Dev", "--workdir", ".", `cat greeting; echo "$IMAGE_NAME $PATH"; echo kept >~/file`)...)
	require.Contains(t, launch.Stdout, "hello from the workdir")
	require.Contains(t, launch.Stdout, "busybox /opt/busybox/bin:")
	require.Equal(t, domain.ClusterUp, l.Cluster("My_Dev").Status)
	log := l.Run("logs", "--provision", "My_Dev").Stdout
	require.Contains(t, log, "kubectl --context admin --namespace "+l.ns+" create")
	require.Regexp(t, "Pods are running|Waiting for nodes: ", log, "a start is timed or, if it is slow, explained")
	for _, call := range []string{"kubectl create", "watch pods", "post pods/exec"} {
		require.Positive(t, l.Scrape().Sum("aloft_scheduler_call_seconds_count", "scheduler=kubernetes", "call="+call, "outcome=ok"), call)
	}

	// A new server finds the pod, and the pod has gone on without one.
	l.KillServer()
	require.Contains(t, l.Exits(domain.ExitFailed, "exec", "My_Dev", "cat ~/file; exit 7").Stdout, "kept")
	require.Equal(t, 7, *l.Job("My_Dev", 2).ExitCode)
	pod := l.pods()[0]
	require.Regexp(t, `^my-dev-[0-9a-f]{8}-head$`, pod)
	l.Until("the pod's own output", func() bool { return strings.Contains(l.kubectl("logs", pod), "hello from the workdir") })

	for _, stop := range [][]string{{"stop", "-y", "My_Dev"}, {"autostop", "-y", "-i", "5", "My_Dev"}, small("launch", "-c", "other", "-i", "5", "true")} {
		require.Contains(t, l.Exits(1, stop...).Stderr, "cannot be stopped")
	}
	require.Equal(t, []string{pod}, l.pods())

	l.kubectl("delete", "pod", pod, "--wait=false")
	l.AwaitCluster("My_Dev", domain.ClusterInit)
	require.Equal(t, "Lost its nodes: pod "+pod+" was deleted. Its files went with them.", l.Cluster("My_Dev").LastEvent)
	l.Run("start", "-y", "My_Dev")
	l.Run("autostop", "-y", "-i", "0", "--down", "My_Dev")
	l.AwaitCluster("My_Dev", "")
	require.Empty(t, l.left())
}

// talk has rank 1 send rank 0 a line, with what each image has for that.
var talk = map[string]string{
	kubesite.Busybox: `set -- $SKYPILOT_NODE_IPS
if [ $SKYPILOT_NODE_RANK = 0 ]; then echo "heard $(nc -l -p 7000 </dev/null)"
else until echo "rank 1 at $2" | nc $1 7000 2>/dev/null; do sleep 0.1; done; fi`,
	kubesite.Debian: `set -- $SKYPILOT_NODE_IPS
if [ $SKYPILOT_NODE_RANK = 0 ]; then
  perl -MSocket -e 'socket S, PF_INET, SOCK_STREAM, 0; bind S, sockaddr_in 7000, INADDR_ANY; listen S, 1; accept C, S; print "heard ", <C>'
else until (echo "rank 1 at $2" >/dev/tcp/$1/7000) 2>/dev/null; do sleep 0.1; done; fi`,
}

// leastRole is the one in docs/kubernetes.md.
const leastRole = `{apiVersion: v1, kind: List, items: [
 {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: aloft}, rules: [
  {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]},
  {apiGroups: [""], resources: [pods/exec], verbs: [create, get]},
  {apiGroups: [""], resources: [pods/log], verbs: [get]}]},
 {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: aloft},
  roleRef: {kind: Role, name: aloft, apiGroup: rbac.authorization.k8s.io}, subjects: [{kind: User, name: tenant}]}]}`

// asTenant makes that context the current one, with nothing but the given role.
func (l *lab) asTenant(role string) {
	l.kubectl("delete", "rolebinding", "tenant")
	l.apply(role)
	l.Spawn(l.Command(l.site.KubectlPath, "config", "use-context", "tenant")).Exits(0)
}

func TestRanksTalkAcrossNodes(t *testing.T) {
	t.Parallel()
	for image, script := range talk {
		t.Run(strings.TrimPrefix(image, "localhost/"), func(t *testing.T) {
			l := newLab(t)
			l.asTenant(leastRole)
			l.settings(`  pod_config: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: kubernetes.io/hostname, labelSelector: {}}]}}}}` + "\n")
			launch := l.Run(small("launch", "-c", "pair", "--num-nodes", "2", "--image-id", "docker:"+image, script)...)
			var nodes, ips [2]string
			_, err := fmt.Sscan(l.kubectl("get", "pods", "--output=jsonpath={.items[*].spec.nodeName} {.items[*].status.podIP}"), &nodes[0], &nodes[1], &ips[0], &ips[1])
			require.NoError(t, err)
			require.NotEqual(t, nodes[0], nodes[1])
			require.Contains(t, launch.Stdout, "heard rank 1 at "+ips[1])
			l.Run("down", "-y", "pair")
			require.Empty(t, l.left())
		})
	}
}

func TestABareImageInARestrictedNamespace(t *testing.T) {
	l := newLab(t)
	l.site.Kubectl("label", "namespace", l.ns, "pod-security.kubernetes.io/enforce=restricted")
	l.asTenant(leastRole)
	l.settings("  pod_config: {spec: {containers: [{securityContext: {readOnlyRootFilesystem: true}}]}}\n")
	l.Write("input", "synced\n")
	out := l.Run(small("launch", "-c", "bare", "--num-nodes", "2", "--workdir", ".", "--image-id", "docker:"+kubesite.Bare,
		`cat input >${TMPDIR:-/tmp}/x; cat ${TMPDIR:-/tmp}/x /proc/self/status; echo "in $IMAGE_NAME"; ! command -v sleep && ! (: >/x) 2>/dev/null`)...).Stdout
	require.Equal(t, 2, strings.Count(out, "synced"), out)
	require.Contains(t, out, "in bare")
	require.Regexp(t, `Uid:\s+[1-9]`, out)
}

func TestAGatewayThatRefusesSPDY(t *testing.T) {
	l := newLab(t)
	upstream, err := clientcmd.BuildConfigFromFlags("", l.kubeconfig)
	require.NoError(t, err)
	secure, err := rest.TLSConfigFor(upstream)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: kubesite.API})
	proxy.Transport = &http.Transport{TLSClientConfig: secure}
	var refusals atomic.Int32
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Upgrade"), "SPDY") {
			refusals.Add(1)
			http.Error(w, "upgrade_failed", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer gateway.Close()
	defer l.StopServer() // its watch would hold the gateway open
	text, err := os.ReadFile(l.kubeconfig)
	require.NoError(t, err)
	l.Write(l.kubeconfig, strings.Replace(string(text), "https://"+kubesite.API, gateway.URL, 1))

	require.Contains(t, l.Run(small("launch", "-c", "dev", "echo through")...).Stdout, "through")
	require.Positive(t, refusals.Load())
	l.Run("down", "-y", "dev")
}
