//go:build sites

package kube_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
)

func TestSettingsShapeThePod(t *testing.T) {
	l := newLab(t)
	l.kubectl("label", "namespace", l.ns, "pod-security.kubernetes.io/enforce=restricted")
	l.reconfigure("set-context", "tenant", "--namespace=default")
	l.settings(`  allowed_contexts: [tenant]
  image_pull_secrets: [hub]
  custom_metadata: {labels: {team: vision}}
  pod_config: {spec: {containers: [{env: [{name: A, value: site}, {name: B, value: site}]}]}}
  context_configs: {tenant: {namespace: ` + l.ns + `}}
`)
	l.Write("task.yaml", `
config:
  kubernetes:
    pod_config:
      spec:
        nodeSelector: {kubernetes.io/hostname: node2}
        volumes: [{name: dshm, emptyDir: {sizeLimit: 96Mi}}]
        containers: [{env: [{name: B, value: task}], securityContext: {readOnlyRootFilesystem: true}}]
run: |
  echo "$A $B uid=$(id -u) shm=$(df -m /dev/shm | awk 'END {print $2}')"
  touch /tmp/x && ! touch /etc/x`)
	require.Contains(t, l.Run("check", "k8s").Stdout, "at the restricted level")

	require.NotContains(t, l.Run(small("launch", "--dryrun", "task.yaml")...).Stdout, "kind: Pod")
	_, printed, _ := strings.Cut(l.Run(small("launch", "--dryrun", "-v", "task.yaml")...).Stdout, "\n---\n")
	require.Contains(t, l.site.Feed(printed, "create", "--dry-run=server", "--filename=-"), "-head created")
	require.Empty(t, l.left())

	require.Contains(t, l.Run(small("launch", "-y", "-c", "dev", "task.yaml")...).Stdout, "site task uid=1000 shm=96")
	require.Equal(t, "vision hub node2 50m", l.kubectl("get", "pods",
		"--output=jsonpath={.items[0].metadata.labels.team} {.items[0].spec.imagePullSecrets[0].name} {.items[0].spec.nodeName} {.items[0].spec.containers[0].resources.requests.cpu}"))
}

func TestABadPodConfigIsRefusedBeforeAnythingIsMade(t *testing.T) {
	l := newLab(t)
	l.kubectl("label", "namespace", l.ns, "pod-security.kubernetes.io/enforce=baseline")
	for patch, cause := range map[string]string{
		`{spec: {nodeselector: {a: b}}}`:                                        "config.kubernetes.pod_config: spec.nodeselector is not a field of a Pod",
		`{spec: {containers: [{volumeMounts: [{name: none, mountPath: /x}]}]}}`: `Not found: "none"`,
		`{spec: {hostPID: true}}`:                                               "violates PodSecurity",
		`{spec: {serviceAccountName: none}}`:                                    `serviceaccount "none" not found`,
	} {
		l.Write("task.yaml", "resources: {ports: 80}\nrun: echo hi\nconfig: {kubernetes: {pod_config: "+patch+"}}")
		require.Contains(t, l.Exits(1, small("launch", "-y", "task.yaml")...).Stderr, cause)
	}
	require.Empty(t, l.left())

	l.settings("  pod_config: {spec: {restartPolicy: Always}}\n")
	require.Regexp(t, `✗ .*config.yaml: kubernetes.pod_config: spec.restartPolicy is set by Aloft`, l.Run("check", "k8s").Stdout)
}

func TestPortsBecomeAService(t *testing.T) {
	l := newLab(t)
	l.settings("  allowed_contexts: [tenant]\n")
	l.Run(small("launch", "-y", "-d", "-c", "web", "--num-nodes", "2", "--ports", "8000-8001", `echo "rank $SKYPILOT_NODE_RANK" >index.html; httpd -f -p 8000`)...)
	require.Contains(t, l.Exits(1, "status", "--endpoints", "web").Stderr, "has no load balancer yet")

	// The site has no load balancers, so the test plays their controller.
	name, inner, _ := strings.Cut(l.kubectl("get", "services", "--output=jsonpath={.items[0].metadata.name} {.items[0].spec.clusterIP}"), " ")
	l.kubectl("patch", "service", name, "--subresource=status", "--type=merge", `--patch={"status": {"loadBalancer": {"ingress": [{"hostname": "web.invalid"}]}}}`)
	require.Equal(t, "8000: web.invalid:8000\n8001: web.invalid:8001\n", l.Run("status", "--endpoints", "web").Stdout)
	require.Equal(t, rest.Endpoints{8001: "web.invalid:8001"}, harness.Ask[rest.Endpoints](l.World, "/endpoints", []byte(`{"cluster": "web", "port": "8001"}`)))
	require.Contains(t, l.Exits(1, "status", "--endpoint", "22", "web").Stderr, "aloft port-forward web 22")
	require.Contains(t, l.Run(small("launch", "-y", "-c", "web", "--ports", "9000")...).Stderr, "was made without port 9000")

	l.settings("  allowed_contexts: [tenant]\n  ports: clusterip\n")
	fetch := `until timeout 2 wget -q -O - http://` + inner + `:8000; do sleep 0.2; done`
	require.Contains(t, l.Run(small("launch", "-y", "-c", "client", "--ports", "80", fetch)...).Stdout, "rank 0")
	require.Equal(t, l.kubectl("get", "services", "--field-selector=spec.type=ClusterIP", "--output=jsonpath={.items[*].spec.clusterIP}")+":80\n",
		l.Run("status", "--endpoint", "80", "client").Stdout)

	l.Run("down", "-y", "web", "client")
	require.Empty(t, l.left())
}
