package kubenode

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	// defaultShare is the most of a node that a default size takes: DaemonSets have some of every node.
	defaultShare = 0.9
	// maxKinds is how many kinds of node a message lists.
	maxKinds = 6
	// slack absorbs the rounding in a quotient such as 0.3 / 0.1.
	slack = 1e-9
)

// Fit returns the sizes in which count pods fit on the nodes when these are empty: one for
// each model of GPU that would do. They lack their place. If there is none, its error says what there is.
func Fit(nodes []Node, count int, want task.Resources) ([]domain.Placement, error) {
	byModel := map[string][]Node{}
	for _, n := range nodes {
		if want.Accelerator == nil {
			byModel[""] = append(byModel[""], n)
		} else if n.GPU.matches(*want.Accelerator) {
			byModel[n.GPU.Model] = append(byModel[n.GPU.Model], n)
		}
	}
	var sizes []domain.Placement
	most := 0
	for _, model := range slices.Sorted(maps.Keys(byModel)) {
		size, held := largest(untainted(byModel[model], want), count, want)
		if held < count { // pod_config or an admission plugin may add tolerations, and a taint may go
			size, held = largest(byModel[model], count, want)
		}
		if most = max(most, held); held >= count {
			size.GPU = model
			sizes = append(sizes, size)
		}
	}
	switch {
	case len(sizes) > 0:
		return sizes, nil
	case len(nodes) == 0:
		return nil, unavailable("it has no nodes; if some come on demand, set kubernetes.autoscaler")
	case most > 0:
		return nil, unavailable("it has room for %d such pods, not %d (%s); lower --num-nodes, or ask for less on each", most, count, Describe(nodes))
	case len(byModel) == 0:
		return nil, unavailable("no node has that GPU (%s); change --gpus", Describe(nodes))
	}
	return nil, unavailable("no node is that large (%s); ask for less with --cpus, --memory or --gpus", Describe(nodes))
}

// untainted returns the nodes that no taint keeps the pods from.
func untainted(nodes []Node, want task.Resources) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Tainted || n.ForGPUs && want.Accelerator == nil })
}

// largest returns the largest size, up to the default, of which the nodes hold count pods, or else the one of which they hold most.
func largest(nodes []Node, count int, want task.Resources) (best domain.Placement, held int) {
	var sizes []domain.Placement
	for _, n := range nodes {
		size := domain.Placement{Nodes: count}
		share := defaultShare
		if want.Accelerator != nil { // or the node's other GPUs would be left without CPUs
			share *= min(math.Ceil(want.Accelerator.Count)/float64(n.GPUs), 1)
		}
		size.CPUs, size.MemoryGB, size.GPUs = infra.Size(want, max(math.Floor(n.CPUs*share), 0.5), max(n.MemoryGB*share, 1))
		if !slices.Contains(sizes, size) {
			sizes = append(sizes, size)
		}
	}
	slices.SortFunc(sizes, func(a, b domain.Placement) int {
		return cmp.Or(cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(b.MemoryGB, a.MemoryGB))
	})
	for _, size := range sizes {
		total := 0
		for _, n := range nodes {
			total += n.holds(size)
		}
		if total >= count {
			return size, total
		} else if total > held {
			best, held = size, total
		}
	}
	return best, held
}

// holds is how many pods of a size fit on an empty node.
func (n Node) holds(size domain.Placement) int {
	times := min(n.CPUs/size.CPUs, n.MemoryGB/size.MemoryGB, math.MaxInt32)
	if size.GPUs > 0 {
		times = min(times, float64(n.GPUs)/size.GPUs)
	}
	return int(times + slack)
}

// Blind returns the size to ask for where the nodes cannot be seen, or are yet to come.
func Blind(count int, want task.Resources) (domain.Placement, error) {
	size := domain.Placement{Nodes: count}
	size.CPUs, size.MemoryGB, size.GPUs = infra.Size(want, math.MaxInt32, math.MaxInt32)
	if want.Accelerator == nil {
		return size, nil
	}
	if size.GPU = want.Accelerator.Name; size.GPU == "" || !validValue(size.GPU) {
		return size, unavailable("its nodes cannot be seen, so %s cannot be looked for; name a model as its label does, such as H100, or write GPU for any", want.Accelerator)
	}
	return size, nil
}

// Describe lists the kinds of node, as in "2 x 64 CPUs, 503 GB, H100:8".
func Describe(nodes []Node) string {
	nodes = slices.Clone(nodes)
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Or(b.GPUs-a.GPUs, cmp.Compare(b.CPUs, a.CPUs)) })
	var kinds []string
	counts := map[string]int{}
	for _, n := range nodes {
		kind := fmt.Sprintf("%s CPUs, %s GB", domain.Number(n.CPUs), domain.Number(math.Floor(n.MemoryGB*10)/10))
		if n.GPUs > 0 {
			kind += fmt.Sprintf(", %s:%d", n.GPU.Model, n.GPUs)
		}
		if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		kinds[i] = fmt.Sprintf("%d x %s", counts[kind], kind)
	}
	if len(kinds) > maxKinds {
		kinds = append(kinds[:maxKinds], "`aloft show-gpus -a` lists the rest")
	}
	return cmp.Or(strings.Join(kinds, "; "), "no nodes")
}

// OverQuota says why count pods like the given one could not be made even in an empty namespace, or returns nil.
func OverQuota(quotas []corev1.ResourceQuota, pod *corev1.Pod, count int) error {
	each := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), "count/pods": resource.MustParse("1")}
	own := pod.Spec.Containers[0].Resources
	// A quota may name a GPU in other ways too, but only requests.NAME has any effect.
	for name, amount := range own.Requests {
		if each["requests."+name] = amount; !strings.Contains(string(name), "/") {
			each[name] = amount
		}
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		each["limits."+name] = own.Limits[name]
	}
	for _, q := range binding(quotas, pod.Spec.ActiveDeadlineSeconds != nil) {
		for _, name := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
			need, hard := each[name].DeepCopy(), q.Spec.Hard[name]
			if need.Mul(int64(count)); need.Cmp(hard) > 0 {
				return unavailable("the quota %s allows namespace %s %s=%s in all, and this takes %s; ask for less, or for a larger quota",
					q.Name, pod.Namespace, name, &hard, &need)
			}
		}
	}
	return nil
}

// NeedsLimits reports whether a quota turns away an ordinary pod that has no limits.
func NeedsLimits(quotas []corev1.ResourceQuota) bool {
	return slices.ContainsFunc(binding(quotas, false), func(q corev1.ResourceQuota) bool {
		_, cpu := q.Spec.Hard[corev1.ResourceLimitsCPU]
		_, memory := q.Spec.Hard[corev1.ResourceLimitsMemory]
		return cpu || memory
	})
}

// binding returns the quotas that are sure to count a pod of ours, which always has requests.
func binding(quotas []corev1.ResourceQuota, hasDeadline bool) []corev1.ResourceQuota {
	lifetime := corev1.ResourceQuotaScopeNotTerminating
	if hasDeadline {
		lifetime = corev1.ResourceQuotaScopeTerminating
	}
	return slices.DeleteFunc(slices.Clone(quotas), func(q corev1.ResourceQuota) bool {
		return q.Spec.ScopeSelector != nil || slices.ContainsFunc(q.Spec.Scopes, func(scope corev1.ResourceQuotaScope) bool {
			return scope != lifetime && scope != corev1.ResourceQuotaScopeNotBestEffort
		})
	})
}
