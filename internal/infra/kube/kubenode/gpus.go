package kubenode

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/aloft-run/aloft/internal/gpu"
	"github.com/aloft-run/aloft/internal/task"
)

// The resources by which the makers' device plugins count GPUs.
const (
	NVIDIA corev1.ResourceName = "nvidia.com/gpu"
	AMD    corev1.ResourceName = "amd.com/gpu"
)

// GPU is the kind of a node's GPUs.
type GPU struct {
	Model    string // as a task would ask for it; gpu.Any if no label says
	Resource corev1.ResourceName
	// Label names the model, as Value.
	Label, Value string
}

// scheme is a label that names a node's GPUs, and how it spells them. That matters only where the nodes cannot be seen.
type scheme struct {
	label     string
	spell     func(name string) string // nil is as the task spells it
	spellings string
}

// schemes are in the order in which a node's labels are believed.
var schemes = []scheme{
	{label: "skypilot.co/accelerator", spell: strings.ToLower},
	{
		label: "cloud.google.com/gke-accelerator", spell: func(name string) string { return "nvidia-" + strings.ToLower(name) },
		spellings: `nvidia-tesla-p4 nvidia-tesla-p100 nvidia-tesla-v100 nvidia-tesla-t4 nvidia-tesla-a100 nvidia-a100-80gb
			nvidia-h100-80gb nvidia-h100-mega-80gb nvidia-h200-141gb`,
	},
	{label: "karpenter.k8s.aws/instance-gpu-name", spell: strings.ToLower},
	{
		label: "nvidia.com/gpu.product",
		spellings: `Tesla-P4 Tesla-P40 Tesla-P100-PCIE-16GB Tesla-T4 Tesla-V100-PCIE-16GB Tesla-V100-PCIE-32GB Tesla-V100-SXM2-16GB
			Tesla-V100-SXM2-32GB NVIDIA-A10 NVIDIA-A10G NVIDIA-A16 NVIDIA-A30 NVIDIA-A40 NVIDIA-A100-PCIE-40GB NVIDIA-A100-SXM4-40GB
			NVIDIA-A100-80GB-PCIe NVIDIA-A100-SXM4-80GB NVIDIA-RTX-A4000 NVIDIA-RTX-A5000 NVIDIA-RTX-A6000 NVIDIA-L4 NVIDIA-L40 NVIDIA-L40S
			NVIDIA-H20 NVIDIA-H100-80GB-HBM3 NVIDIA-H100-PCIe NVIDIA-H100-NVL NVIDIA-H800 NVIDIA-H200 NVIDIA-H200-NVL NVIDIA-GH200-480GB
			NVIDIA-B200 NVIDIA-GB200 NVIDIA-GeForce-RTX-3090 NVIDIA-GeForce-RTX-4090 NVIDIA-GeForce-RTX-5090`,
	},
	{label: "gpu.nvidia.com/class", spellings: "A100_NVLINK A100_NVLINK_80GB A100_PCIE_40GB A100_PCIE_80GB H100_NVLINK_80GB H100_PCIE"},
	{label: "nebius.com/gpu-name", spell: strings.ToUpper},
	{label: "amd.com/gpu.product-name", spellings: "AMD_Instinct_MI210 AMD_Instinct_MI300X_OAM"},
}

func gpuOf(n *corev1.Node, resource string) GPU {
	resources := []corev1.ResourceName{NVIDIA, AMD}
	if resource != "" {
		resources = []corev1.ResourceName{corev1.ResourceName(resource)}
	}
	i := slices.IndexFunc(resources, func(name corev1.ResourceName) bool { return roomOf(n.Status.Allocatable, name).GPUs > 0 })
	if i < 0 {
		return GPU{}
	}
	for _, s := range schemes {
		if value := n.Labels[s.label]; value != "" {
			return GPU{Model: gpu.Name(value), Resource: resources[i], Label: s.label, Value: value}
		}
	}
	return GPU{Model: gpu.Any, Resource: resources[i]}
}

func (g GPU) matches(want task.Accelerator) bool { return g.Model != "" && gpu.Matches(want, g.Value) }

// Selector says how a pod asks for GPUs of one model.
type Selector struct {
	Resource corev1.ResourceName
	// A node will do if it meets one of these, or if there are none.
	AnyOf []corev1.NodeSelectorRequirement
}

func (s *Selector) allow(label, value string) {
	i := slices.IndexFunc(s.AnyOf, func(r corev1.NodeSelectorRequirement) bool { return r.Key == label })
	if i < 0 {
		i, s.AnyOf = len(s.AnyOf), append(s.AnyOf, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn})
	}
	if !slices.Contains(s.AnyOf[i].Values, value) {
		s.AnyOf[i].Values = append(s.AnyOf[i].Values, value)
	}
}

// Select returns how to get the GPUs that a task wants, of the given model. If none of the
// nodes has them, it allows each label that is known to mean that model, and no other.
func Select(nodes []Node, want task.Accelerator, model, gpuResource string) Selector {
	var s Selector
	for _, n := range nodes {
		if n.GPU.Model == model && n.GPU.matches(want) {
			if s.Resource = n.GPU.Resource; n.GPU.Label != "" {
				s.allow(n.GPU.Label, n.GPU.Value)
			}
		}
	}
	if s.Resource != "" {
		return s
	}
	if s.Resource = NVIDIA; strings.HasPrefix(gpu.Name(model), "MI") {
		s.Resource = AMD
	}
	s.Resource = cmp.Or(corev1.ResourceName(gpuResource), s.Resource)
	if strings.EqualFold(model, gpu.Any) {
		return s
	}
	for _, scheme := range schemes {
		own := model
		if scheme.spell != nil {
			own = scheme.spell(model)
		}
		for _, value := range append(strings.Fields(scheme.spellings), own) {
			if gpu.Matches(task.Accelerator{Name: model}, value) && validValue(value) {
				s.allow(scheme.label, value)
			}
		}
	}
	return s
}

func validValue(value string) bool { return len(validation.IsValidLabelValue(value)) == 0 }
