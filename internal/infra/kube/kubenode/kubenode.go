// Package kubenode reads what Kubernetes' nodes have, and finds the sizes in which a task fits on them. It does no I/O.
package kubenode

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/aloft-run/aloft/internal/domain"
)

// Node is what a node can give to pods.
type Node struct {
	Name, IP        string
	Ready, Cordoned bool
	// Tainted nodes take only pods with tolerations from elsewhere. ForGPUs ones take only pods with GPUs.
	Tainted, ForGPUs bool
	Room
	// GPU is zero if it has none.
	GPU GPU
}

// Room is an amount of what pods ask for.
type Room struct {
	CPUs, MemoryGB float64
	GPUs           int
}

// Read sums nodes up, in order of name. gpuResource replaces the usual resources that count GPUs, unless it is empty.
func Read(list []corev1.Node, gpuResource string) []Node {
	nodes := make([]Node, len(list))
	for i := range list {
		n := &list[i]
		node := Node{Name: n.Name, Cordoned: n.Spec.Unschedulable, GPU: gpuOf(n, gpuResource)}
		node.Room = roomOf(n.Status.Allocatable, node.GPU.Resource)
		node.Ready = slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		for _, taint := range n.Spec.Taints {
			switch {
			case taint.Effect == corev1.TaintEffectPreferNoSchedule:
			case taint.Effect == corev1.TaintEffectNoSchedule && taint.Key == string(node.GPU.Resource):
				node.ForGPUs = true
			default:
				node.Tainted = true
			}
		}
		for _, address := range n.Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				node.IP = cmp.Or(node.IP, address.Address)
			}
		}
		nodes[i] = node
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func roomOf(list corev1.ResourceList, gpus corev1.ResourceName) Room {
	return Room{CPUs: cores(*list.Cpu()), MemoryGB: gigabytes(*list.Memory()), GPUs: int(list.Name(gpus, resource.DecimalSI).Value())}
}

func cores(q resource.Quantity) float64     { return float64(q.MilliValue()) / 1000 }
func gigabytes(q resource.Quantity) float64 { return float64(q.Value()) / (1 << 30) }

// State is the node's status as kubectl shows it, and whether a taint keeps pods off a node that seems to take them.
func (n Node) State() string {
	state := "NotReady"
	if n.Ready {
		state = "Ready"
	}
	if n.Cordoned {
		state += ",SchedulingDisabled"
	} else if n.Ready && n.Tainted {
		state += ",Tainted"
	}
	return state
}

// Free is what a new pod could get on a node that has the given pods.
func (n Node) Free(pods []*corev1.Pod) Room {
	if !n.Ready || n.Cordoned {
		return Room{}
	}
	free := n.Room
	for _, pod := range pods {
		used := Requests(pod, n.GPU.Resource)
		free = Room{max(free.CPUs-used.CPUs, 0), max(free.MemoryGB-used.MemoryGB, 0), max(free.GPUs-used.GPUs, 0)}
	}
	return free
}

// Requests is what the scheduler sets aside for a pod: enough for its containers and sidecars together, or for any one init container.
// What the pod requests as a whole takes the place of that.
func Requests(pod *corev1.Pod, gpus corev1.ResourceName) Room {
	var running, starting Room
	for _, c := range pod.Spec.InitContainers {
		with := running.plus(roomOf(c.Resources.Requests, gpus))
		if starting = starting.atLeast(with); c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			running = with
		}
	}
	for _, c := range pod.Spec.Containers {
		running = running.plus(roomOf(c.Resources.Requests, gpus))
	}
	running = running.atLeast(starting)
	if whole := pod.Spec.Resources; whole != nil { // the API server holds it to no less than its containers'
		running = running.atLeast(roomOf(whole.Requests, gpus))
	}
	return running.plus(roomOf(pod.Spec.Overhead, gpus))
}

func (r Room) plus(o Room) Room {
	return Room{r.CPUs + o.CPUs, r.MemoryGB + o.MemoryGB, r.GPUs + o.GPUs}
}

func (r Room) atLeast(o Room) Room {
	return Room{max(r.CPUs, o.CPUs), max(r.MemoryGB, o.MemoryGB), max(r.GPUs, o.GPUs)}
}

func unavailable(format string, args ...any) error {
	return domain.Errorf(domain.ErrUnavailable, format, args...)
}
