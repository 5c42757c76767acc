package podspec

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/kube/kubenode"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func core() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "dev-head", Namespace: "lab", Labels: map[string]string{"aloft.run/rank": "0"}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "task", Command: []string{"sh", "-c", "wait"}, VolumeMounts: []corev1.VolumeMount{{Name: "aloft", MountPath: "/aloft"}}}},
			Volumes:       []corev1.Volume{{Name: "aloft", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		},
	}
}

// launch is all that goes into a shape.
type launch struct {
	settings config.KubeContext
	task     string
	gpus     float64
	mounts   []Mount
}

func (l launch) shape(t require.TestingT) (*Shape, error) {
	file, err := taskfile.Parse("task.yaml", []byte(l.task), task.Overrides{})
	require.NoError(t, err)
	return New(l.settings, &file.Tasks[0], domain.Placement{Nodes: file.Tasks[0].NumNodes, CPUs: 0.5, MemoryGB: 1.5, GPUs: l.gpus}, l.mounts...)
}

func (l launch) try(t require.TestingT, adjust ...func(*Shape)) (*corev1.Pod, error) {
	s, err := l.shape(t)
	if err != nil {
		return nil, err
	}
	for _, do := range adjust {
		do(s)
	}
	return s.Pod(core(), "dev")
}

func (l launch) pod(t *testing.T, adjust ...func(*Shape)) *corev1.Pod {
	pod, err := l.try(t, adjust...)
	require.NoError(t, err)
	return pod
}

func patched(podConfig string) launch {
	return launch{task: "config: {kubernetes: {pod_config: " + podConfig + "}}"}
}

func jsonOf(t *testing.T, text string) json.RawMessage {
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return data
}

func same[T any](t *testing.T, want string, got T) {
	t.Helper()
	data, err := json.Marshal(got)
	require.NoError(t, err)
	require.JSONEq(t, string(jsonOf(t, want)), string(data))
}

func TestAPlainPod(t *testing.T) {
	same(t, `
restartPolicy: Never
enableServiceLinks: false
containers:
- name: task
  image: python:3.12
  command: [sh, -c, wait]
  env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
  resources: {requests: {cpu: 500m, memory: 1536Mi}}
  volumeMounts: [{name: aloft, mountPath: /aloft}, {name: dshm, mountPath: /dev/shm}]
volumes: [{name: aloft, emptyDir: {}}, {name: dshm, emptyDir: {medium: Memory}}]
`, launch{}.pod(t).Spec)
}

func TestSettingsAndTheTaskOverThem(t *testing.T) {
	l := launch{
		settings: config.KubeContext{Image: "docker:base", PullSecrets: config.Names{"hub"}, RemoteIdentity: "theirs", Patches: []config.Patch{{
			Metadata: jsonOf(t, `{labels: {team: a, site: x}, annotations: {note: "b c"}}`),
			Pod:      jsonOf(t, `{spec: {imagePullSecrets: [{name: mirror}], containers: [{env: [{name: A, value: site}, {name: B, value: site}]}]}}`),
		}}},
		task: `
resources: {labels: {team: b}, ephemeral_storage: 10}
config:
  kubernetes:
    remote_identity: mine
    set_pod_resource_limits: 2
    pod_config: {spec: {containers: [{name: helper, image: other}, {name: ray-node, env: [{name: B, value: task}]}]}}`,
	}
	pod := l.pod(t)
	c := pod.Spec.Containers[0]
	require.Equal(t, []string{"task", "base", "helper", "mine"}, []string{c.Name, c.Image, pod.Spec.Containers[1].Name, pod.Spec.ServiceAccountName})
	require.ElementsMatch(t, []corev1.LocalObjectReference{{Name: "hub"}, {Name: "mirror"}}, pod.Spec.ImagePullSecrets)
	require.Subset(t, c.Env, []corev1.EnvVar{{Name: "A", Value: "site"}, {Name: "B", Value: "task"}})
	require.Len(t, c.Env, 3)
	same(t, `{cpu: "1", memory: 3Gi, ephemeral-storage: 20Gi}`, c.Resources.Limits)
	same(t, `{aloft.run/rank: "0", team: b, site: x}`, pod.Labels)
	require.Equal(t, "b c", pod.Annotations["note"])
}

func TestDirectives(t *testing.T) {
	pod := patched(`{spec: {volumes: [{name: dshm, emptyDir: {sizeLimit: 8Gi}}], containers: [{env: [{name: NVIDIA_VISIBLE_DEVICES, $patch: delete}], resources: {requests: {cpu: null}}}]}}`).pod(t)
	require.Empty(t, pod.Spec.Containers[0].Env)
	same(t, `{memory: 1536Mi}`, pod.Spec.Containers[0].Resources.Requests)
	same(t, `[{name: aloft, emptyDir: {}}, {name: dshm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}]`, pod.Spec.Volumes)
}

func TestGPUsStayWithinTheUsersAffinity(t *testing.T) {
	l := patched(`{spec: {tolerations: [{key: spot, operator: Exists}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
  {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}}}`)
	l.gpus = 2
	spec := l.pod(t, func(s *Shape) {
		s.RuntimeClass = "nvidia"
		s.GPUs = kubenode.Selector{Resource: kubenode.NVIDIA, AnyOf: []corev1.NodeSelectorRequirement{{Key: "a", Operator: "Exists"}, {Key: "b", Operator: "Exists"}}}
	}).Spec
	same(t, `{nodeSelectorTerms: [
  {matchExpressions: [{key: zone, operator: Exists}, {key: a, operator: Exists}]},
  {matchExpressions: [{key: zone, operator: Exists}, {key: b, operator: Exists}]}]}`, spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	same(t, `[{key: spot, operator: Exists}, {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]`, spec.Tolerations)
	same(t, `{nvidia.com/gpu: "2"}`, spec.Containers[0].Resources.Limits)
	require.Equal(t, "nvidia", *spec.RuntimeClassName)
	require.Empty(t, spec.Containers[0].Env)
}

func TestABadPodConfigIsRefusedWithItsCause(t *testing.T) {
	for patch, cause := range map[string]string{
		`{spec: {nodeselector: {a: b}}}`:                                 "spec.nodeselector is not a field of a Pod",
		`{containers: []}`:                                               "containers is not a field of a Pod",
		`{spec: {containers: {name: x}}}`:                                "spec.containers must be a list",
		`{spec: {containers: [{env: [{name: A, value: 1}]}]}}`:           "spec.containers[0].env[0].value must be text; put it in quotes",
		`{spec: {containers: [{env: [{value: x}]}]}}`:                    "spec.containers[0].env[0] has no name",
		`{spec: {containers: [{resources: {limits: {memory: 16GB}}}]}}`:  "limits.memory must be a quantity",
		`{spec: {restartPolicy: Always}}`:                                "spec.restartPolicy is set by Aloft",
		`{spec: {containers: [{command: [python]}]}}`:                    "spec.containers[task].command is set by Aloft",
		`{spec: {containers: [{args: [x]}]}}`:                            "args is set by Aloft",
		`{spec: {volumes: [{name: aloft, $patch: delete}]}}`:             "spec.volumes[aloft] is set by Aloft",
		`{spec: {containers: [{$patch: replace}, {name: x, image: y}]}}`: "is set by Aloft",
		`{metadata: {name: mine}}`:                                       "metadata.name is set by Aloft",
		`{metadata: {namespace: other}}`:                                 "metadata.namespace is set by Aloft",
		`{metadata: {labels: {a: "b c"}}}`:                               "metadata.labels: Invalid value",
		`{spec: {$patch: [x]}}`:                                          "patch",
		`{spec: {containers: [{volumeMounts: [{mountPath: /aloft/}]}]}}`: "two volumes are mounted at /aloft",
	} {
		_, err := patched(patch).try(t)
		require.ErrorContains(t, err, cause, patch)
		require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
	}
	_, err := launch{task: `config: {kubernetes: {custom_metadata: {lables: {a: b}}}}`}.try(t)
	require.ErrorContains(t, err, "config.kubernetes.custom_metadata")
}

func TestOurOwnLabelsAndAnnotationsCannotBeSet(t *testing.T) {
	for _, text := range []string{
		`config: {kubernetes: {custom_metadata: {annotations: {aloft.run/belongings: secret}}}}`,
		`config: {kubernetes: {pod_config: {metadata: {annotations: {aloft.run/lasting: /tmp}}}}}`,
		`resources: {labels: {aloft.run/volume: data}}`,
	} {
		_, err := launch{task: text}.try(t)
		require.ErrorContains(t, err, "is set by Aloft", text)
	}
}

func TestNoPatchBreaksTheCore(t *testing.T) {
	keys := rapid.SampledFrom([]string{
		"spec", "containers", "name", "command", "env", "volumes", "volumeMounts", "mountPath", "labels", "restartPolicy", "image", "emptyDir",
		"$patch", "$retainKeys", "$setElementOrder/containers", "$deleteFromPrimitiveList/command",
	})
	leaves := rapid.SampledFrom([]any{nil, "task", "aloft", "/aloft", "delete", "replace", 1, true})
	var value func(t *rapid.T, depth int) any
	value = func(t *rapid.T, depth int) any {
		switch kind := rapid.IntRange(0, 2).Draw(t, "kind"); {
		case depth == 0 || kind == 0:
			return leaves.Draw(t, "leaf")
		case kind == 1:
			return []any{value(t, depth-1)}
		}
		return object{keys.Draw(t, "key"): value(t, depth-1)}
	}
	rapid.Check(t, func(t *rapid.T) {
		inner := object{keys.Draw(t, "key"): value(t, 3)}
		patch, err := json.Marshal(rapid.SampledFrom([]object{inner, {"spec": inner}, {"spec": object{"containers": []any{inner}}}}).Draw(t, "place"))
		require.NoError(t, err)
		pod, err := launch{settings: config.KubeContext{Patches: []config.Patch{{Pod: patch}}}}.try(t)
		if err != nil {
			require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
			return
		}
		was := core().Spec
		require.Equal(t, was.Containers[0].Command, pod.Spec.Containers[0].Command)
		require.Contains(t, pod.Spec.Containers[0].VolumeMounts, was.Containers[0].VolumeMounts[0])
		require.Contains(t, pod.Spec.Volumes, was.Volumes[0])
		require.Equal(t, was.RestartPolicy, pod.Spec.RestartPolicy)
	})
}

func TestRestrictedWithAReadOnlyRoot(t *testing.T) {
	spec := patched(`{spec: {securityContext: {runAsUser: 7}, containers: [{securityContext: {readOnlyRootFilesystem: true}}]}}`).
		pod(t, func(s *Shape) { s.Restricted = true }).Spec
	same(t, `{runAsNonRoot: true, runAsUser: 7, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}`, spec.SecurityContext)
	same(t, `{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}`, spec.Containers[0].SecurityContext)
	require.Contains(t, spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "aloft-tmp", MountPath: "/tmp"})
}

func TestKueue(t *testing.T) {
	_, gated := Queued(launch{}.pod(t))
	require.False(t, gated)
	for _, text := range []string{"kueue: {local_queue_name: q}", "quota: {queue: q}", "pod_config: {metadata: {labels: {" + queueLabel + ": q}}}"} {
		pod := launch{task: "num_nodes: 3\nconfig: {kubernetes: {" + text + "}}"}.pod(t)
		queue, gated := Queued(pod)
		require.True(t, gated)
		require.Equal(t, []string{"q", "dev", "3"}, []string{queue, pod.Labels[groupLabel], pod.Annotations[groupSizeAnnotation]})
	}
}

func TestProvisionTimeout(t *testing.T) {
	for want, l := range map[time.Duration]launch{
		10 * time.Second: {},
		12 * time.Second: {task: "num_nodes: 11"},
		time.Minute:      {task: "num_nodes: 1000"},
		3 * time.Minute:  {mounts: []Mount{{Path: "/v", Claim: "v"}}},
		15 * time.Minute: {settings: config.KubeContext{Autoscaler: "gke"}},
		5 * time.Second:  {settings: config.KubeContext{ProvisionTimeout: new(5)}},
		-time.Second:     {settings: config.KubeContext{ProvisionTimeout: new(5)}, task: "config: {kubernetes: {provision_timeout: -1}}"},
	} {
		s, err := l.shape(t)
		require.NoError(t, err)
		require.Equal(t, want, s.Timeout)
	}
}

func TestVolumesAndTheService(t *testing.T) {
	l := launch{task: "resources: {ports: [80, 90-91]}\nconfig: {kubernetes: {custom_metadata: {annotations: {lb: inner}}}}", mounts: []Mount{
		{Path: "/a", Claim: "data"}, {Path: "/b", Claim: "data", SubPath: "b"},
		{Path: "/own", Scratch: domain.VolumeSpec{SizeGB: 1}}, {Path: "/shared", Scratch: domain.VolumeSpec{SizeGB: 2, AccessMode: domain.ReadWriteMany}},
	}}
	spec := l.pod(t).Spec
	same(t, `[{name: volume-0, mountPath: /a}, {name: volume-0, mountPath: /b, subPath: b}, {name: volume-2, mountPath: /own}, {name: volume-3, mountPath: /shared}]`,
		spec.Containers[0].VolumeMounts[2:])
	require.Len(t, spec.Volumes, 5)
	require.NotNil(t, spec.Volumes[3].Ephemeral)

	s, err := l.shape(t)
	require.NoError(t, err)
	head := core()
	head.UID = "u"
	objects := s.Belongings(head, "dev")
	require.Len(t, objects, 2)
	require.Equal(t, spec.Volumes[4].PersistentVolumeClaim.ClaimName, objects[0].(*corev1.PersistentVolumeClaim).Name)
	service := objects[1].(*corev1.Service)
	same(t, `{name: dev, namespace: lab, labels: {aloft.run/rank: "0"}, annotations: {lb: inner}, ownerReferences: [{apiVersion: v1, kind: Pod, name: dev-head, uid: u}]}`,
		service.ObjectMeta)
	require.Equal(t, corev1.ServiceTypeLoadBalancer, service.Spec.Type)
	require.Equal(t, head.Labels, service.Spec.Selector)
	require.Len(t, service.Spec.Ports, 3)

	_, err = launch{task: "resources: {ports: 1-2000}"}.shape(t)
	require.ErrorContains(t, err, "at most 1000")
	_, err = launch{task: "resources: {ports: 80}", settings: config.KubeContext{Ports: config.PortsIngress}}.shape(t)
	require.ErrorContains(t, err, "no Ingress")
}
