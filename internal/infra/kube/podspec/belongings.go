package podspec

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
)

// maxPorts bounds a Service, which lists each port of a range.
const maxPorts = 1000

// Mount is a volume in a task's pods.
type Mount struct {
	Path, SubPath string
	ReadOnly      bool
	// Claim names a claim that exists. Without one, Scratch describes what to make for as long as the pods last.
	Claim   string
	Scratch domain.VolumeSpec
}

// shared reports whether a mount is scratch of which all pods have the same.
func (m Mount) shared() bool { return m.Claim == "" && m.Scratch.AccessMode == domain.ReadWriteMany }

func volumeName(i int) string { return "volume-" + strconv.Itoa(i) }

func (s *Shape) mount(pod *corev1.Pod, group string) {
	spec, c := &pod.Spec, &pod.Spec.Containers[0]
	// A container's own /dev/shm has 64 MB, too little for data loaders and NCCL.
	if !slices.ContainsFunc(s.mounts, func(m Mount) bool { return m.Path == "/dev/shm" }) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: shmVolume, VolumeSource: corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
		}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: shmVolume, MountPath: "/dev/shm"})
	}
	for i, m := range s.mounts {
		// The kubelet hangs on a pod that lists one claim as two volumes.
		first := slices.IndexFunc(s.mounts[:i], func(other Mount) bool { return m.Claim != "" && other.Claim == m.Claim })
		if first < 0 {
			first = i
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volumeName(i), VolumeSource: s.source(i, group)})
		}
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volumeName(first), MountPath: m.Path, SubPath: m.SubPath, ReadOnly: m.ReadOnly})
	}
}

func (s *Shape) source(i int, group string) corev1.VolumeSource {
	m := s.mounts[i]
	if m.Claim != "" || m.shared() {
		return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: cmp.Or(m.Claim, group+"-"+volumeName(i))}}
	}
	claim := Claim(s.settings, metav1.ObjectMeta{}, m.Scratch)
	return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec},
	}}
}

// Claim returns the claim for a volume. The labels in meta win over the user's.
func Claim(settings config.KubeContext, meta metav1.ObjectMeta, v domain.VolumeSpec) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: withCustom(settings, meta, v.Labels),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.PersistentVolumeAccessMode(cmp.Or(v.AccessMode, domain.ReadWriteOnce))},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: Gigabytes(v.SizeGB)}},
		},
	}
	if v.StorageClass != "" {
		claim.Spec.StorageClassName = &v.StorageClass
	}
	return claim
}

// withCustom returns meta with the labels and annotations of custom_metadata, and then more labels, beneath its own.
func withCustom(settings config.KubeContext, meta metav1.ObjectMeta, more map[string]string) metav1.ObjectMeta {
	labels, annotations := map[string]string{}, map[string]string{}
	for _, patch := range settings.Patches {
		custom, _ := metadataOf(patch) // Pod reports that
		maps.Copy(labels, custom.Labels)
		maps.Copy(annotations, custom.Annotations)
	}
	maps.Copy(labels, more)
	maps.Copy(labels, meta.Labels)
	maps.Copy(annotations, meta.Annotations)
	meta.Labels, meta.Annotations = labels, annotations
	return meta
}

func (s *Shape) checkPorts() error {
	count := 0
	for _, r := range s.want.Ports {
		count += r.To - r.From + 1
	}
	switch {
	case count > 0 && s.settings.Ports == config.PortsIngress:
		return domain.Errorf(domain.ErrNotSupported, "resources.ports: Aloft makes no Ingress; set kubernetes.ports to loadbalancer, clusterip or podip")
	case count > maxPorts && s.settings.Ports != config.PortsPodIP:
		return invalid("resources.ports: %d ports are too many for a Service; open at most %d, or set kubernetes.ports to podip", count, maxPorts)
	}
	return nil
}

// ServiceName names the Service of the allocation with the given group.
func ServiceName(group string) string { return group }

// Belongings returns the objects beside an allocation's pods: the Service for its ports and the claims that they share.
// head is the core of the first pod. Given its UID, they are deleted with that pod.
func (s *Shape) Belongings(head *corev1.Pod, group string) []runtime.Object {
	meta := metav1.ObjectMeta{Namespace: head.Namespace, Labels: head.Labels}
	if head.UID != "" {
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: head.Name, UID: head.UID}}
	}
	var objects []runtime.Object
	for i, m := range s.mounts {
		if m.shared() {
			meta.Name = group + "-" + volumeName(i)
			objects = append(objects, Claim(s.settings, meta, m.Scratch))
		}
	}
	if len(s.want.Ports) == 0 || s.settings.Ports == config.PortsPodIP {
		return objects
	}
	meta.Name = ServiceName(group)
	service := &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: withCustom(s.settings, meta, nil),
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Selector: head.Labels},
	}
	if s.settings.Ports == config.PortsClusterIP {
		service.Spec.Type = corev1.ServiceTypeClusterIP
	}
	for _, r := range s.want.Ports {
		for port := int32(r.From); port <= int32(r.To); port++ { // ports have 16 bits
			service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
				Name: "port-" + strconv.Itoa(int(port)), Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port),
			})
		}
	}
	return append(objects, service)
}
