//go:build sites

package kube_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

// fails launches a cluster that must not come up, nor leave anything, and returns what the user is told.
func (l *lab) fails(args ...string) string {
	l.t.Helper()
	said := l.Exits(1, small(slices.Concat([]string{"launch", "-c", "dev"}, args, []string{"true"})...)...).Stderr
	require.Empty(l.t, l.left(), said)
	return said
}

// The site has no Kueue. The test does to the pods what that would.
func TestKueuesQueueDoesNotCountAsProvisioning(t *testing.T) {
	l := newLab(t)
	l.settings("  provision_timeout: 1\n  kueue: {local_queue_name: research}\n")
	admit := func(pod string) {
		l.kubectl("patch", "pod", pod, "--type=merge", `--patch={"spec": {"schedulingGates": null}}`)
	}
	launch := l.Start(small("jobs", "launch", "--num-nodes", "2", "echo admitted")...)
	launch.ExpectStderr("queued by Kueue in research")
	first := l.pods()
	time.Sleep(2 * time.Second)
	require.Equal(t, first, l.pods())

	// It is preempted while it starts.
	admit(first[0])
	l.kubectl("patch", "pod", first[1], "--subresource=status", `--patch={"status": {"conditions": [
		{"type": "TerminationTarget", "status": "True", "reason": "WorkloadEvictedDueToPreempted", "message": "to make room"}]}}`)
	l.kubectl("delete", "pod", first[1])
	launch.ExpectStderr("was evicted by Kueue (WorkloadEvictedDueToPreempted: to make room)")

	var second []string
	l.Until("new pods", func() bool { second = l.pods(); return len(second) == 2 && !slices.Contains(first, second[0]) })
	admit(second[0])
	admit(second[1])
	require.Equal(t, 2, strings.Count(launch.Exits(0).Stdout, "admitted"))
}

func TestPodsComeAllOrNone(t *testing.T) {
	l := newLab(t)
	l.asTenant(leastRole) // so nothing warns it that there are two nodes, or a quota
	l.settings(`  provision_timeout: 2
  pod_config: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}}}}` + "\n")
	said := l.fails("--num-nodes", "3")
	require.Contains(t, said, "Waiting for nodes: Unschedulable: 0/2 nodes are available")
	require.Contains(t, said, "raise kubernetes.provision_timeout")

	l.settings("")
	l.kubectl("create", "quota", "few", "--hard=pods=1")
	l.kubectl("wait", "--timeout=3m", "--for=jsonpath={.status.used.pods}=0", "quota/few")
	said = l.fails("--num-nodes", "2")
	require.Contains(t, said, "exceeded quota: few")
	require.Contains(t, said, "--retry-until-up")
}

func TestAPodThatPreemptsWaitsForItsVictim(t *testing.T) {
	l := newLab(t)
	l.kubectl("create", "priorityclass", l.ns, "--value=10")
	t.Cleanup(func() { l.kubectl("delete", "priorityclass", l.ns) })
	l.apply(`{apiVersion: v1, kind: Pod, metadata: {name: victim, labels: {role: victim}},
  spec: {terminationGracePeriodSeconds: 8, containers: [{name: deaf, image: "` + kubesite.Busybox + `", command: [sleep, "600"]}]}}`)
	l.kubectl("wait", "--timeout=3m", "--for=condition=Ready", "pod/victim")
	l.settings(`  provision_timeout: 3
  pod_config: {spec: {priorityClassName: ` + l.ns + `, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: kubernetes.io/os, labelSelector: {matchLabels: {role: victim}}}]}}}}` + "\n")
	require.Contains(t, l.Run(small("launch", "-c", "dev", "true")...).Stderr, "waiting for preempted pods to leave node")
}

func TestAnImageThatDoesNotCome(t *testing.T) {
	l := newLab(t)
	l.settings("  provision_timeout: 3\n")
	registry, err := net.Listen("tcp", kubesite.ThisHost+":0") // it answers nobody
	require.NoError(t, err)
	defer registry.Close()
	image := registry.Addr().String() + "/slow:1"
	launch := l.Start(small("launch", "-c", "dev", "--image-id", "docker:"+image, "true")...)
	launch.ExpectStderr(`Waiting for nodes: Pulling image "` + image)
	registry.Close()
	require.Regexp(t, "(ErrImagePull|ImagePullBackOff): .*check the image's name", launch.Exits(1).Stderr)
	require.Empty(t, l.left())
}

func TestAPodThatCannotTakeTheAgent(t *testing.T) {
	l := newLab(t)
	for program, words := range map[string]string{"sh": "StartError", "chmod": "chmod: Permission denied"} {
		l.settings(`  pod_config: {spec: {volumes: [{name: nothing, hostPath: {path: /dev/null}}],
    containers: [{volumeMounts: [{name: nothing, mountPath: /bin/` + program + "}]}]}}\n")
		said := l.fails("--image-id", "docker:"+kubesite.Bare)
		require.Contains(t, said, words)
		require.Contains(t, said, "the image needs sh, cat and chmod")
		require.NotContains(t, said, "--retry-until-up")
	}
}

func TestWhatAdmissionRefusesIsNamed(t *testing.T) {
	l := newLab(t)
	l.settings("  remote_identity: absent\n")
	require.Regexp(t, `serviceaccount "absent" not found.*correct remote_identity`, l.fails())

	l.settings("")
	l.apply(`{apiVersion: v1, kind: LimitRange, metadata: {name: large}, spec: {limits: [{type: Container, min: {cpu: 1}}]}}`)
	said := l.fails()
	require.Regexp(t, `minimum cpu usage per Container is 1.*change --cpus`, said)
	require.NotContains(t, said, "--retry-until-up")
}

func TestAKubercHasNoSay(t *testing.T) {
	l := newLab(t)
	l.Write(filepath.Join(filepath.Dir(l.kubeconfig), "kuberc"), `apiVersion: kubectl.config.k8s.io/v1beta1
kind: Preference
defaults: [{command: delete, options: [{name: interactive, default: "true"}]}]
`)
	l.Run(small("launch", "-c", "dev", "true")...)
	l.Run("down", "-y", "dev")
	require.Empty(t, l.left())
}

func TestRightsThatAreMissing(t *testing.T) {
	l := newLab(t)
	l.asTenant(strings.Replace(leastRole, "[pods/exec]", "[pods/attach]", 1))
	require.Regexp(t, `forbidden in the Kubernetes context tenant: .*"pods/exec"`, l.fails())
	l.apply(strings.Replace(leastRole, "[create, get, list,", "[get, list,", 1))
	require.Regexp(t, `(?i)forbidden.*create`, l.fails())
}

var clientKey = regexp.MustCompile(`client-certificate-data: .*\n\s*client-key-data: .*`)

func TestAContextThatCannotBeUsed(t *testing.T) {
	l := newLab(t)
	text, err := os.ReadFile(l.kubeconfig)
	require.NoError(t, err)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	closed.Close()
	good := string(text)
	expired, unreachable := clientKey.ReplaceAllString(good, "token: expired"), strings.Replace(good, kubesite.API, closed.Addr().String(), 1)
	l.Run(small("launch", "-c", "kept", untilTold, "-d")...)
	pods := l.pods()

	refused := func(words string) {
		t.Helper()
		require.Contains(t, l.Exits(1, small("launch", "-c", "dev", "true")...).Stderr, words)
		require.Equal(t, pods, l.pods())
	}
	l.Write(l.kubeconfig, expired)
	refused("has expired or is not accepted")
	require.Contains(t, l.Exits(1, "down", "-y", "kept").Stderr, "has expired or is not accepted")
	l.Write(l.kubeconfig, unreachable)
	refused("cannot reach the Kubernetes context admin")
	l.Run("down", "-y", "dev") // it has nothing there, so this needs no answer
	l.Write(l.kubeconfig, good)

	l.StopServer()
	l.Setenv("PATH", l.Path("nowhere"))
	refused("kubectl is not on the server's PATH")
	l.StopServer()
	l.PrependPath(l.Path("bin"))
	l.Run("down", "-y", "kept")
	require.Empty(t, l.left())
}

func TestTheSweepRemovesWhatAPurgeLeft(t *testing.T) {
	l := newLab(t)
	other := &lab{World: harness.New(t), t: t, site: l.site, ns: l.ns}
	l.site.Equip(other.World, l.ns)
	other.settings("")
	other.Run(small("launch", "-c", "dev", "true")...)
	l.Run(small("launch", "-c", "kept", "true")...)
	kept := l.pods()
	l.Run(small("launch", "-c", "dev", "true")...)

	text, err := os.ReadFile(l.kubeconfig)
	require.NoError(t, err)
	l.Write(l.kubeconfig, "")
	require.Contains(t, l.Run("down", "-y", "--purge", "dev").Stderr, "something of it may be left")
	require.Len(t, l.pods(), 3)

	l.Write(l.kubeconfig, string(text))
	l.StopServer()
	l.Config("api_server: {retention_interval_hours: 0.0003}\n")
	l.StartServer()
	l.Until("the orphan to go", func() bool { return len(l.pods()) == 2 })
	require.Equal(t, kept, l.pods())
	require.Equal(t, domain.ClusterUp, l.Cluster("kept").Status)
}
