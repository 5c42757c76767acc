package kubenode

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// amounts reads pairs of a resource and a quantity.
func amounts(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range slices.Chunk(pairs, 2) {
		list[corev1.ResourceName(pair[0])] = resource.MustParse(pair[1])
	}
	return list
}

func node(label, value string, has ...string) corev1.Node {
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{label: value}},
		Status:     corev1.NodeStatus{Allocatable: amounts(append([]string{"cpu", "31850m", "memory", "240Gi"}, has...)...)},
	}
}

func gpus(name string, count float64) task.Resources {
	return task.Resources{Accelerator: &task.Accelerator{Name: name, Count: count}}
}

func allows(s Selector, label, value string) bool {
	return slices.ContainsFunc(s.AnyOf, func(r corev1.NodeSelectorRequirement) bool { return r.Key == label && slices.Contains(r.Values, value) })
}

func TestEachLabelScheme(t *testing.T) {
	cases := []struct{ label, value, model string }{
		{"skypilot.co/accelerator", "a100-80gb", "A100-80GB"},
		{"cloud.google.com/gke-accelerator", "nvidia-tesla-t4", "T4"},
		{"cloud.google.com/gke-accelerator", "nvidia-h100-80gb", "H100"},
		{"cloud.google.com/gke-accelerator", "nvidia-h200-141gb", "H200"},
		{"cloud.google.com/gke-accelerator", "nvidia-l4", "L4"},
		{"karpenter.k8s.aws/instance-gpu-name", "a10g", "A10G"},
		{"nvidia.com/gpu.product", "NVIDIA-A10", "A10"},
		{"nvidia.com/gpu.product", "NVIDIA-L40S", "L40S"},
		{"nvidia.com/gpu.product", "NVIDIA-GeForce-RTX-4090", "RTX4090"},
		{"gpu.nvidia.com/class", "H100_NVLINK_80GB", "H100"},
		{"nebius.com/gpu-name", "B200", "B200"},
		{"amd.com/gpu.product-name", "AMD_Instinct_MI300X_OAM", "MI300X"},
	}
	counter := func(model string) corev1.ResourceName {
		if model == "MI300X" {
			return AMD
		}
		return NVIDIA
	}
	var list []corev1.Node
	for _, c := range cases {
		list = append(list, node(c.label, c.value, string(counter(c.model)), "8"))
	}
	nodes := Read(list, "")
	for _, c := range cases {
		want := gpus(c.model, 2)
		sizes, err := Fit(nodes, 1, want)
		require.NoError(t, err, c.value)
		require.Equal(t, []domain.Placement{{Nodes: 1, CPUs: 7, MemoryGB: 28, GPU: c.model, GPUs: 2}}, sizes)
		for _, seen := range [][]Node{nodes, nil} {
			s := Select(seen, *want.Accelerator, c.model, "")
			require.Equal(t, counter(c.model), s.Resource)
			for _, other := range cases {
				require.Equal(t, other.model == c.model, allows(s, other.label, other.value), "%s on %s, with %d nodes seen", c.model, other.value, len(seen))
			}
		}
	}
}

func TestOddGPUs(t *testing.T) {
	nodes := Read([]corev1.Node{node("other", "x", "nvidia.com/gpu", "2"), node("nvidia.com/gpu.product", "NVIDIA-L4")}, "")
	_, err := Fit(nodes, 1, gpus("L4", 1))
	require.ErrorContains(t, err, "no node has that GPU (1 x 31.85 CPUs, 240 GB, GPU:2; 1 x 31.85 CPUs, 240 GB)")
	sizes, err := Fit(nodes, 2, gpus("GPU", 1))
	require.NoError(t, err)
	require.Equal(t, Selector{Resource: NVIDIA}, Select(nodes, task.Accelerator{Name: "GPU"}, sizes[0].GPU, ""))

	nodes = Read([]corev1.Node{node("nvidia.com/gpu.product", "NVIDIA-L4", "example.com/slice", "4")}, "example.com/slice")
	require.EqualValues(t, "example.com/slice", Select(nodes, task.Accelerator{Name: "L4"}, "L4", "example.com/slice").Resource)

	_, err = Blind(1, task.Resources{Accelerator: &task.Accelerator{MemoryGB: 80, Count: 1}})
	require.ErrorContains(t, err, "name a model")
}

func TestTheDefaultSizeSuitsTheNodesThatTakeThePod(t *testing.T) {
	small := node("", "", "cpu", "2", "memory", "4Gi")
	beside := func(key string, effect corev1.TaintEffect) []Node {
		large := node("", "", "nvidia.com/gpu", "1")
		large.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}}
		large.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		return Read([]corev1.Node{small, large}, "")
	}
	for _, c := range []struct {
		nodes []Node
		cpus  float64
		state string
	}{
		{beside("node-role.kubernetes.io/control-plane", corev1.TaintEffectNoSchedule), 1, "Ready,Tainted"},
		{beside("nvidia.com/gpu", corev1.TaintEffectNoSchedule), 1, "Ready"},
		{beside("spot", corev1.TaintEffectPreferNoSchedule), 2, "Ready"},
	} {
		sizes, err := Fit(c.nodes, 1, task.Resources{})
		require.NoError(t, err)
		require.Equal(t, c.cpus, sizes[0].CPUs)
		require.Equal(t, c.state, c.nodes[1].State())
		_, err = Fit(c.nodes, 1, gpus("GPU", 1))
		require.NoError(t, err, "the pod may get a toleration")
	}
}

func TestWhatWouldFitIsSaid(t *testing.T) {
	h100 := node("nebius.com/gpu-name", "H100", "nvidia.com/gpu", "8")
	nodes := Read([]corev1.Node{h100, h100}, "")
	sizes, err := Fit(nodes, 2, gpus("h100", 8))
	require.NoError(t, err)
	require.EqualValues(t, 28, sizes[0].CPUs, "the default leaves room for DaemonSets")

	_, err = Fit(nodes, 5, gpus("H100", 4))
	require.ErrorContains(t, err, "room for 4 such pods, not 5 (2 x 31.85 CPUs, 240 GB, H100:8)")
	_, err = Fit(nodes, 1, gpus("H100", 9))
	require.ErrorContains(t, err, "no node is that large")
	_, err = Fit(nil, 1, task.Resources{})
	require.ErrorContains(t, err, "autoscaler")
}

func TestAnOfferCanBePacked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Node {
			room := Room{float64(rapid.IntRange(1, 64).Draw(t, "cpus")), float64(rapid.IntRange(1, 256).Draw(t, "gb")), rapid.IntRange(1, 8).Draw(t, "gpus")}
			return Node{Room: room, GPU: GPU{Model: "L4", Value: "l4"}}
		}), 1, 5).Draw(t, "nodes")
		want, count := gpus("L4", float64(rapid.IntRange(1, 8).Draw(t, "asked"))/2), rapid.IntRange(1, 6).Draw(t, "count")
		want.CPUs.Value = float64(rapid.IntRange(0, 8).Draw(t, "asked CPUs"))
		sizes, err := Fit(nodes, count, want)
		if err != nil {
			require.Equal(t, domain.ErrUnavailable, domain.KindOf(err))
			return
		}
		size := sizes[0]
		require.Equal(t, math.Ceil(want.Accelerator.Count), size.GPUs)
		require.True(t, size.MemoryGB > 0 && size.CPUs > 0 && size.CPUs >= want.CPUs.Value)
		for _, n := range nodes {
			for ; n.CPUs >= size.CPUs && n.MemoryGB >= size.MemoryGB && n.GPUs >= int(size.GPUs); count-- {
				n.Room = n.plus(Room{-size.CPUs, -size.MemoryGB, -int(size.GPUs)})
			}
		}
		require.LessOrEqual(t, count, 0)
	})
}

func asking(pairs ...string) corev1.Container {
	return corev1.Container{Resources: corev1.ResourceRequirements{Requests: amounts(pairs...)}}
}

func TestFreeCountsAsTheSchedulerDoes(t *testing.T) {
	sidecar := asking("cpu", "1", "memory", "1Gi")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	pods := []*corev1.Pod{{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{sidecar, asking("cpu", "4")},
		Containers:     []corev1.Container{asking("cpu", "1", "nvidia.com/gpu", "2"), asking("memory", "2Gi")},
	}}}
	n := Node{Ready: true, Room: Room{8, 16, 8}, GPU: GPU{Resource: NVIDIA}}
	require.Equal(t, Room{3, 13, 6}, n.Free(pods))
	pods[0].Spec.Resources, pods[0].Spec.Overhead = &corev1.ResourceRequirements{Requests: amounts("memory", "8Gi")}, amounts("memory", "1Gi")
	require.Equal(t, Room{3, 7, 6}, n.Free(pods))
	n.Cordoned = true
	require.Zero(t, n.Free(nil))
}

func TestQuotas(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{asking("cpu", "500m", "nvidia.com/gpu", "2")}}}
	quotas := []corev1.ResourceQuota{
		{Spec: corev1.ResourceQuotaSpec{Hard: amounts("requests.nvidia.com/gpu", "4", "cpu", "10", "services", "0")}},
		{Spec: corev1.ResourceQuotaSpec{Hard: amounts("pods", "0", "limits.cpu", "1"), Scopes: []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeBestEffort}}},
	}
	require.NoError(t, OverQuota(quotas, pod, 2))
	require.ErrorContains(t, OverQuota(quotas, pod, 3), "requests.nvidia.com/gpu=4 in all, and this takes 6")
	require.False(t, NeedsLimits(quotas))
	quotas[1].Spec.Scopes = nil
	require.True(t, NeedsLimits(quotas))
}

func TestAQuotaOnGPUsCountsOnlyAsRequests(t *testing.T) {
	c := asking("nvidia.com/gpu", "2")
	c.Resources.Limits = c.Resources.Requests
	quotas := []corev1.ResourceQuota{{Spec: corev1.ResourceQuotaSpec{Hard: amounts("nvidia.com/gpu", "0", "limits.nvidia.com/gpu", "0")}}}
	require.NoError(t, OverQuota(quotas, &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{c}}}, 1))
}

func TestScopesThatHoldOurPods(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{asking("cpu", "2")}}}
	quotas := []corev1.ResourceQuota{{Spec: corev1.ResourceQuotaSpec{
		Hard:   amounts("cpu", "1", "limits.cpu", "1"),
		Scopes: []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeNotTerminating, corev1.ResourceQuotaScopeNotBestEffort},
	}}}
	require.True(t, NeedsLimits(quotas))
	require.ErrorContains(t, OverQuota(quotas, pod, 1), "cpu=1 in all")
	pod.Spec.ActiveDeadlineSeconds = new(int64(60))
	require.NoError(t, OverQuota(quotas, pod, 1))
}
