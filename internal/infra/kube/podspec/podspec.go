// Package podspec makes the Kubernetes objects of a cluster from its task and the settings. It does no I/O.
//
// The caller brings a core pod, which holds what the agent needs. A [Shape] adds the image, the resources and
// the volumes, and lays the user's pod_config over that, refusing whatever would change the core.
package podspec

import (
	"cmp"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/kube/kubenode"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	// defaultImage has what most task files count on: bash, Python, pip, git and a compiler.
	defaultImage = "python:3.12"
	// restrictedUser stands in for the image's own, which may be root.
	restrictedUser = 1000
	// shmVolume is named as SkyPilot names it, so that a pod_config written for that finds it.
	shmVolume = "dshm"
)

// Shape is what all the pods of one allocation have in common.
type Shape struct {
	// GPUs says how to ask for the placement's GPUs.
	GPUs kubenode.Selector
	// RuntimeClass is for pods with GPUs, if the context needs one.
	RuntimeClass string
	// Restricted makes the pods meet the pod security level of that name.
	Restricted bool
	// Timeout is how long a pod may be unschedulable. Negative is for ever.
	Timeout time.Duration

	settings config.KubeContext // with the task's laid over them
	want     task.Resources
	place    domain.Placement
	mounts   []Mount
}

// New returns the shape of a task's pods in a place. Its errors are a *domain.Error, like all of this package.
func New(settings config.KubeContext, t *task.Task, place domain.Placement, mounts ...Mount) (*Shape, error) {
	own := t.Config.Kubernetes
	settings.Patches = append(slices.Clone(settings.Patches), config.Patch{Source: "config.kubernetes.", Pod: own.Pod, Metadata: own.CustomMetadata})
	settings.ProvisionTimeout = cmp.Or(own.ProvisionTimeout, settings.ProvisionTimeout)
	settings.Kueue.Queue = cmp.Or(own.Queue, settings.Kueue.Queue)
	settings.RemoteIdentity = cmp.Or(own.RemoteIdentity, settings.RemoteIdentity)
	settings.Limits = cmp.Or((*config.LimitRatio)(own.LimitRatio), settings.Limits)
	s := &Shape{settings: settings, want: t.Candidates[place.Candidate], place: place, mounts: mounts}
	s.Timeout = s.timeout()
	if settings.RemoteIdentity == "LOCAL_CREDENTIALS" {
		return nil, domain.Errorf(domain.ErrNotSupported, "kubernetes.remote_identity: a kubeconfig is never copied to a pod; name a service account, or remove it")
	}
	return s, s.checkPorts()
}

func (s *Shape) timeout() time.Duration {
	switch {
	case s.settings.ProvisionTimeout != nil:
		return time.Duration(max(*s.settings.ProvisionTimeout, -1)) * time.Second
	case s.settings.Autoscaler != "":
		return 15 * time.Minute
	case len(s.mounts) > 0: // a claim may have yet to be provisioned
		return 3 * time.Minute
	}
	return min(10*time.Second+time.Duration(s.place.Nodes-1)*200*time.Millisecond, time.Minute)
}

// Customized reports whether the user has had a hand in the pods, so that only the API server can say if they are valid.
func (s *Shape) Customized() bool {
	return len(s.mounts) > 0 || slices.ContainsFunc(s.settings.Patches, func(p config.Patch) bool { return p.Pod != nil })
}

// Pod returns the pod that a core becomes. The core's one container stays the first, and all that the core sets stays as it is.
// group names the allocation, for what its pods share.
func (s *Shape) Pod(core *corev1.Pod, group string) (*corev1.Pod, error) {
	pod := core.DeepCopy()
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	s.furnish(pod)
	s.mount(pod, group)
	if s.Restricted {
		restrict(pod)
	}
	pod, err := s.customize(core, pod)
	if err != nil {
		return nil, err
	}
	// These come last, since a patch replaces such lists whole.
	s.steer(pod)
	s.enqueue(pod, group)
	giveTemp(pod)
	return pod, check(pod)
}

func (s *Shape) furnish(pod *corev1.Pod) {
	spec, c := &pod.Spec, &pod.Spec.Containers[0]
	c.Image = strings.TrimPrefix(cmp.Or(s.place.Image, s.settings.Image, defaultImage), "docker:")
	for _, name := range s.settings.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if spec.EnableServiceLinks == nil { // or each task would get variables for the ports of all the others
		spec.EnableServiceLinks = new(false)
	}
	switch s.settings.RemoteIdentity {
	case "", "SERVICE_ACCOUNT", "NO_UPLOAD":
	default:
		spec.ServiceAccountName = s.settings.RemoteIdentity
	}
	if s.settings.Kueue.Queue != "" {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, queueLabel, s.settings.Kueue.Queue)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubectl.kubernetes.io/default-container", c.Name)

	c.Resources = corev1.ResourceRequirements{Requests: s.size(1), Limits: corev1.ResourceList{}}
	if ratio := s.settings.Limits; ratio != nil && *ratio > 0 {
		c.Resources.Limits = s.size(float64(*ratio))
	}
	if s.place.GPUs > 0 {
		gpus := corev1.ResourceList{s.gpuResource(): *resource.NewQuantity(int64(s.place.GPUs), resource.DecimalSI)}
		maps.Copy(c.Resources.Requests, gpus)
		maps.Copy(c.Resources.Limits, gpus)
		if s.RuntimeClass != "" {
			spec.RuntimeClassName = &s.RuntimeClass
		}
	} else if !slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == "NVIDIA_VISIBLE_DEVICES" }) {
		// CUDA images say "all", and NVIDIA's runtime would then show the pod the GPUs of others.
		c.Env = append(c.Env, corev1.EnvVar{Name: "NVIDIA_VISIBLE_DEVICES", Value: "void"})
	}
}

func (s *Shape) gpuResource() corev1.ResourceName { return cmp.Or(s.GPUs.Resource, kubenode.NVIDIA) }

func (s *Shape) size(times float64) corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(max(int64(math.Round(s.place.CPUs*times*1000)), 1), resource.DecimalSI),
		corev1.ResourceMemory: Gigabytes(s.place.MemoryGB * times),
	}
	if s.want.EphemeralGB > 0 {
		list[corev1.ResourceEphemeralStorage] = Gigabytes(s.want.EphemeralGB * times)
	}
	return list
}

// Gigabytes is a size in units of 1024³ bytes, rounded up to whole Mi.
func Gigabytes(gb float64) resource.Quantity {
	return *resource.NewQuantity(int64(math.Ceil(min(gb, 1<<30)*1024))<<20, resource.BinarySI)
}

func restrict(pod *corev1.Pod) {
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(restrictedUser)), FSGroup: new(int64(restrictedUser)),
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// steer sends a pod with GPUs to the nodes that have its model, within whatever the user allows.
func (s *Shape) steer(pod *corev1.Pod) {
	if s.place.GPUs == 0 {
		return
	}
	spec := &pod.Spec
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
		Key: string(s.gpuResource()), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
	})
	if len(s.GPUs.AnyOf) == 0 {
		return
	}
	required := made(&made(&made(&spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
	if len(required.NodeSelectorTerms) == 0 {
		required.NodeSelectorTerms = make([]corev1.NodeSelectorTerm, 1)
	}
	var terms []corev1.NodeSelectorTerm // of which a node must meet one
	for _, theirs := range required.NodeSelectorTerms {
		for _, ours := range s.GPUs.AnyOf {
			term := *theirs.DeepCopy()
			term.MatchExpressions = append(term.MatchExpressions, ours)
			terms = append(terms, term)
		}
	}
	required.NodeSelectorTerms = terms
}

// giveTemp keeps /tmp writable under a read-only root.
func giveTemp(pod *corev1.Pod) {
	const name, dir = "aloft-tmp", "/tmp"
	c := &pod.Spec.Containers[0]
	readOnly := c.SecurityContext != nil && c.SecurityContext.ReadOnlyRootFilesystem != nil && *c.SecurityContext.ReadOnlyRootFilesystem
	if readOnly && !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == dir }) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
	}
}

// made returns *p, which it first makes if that is nil.
func made[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func invalid(format string, args ...any) error {
	return domain.Errorf(domain.ErrInvalid, format, args...)
}
