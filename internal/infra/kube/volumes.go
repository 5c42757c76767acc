package kube

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/kube/podspec"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	labelVolume = "aloft.run/volume"
	// skyVolumeLabel holds the name of the volume for which SkyPilot made a claim.
	skyVolumeLabel = "skypilot-name"
)

var _ infra.VolumeKeeper = (*Provider)(nil)

// PlaceVolume implements [infra.VolumeKeeper]. A volume that names no context goes to the first.
func (p *Provider) PlaceVolume(ctx context.Context, v domain.Volume) (domain.Volume, error) {
	names, _, err := p.allowed(v.Site)
	if err != nil {
		return v, err
	}
	v.Site = names[0]
	k, err := p.volumeAccess(v)
	if err != nil {
		return v, err
	}
	v.Spec.Namespace = k.namespace
	if v.Spec.Existing {
		return k.adopt(ctx, v)
	}
	v.Handle = strings.TrimRight(v.Name[:min(len(v.Name), maxStem)], "-.") + "-" + v.ID[:8]
	v.Spec.AccessMode = cmp.Or(v.Spec.AccessMode, domain.ReadWriteOnce)
	claim, err := p.claim(v)
	if err != nil {
		return v, err
	}
	if claim, err = k.client.CoreV1().PersistentVolumeClaims(k.namespace).Create(ctx, claim, dryRun); apierrors.IsInvalid(err) {
		return v, domain.Errorf(domain.ErrInvalid, "Kubernetes refuses the volume: %v; correct its labels or config", err)
	} else if err != nil {
		return v, k.explain(err)
	}
	if class := claim.Spec.StorageClassName; class == nil {
		progress.Warn(ctx, "The context %s has no default storage class, so the claim waits for a PersistentVolume that fits; config.storage_class_name names a class.", k.name)
	} else if _, err := k.client.StorageV1().StorageClasses().Get(ctx, *class, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		progress.Warn(ctx, "The context %s has no storage class %s, so the claim waits for a PersistentVolume of that class.", k.name, *class)
	}
	return v, nil
}

func (p *Provider) volumeAccess(v domain.Volume) (*access, error) {
	if _, err := findKubectl(); err != nil {
		return nil, err
	}
	k, err := p.access(v.Site)
	if err != nil {
		return nil, err
	}
	return k.in(v.Spec.Namespace), nil
}

// adopt describes a volume by the claim that has its name, or that SkyPilot made for a volume of that name.
func (k *access) adopt(ctx context.Context, v domain.Volume) (domain.Volume, error) {
	claims := k.client.CoreV1().PersistentVolumeClaims(k.namespace)
	claim, err := claims.Get(ctx, v.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && len(validation.IsValidLabelValue(v.Name)) == 0 {
		if list, _ := claims.List(ctx, metav1.ListOptions{LabelSelector: skyVolumeLabel + "=" + v.Name}); list != nil && len(list.Items) == 1 {
			claim, err = &list.Items[0], nil
		}
	}
	if apierrors.IsNotFound(err) {
		return v, domain.Errorf(domain.ErrNotFound, "namespace %s of the context %s has no claim %s; correct the name, or drop use_existing and give a size", k.namespace, k.name, v.Name)
	} else if err != nil {
		return v, k.explain(err)
	}
	size := claim.Spec.Resources.Requests.Storage()
	if claim.Status.Phase == corev1.ClaimBound {
		size = claim.Status.Capacity.Storage()
	}
	asked := v.Spec
	v.Handle, v.Spec = claim.Name, domain.VolumeSpec{Existing: true, Namespace: k.namespace, SizeGB: float64(size.Value()) / (1 << 30)}
	if class := claim.Spec.StorageClassName; class != nil {
		v.Spec.StorageClass = *class
	}
	for _, mode := range []domain.AccessMode{asked.AccessMode, domain.ReadWriteMany, domain.ReadWriteOnce, domain.ReadWriteOncePod, domain.ReadOnlyMany} {
		if slices.Contains(claim.Spec.AccessModes, corev1.PersistentVolumeAccessMode(mode)) {
			v.Spec.AccessMode = cmp.Or(v.Spec.AccessMode, mode)
		}
	}
	if field := v.Spec.Differs(asked); field != "" {
		progress.Warn(ctx, "%s has no effect: the claim %s is taken as it is.", field, claim.Name)
	}
	return v, nil
}

func (p *Provider) claim(v domain.Volume) (*corev1.PersistentVolumeClaim, error) {
	settings, err := p.settings()
	labels := map[string]string{labelInstallation: p.options.Installation, labelVolume: v.ID}
	return podspec.Claim(settings.Context(v.Site), metav1.ObjectMeta{Name: v.Handle, Namespace: v.Spec.Namespace, Labels: labels}, v.Spec), err
}

// CreateVolume implements [infra.VolumeKeeper].
func (p *Provider) CreateVolume(ctx context.Context, v domain.Volume) error {
	k, err := p.volumeAccess(v)
	if err != nil || v.Spec.Existing {
		return err
	}
	claim, err := p.claim(v)
	if err != nil {
		return err
	}
	if err = k.send(ctx, "create", []runtime.Object{claim}); err != nil {
		if _, absent := k.client.CoreV1().PersistentVolumeClaims(k.namespace).Get(ctx, v.Handle, metav1.GetOptions{}); absent == nil {
			return nil // a twin made it
		}
	}
	return err
}

// DeleteVolume implements [infra.VolumeKeeper]. A claim that was taken over stays.
func (p *Provider) DeleteVolume(ctx context.Context, v domain.Volume) error {
	if v.Spec.Existing {
		progress.Say(ctx, "The claim %s stays, since Aloft did not make it.", v.Handle)
		return nil
	}
	k, err := p.volumeAccess(v)
	if err != nil {
		return err
	}
	// Kubernetes would accept the deletion, and carry it out when the last pod has gone.
	pods, err := k.client.CoreV1().Pods(k.namespace).List(ctx, metav1.ListOptions{FieldSelector: unfinished})
	if err != nil {
		return domain.Errorf(domain.ErrUnavailable, "%v", k.explain(err))
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Spec.Volumes, func(mounted corev1.Volume) bool {
			return mounted.PersistentVolumeClaim != nil && mounted.PersistentVolumeClaim.ClaimName == v.Handle
		}) {
			return domain.Errorf(domain.ErrInvalid, "volume %s is in use by the pod %s in namespace %s; delete that first", v.Name, pod.Name, k.namespace)
		}
	}
	err = k.kubectl(ctx, nil, "delete", "persistentvolumeclaim", v.Handle, "--ignore-not-found", "--wait=false")
	return err
}

// mounts returns a task's volumes as its pods in a context would mount them.
func (p *Provider) mounts(ctx context.Context, k *access, t *task.Task) ([]podspec.Mount, error) {
	mounts := make([]podspec.Mount, len(t.Volumes))
	for i, want := range t.Volumes {
		if strings.HasPrefix(path.Clean(want.Path)+"/", poddir.Root+"/") {
			return nil, domain.Errorf(domain.ErrInvalid, "volumes: %s is Aloft's own folder in a pod; mount the volume elsewhere", poddir.Root)
		}
		if rest, ok := strings.CutPrefix(want.Path, "~/"); ok {
			want.Path = path.Join(poddir.Home, rest)
		}
		if mounts[i] = (podspec.Mount{Path: want.Path, SubPath: want.SubPath, Scratch: want.Scratch}); want.Name == "" {
			if ns := want.Scratch.Namespace; ns != "" && ns != k.namespace {
				return nil, domain.Errorf(domain.ErrInvalid, "volumes: a volume without a name is made beside its pods, in namespace %s; remove its namespace", k.namespace)
			}
			continue
		}
		v, err := p.options.Volume(ctx, want.Name)
		switch mode := v.Spec.AccessMode; {
		case err != nil:
			return nil, err
		case v.Site != k.name:
			return nil, misfitError{domain.Errorf(domain.ErrUnavailable, "volume %s is on %s; run the task there", v.Name, v.Infra())}
		case v.Spec.Namespace != k.namespace:
			return nil, domain.Errorf(domain.ErrInvalid, "volume %s is in namespace %s, and pods go to %s; set kubernetes.namespace, or make the volume there",
				v.Name, v.Spec.Namespace, k.namespace)
		case t.NumNodes > 1 && (mode == domain.ReadWriteOnce || mode == domain.ReadWriteOncePod):
			return nil, domain.Errorf(domain.ErrInvalid, "volume %s is %s, and %d nodes cannot share it; use one node, or a volume with access_mode ReadWriteMany",
				v.Name, mode, t.NumNodes)
		}
		mounts[i].Claim, mounts[i].ReadOnly = v.Handle, v.Spec.AccessMode == domain.ReadOnlyMany
	}
	return mounts, nil
}

// findClaims makes sure that nobody has deleted the claims of the mounts, for which a pod would wait in vain.
func (k *access) findClaims(ctx context.Context, mounts []podspec.Mount) error {
	for _, m := range mounts {
		if m.Claim == "" {
			continue
		}
		claim, err := k.client.CoreV1().PersistentVolumeClaims(k.namespace).Get(ctx, m.Claim, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && claim.DeletionTimestamp != nil {
			return domain.Errorf(domain.ErrInvalid, "the claim %s of the volume at %s has been deleted; run `aloft volumes delete`, and apply the volume again", m.Claim, m.Path)
		} else if err != nil {
			return k.explain(err)
		}
	}
	return nil
}
