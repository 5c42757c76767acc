//go:build sites

package kube_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

// reconfigure runs `kubectl config` on the lab's own kubeconfig.
func (l *lab) reconfigure(args ...string) {
	l.t.Helper()
	out, err := l.Command(l.site.KubectlPath, append([]string{"--kubeconfig", l.kubeconfig, "config"}, args...)...).CombinedOutput()
	require.NoError(l.t, err, string(out))
}

// refusal is what a dry run says that must fail.
func (l *lab) refusal(args ...string) string {
	l.t.Helper()
	return l.Exits(1, append([]string{"launch", "--dryrun"}, args...)...).Stderr
}

func get[V any](l *lab, path string) V {
	l.t.Helper()
	return harness.Decode[V](l.t, l.Call(http.MethodGet, path, nil, rest.HeaderPrefer, rest.PreferWait))
}

func TestBrokenContextsGetTheirCausesAndHoldUpNoOther(t *testing.T) {
	l := newLab(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0") // accepts, and says nothing
	require.NoError(t, err)
	defer silent.Close()
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	for name, at := range map[string]net.Listener{"silent": silent, "closed": closed} {
		l.reconfigure("set-cluster", name, "--server=https://"+at.Addr().String())
		l.reconfigure("set-context", name, "--cluster="+name, "--user=admin")
	}
	l.reconfigure("set-credentials", "expired", "--token=stale")
	l.reconfigure("set-context", "expired", "--cluster=kube-site", "--user=expired")
	l.reconfigure("set-context", "stranger", "--cluster=kube-site", "--user=tenant", "--namespace=default")
	l.reconfigure("set-context", "lost", "--cluster=kube-site", "--user=admin", "--namespace=no-such")
	l.settings("  allowed_contexts: [silent, closed, expired, admin]\n")

	plan := l.Run("launch", "--dryrun", "--infra", "k8s").Stdout
	require.Regexp(t, `1 +kubernetes/admin `, plan)
	require.Contains(t, plan, "Skipping kubernetes/silent: it has not answered", "rather than that its time ran out")
	require.Contains(t, l.refusal("--infra", "k8s/tenant"), "add it to kubernetes.allowed_contexts")
	require.Contains(t, l.refusal("--infra", "k8s/nope"), "there is no Kubernetes context")

	l.settings("  allowed_contexts: [closed, expired, stranger, lost, gone, admin, tenant]\n")
	said := l.Run("check", "k8s").Stdout
	for _, want := range []string{
		`✗ kubernetes/closed: cannot reach .*connection refused`,
		`✗ kubernetes/expired: the credential .* has expired or is not accepted`,
		`✗ kubernetes/stranger: forbidden .*cannot create resource "pods"`,
		`✗ kubernetes/lost: .* has no namespace no-such`,
		`✗ kubernetes/gone: there is no Kubernetes context`,
		`✓ kubernetes/admin: namespace ` + l.ns + `; .*H100:8; .*A100-80GB:4`,
		`✓ kubernetes/tenant: namespace ` + l.ns + `; capacity unknown`,
	} {
		require.Regexp(t, want, said)
	}
	require.Len(t, get[[]string](l, "/all_contexts"), 7)

	l.settings("  allowed_contexts: [closed]\n")
	require.Contains(t, l.Exits(1, small("launch", "-y", "true")...).Stderr, "cannot reach the Kubernetes context closed")
	require.Regexp(t, `(?s)Skipping kubernetes/closed.*1 +local `, l.Run("launch", "--dryrun").Stdout, "a task that names no place goes on")
}

func TestAMissingKubectlIsNamed(t *testing.T) {
	l := newLab(t)
	require.NoError(t, os.Remove(l.Path("bin", "kubectl")))
	l.Setenv("PATH", l.Path("bin"))
	require.Contains(t, l.Run("check", "k8s").Stdout, "kubectl is not on the server's PATH")
	require.Contains(t, l.Exits(1, small("launch", "-y", "true")...).Stderr, "kubectl is not on the server's PATH")
}

func TestAnImpossibleRequestSaysWhatWouldFit(t *testing.T) {
	l := newLab(t)
	l.settings("  allowed_contexts: all\n")
	require.Regexp(t, `no node has that GPU .*H100:8; .*A100-80GB:4`, l.refusal("--infra", "k8s/admin", "--gpus", "B200"))
	require.Contains(t, l.refusal("--infra", "k8s/admin", "--gpus", "H100:9"), "no node is that large")
	require.Contains(t, l.refusal("--infra", "k8s/admin", "--gpus", "A100:2", "--cpus", "0.1", "--num-nodes", "3"), "room for 2 such pods, not 3")
	require.Contains(t, l.refusal("--infra", "k8s/tenant", "--gpus", "80GB+"), "name a model")
	require.Regexp(t, `(?s)A100-80GB:1.*H100:1`, l.Run("launch", "--dryrun", "--infra", "k8s/admin", "--gpus", "80GB+").Stdout)

	l.kubectl("create", "quota", "team", "--hard=requests.nvidia.com/gpu=2,limits.memory=64Gi")
	l.Run("check", "k8s")
	require.Contains(t, l.refusal("--infra", "k8s/tenant", "--gpus", "H100:3"), "requests.nvidia.com/gpu=2 in all, and this takes 3")
	require.Regexp(t, `limits:\s+cpu: "2"\s+memory: 2Gi`, l.Run("launch", "--dryrun", "-v", "--infra", "k8s/tenant").Stdout, "the quota calls for limits")
}

// It has the site to itself, since it counts what is free.
func TestGPUsAreCountedAndFoundWithoutSeeingNodes(t *testing.T) {
	l := soleLab(t)
	l.settings("  allowed_contexts: all\n")
	l.Run(append(small("launch", "-y", "-c", "dev", "--gpus", "A100:3"), "--infra", "k8s/tenant")...)
	require.Equal(t, "node1", l.kubectl("get", "pods", "--output=jsonpath={.items[*].spec.nodeName}"))

	shown := l.Run("show-gpus", "--infra", "k8s").Stdout
	for _, want := range []string{`kubernetes/admin +A100-80GB +1, 2, 4 +1 of 4`, `kubernetes/admin +H100 +1, 2, 4, 8 +8 of 8`, `kubernetes/tenant +unknown`, `node1 .*Ready`} {
		require.Regexp(t, want, shown)
	}
	require.JSONEq(t, `[["admin", [["A100-80GB", [1, 2, 4], 4, 1]]]]`,
		string(harness.Ask[json.RawMessage](l.World, "/realtime_kubernetes_gpu_availability", rest.KubernetesBody{NameFilter: "A100"})))

	info := func(context, version string) rest.KubernetesNodes {
		return harness.Decode[rest.KubernetesNodes](t, l.Call(http.MethodPost, "/kubernetes_node_info", rest.KubernetesBody{Context: context},
			rest.HeaderPrefer, rest.PreferWait, rest.HeaderAPIVersion, version))
	}
	node := info("", "53").Nodes["node1"]
	require.Equal(t, []any{"A100-80GB", 4, 1, "10.77.2.11", true}, []any{*node.GPU, node.Total.GPUs, node.Free.GPUs, *node.IP, *node.Ready})
	require.Less(t, *node.FreeCPUs, *node.CPUs)
	require.Nil(t, info("admin", "25").Nodes["node1"].CPUs)
	require.NotNil(t, info("admin", "25").Nodes["node1"].Ready)
	require.Nil(t, info("admin", "24").Nodes["node1"].Ready)
	require.Equal(t, rest.KubernetesNodes{Nodes: map[string]rest.KubernetesNode{}, Hint: "The capacity of the context tenant is unknown, as it may not list nodes."}, info("tenant", ""))

	status := get[[]json.RawMessage](l, "/status_kubernetes")
	var clusters []rest.KubernetesCluster
	require.NoError(t, json.Unmarshal(status[1], &clusters))
	require.Len(t, clusters, 1)
	require.Equal(t, []string{"dev", "UP", l.pods()[0]}, []string{clusters[0].Name, string(clusters[0].Status), clusters[0].NameOnCloud + "-head"})

	// Someone who may list nodes, but not the pods of others.
	l.apply(fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
  {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]},
  {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
   roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]},
  {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: viewer},
   roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: %[1]s}]}]}`, l.ns))
	defer l.kubectl("delete", "clusterrole,clusterrolebinding", l.ns)
	l.reconfigure("set", "users.admin.act-as", l.ns)
	require.Regexp(t, `H100 +1, 2, 4, 8 +unknown of 8`, l.Run("show-gpus", "--infra", "k8s/admin").Stdout)
}
