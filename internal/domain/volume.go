package domain

import (
	"maps"
	"regexp"
	"strings"
	"time"
)

// VolumeType is SkyPilot's name for the one type of volume that there is.
const VolumeType = "k8s-pvc"

// AccessMode says who may mount a volume at once, in Kubernetes' words.
type AccessMode string

// The access modes.
const (
	ReadWriteOnce    AccessMode = "ReadWriteOnce" // one node
	ReadWriteOncePod AccessMode = "ReadWriteOncePod"
	ReadWriteMany    AccessMode = "ReadWriteMany"
	ReadOnlyMany     AccessMode = "ReadOnlyMany"
)

// VolumeSpec is the storage that a user asks for. Zero leaves it to the site.
type VolumeSpec struct {
	SizeGB       float64           `json:"size_gb,omitempty"`
	AccessMode   AccessMode        `json:"access_mode,omitempty"`
	StorageClass string            `json:"storage_class,omitempty"`
	Namespace    string            `json:"namespace,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	// Existing takes over what the site already has by the volume's name. Aloft never deletes that.
	Existing bool `json:"existing,omitempty"`
}

// Differs names the first field that asked gives and that s has otherwise, or returns "".
func (s VolumeSpec) Differs(asked VolumeSpec) string {
	switch {
	case asked.Existing != s.Existing:
		return "use_existing"
	case asked.Namespace != "" && asked.Namespace != s.Namespace:
		return "namespace"
	case asked.SizeGB != 0 && asked.SizeGB != s.SizeGB:
		return "size"
	case asked.AccessMode != "" && asked.AccessMode != s.AccessMode:
		return "access_mode"
	case asked.StorageClass != "" && asked.StorageClass != s.StorageClass:
		return "storage_class_name"
	case asked.Labels != nil && !maps.Equal(asked.Labels, s.Labels):
		return "labels"
	}
	return ""
}

// VolumeState is where a volume is in its life.
type VolumeState string

// The states of a volume. Only a ready one can be mounted.
const (
	VolumeCreating VolumeState = "CREATING" // recorded; the site may or may not have it
	VolumeReady    VolumeState = "READY"
	VolumeDeleting VolumeState = "DELETING"
)

// Volume is named storage on a site, which outlives the clusters that mount it.
type Volume struct {
	ID         string      `json:"-"` // never reused, unlike Name
	Name       string      `json:"name"`
	Kind       string      `json:"kind"` // of infrastructure
	Site       string      `json:"site,omitempty"`
	Spec       VolumeSpec  `json:"spec"`
	Handle     string      `json:"-"` // the site's own name for it
	Owner      User        `json:"-"`
	Workspace  string      `json:"-"`
	State      VolumeState `json:"-"`
	CreatedAt  time.Time   `json:"-"`
	AttachedAt time.Time   `json:"-"` // when a task last asked for it
	LastUse    string      `json:"-"`
	// Clusters and Jobs are those that use it, or are about to.
	Clusters []string `json:"-"`
	Jobs     []int    `json:"-"`
}

// Infra is the volume's site as --infra spells it.
func (v Volume) Infra() string { return Site{Kind: v.Kind, Name: v.Site}.Infra() }

// InUse reports whether a cluster or a managed job needs the volume.
func (v Volume) InUse() bool { return len(v.Clusters)+len(v.Jobs) > 0 }

// CheckUnused refuses the deletion of a volume that is in use.
func (v Volume) CheckUnused() error {
	switch {
	case len(v.Clusters) > 0:
		return Errorf(ErrInvalid, "volume %s is in use by cluster %s; run `aloft down %s` first", v.Name, strings.Join(v.Clusters, ", "), strings.Join(v.Clusters, " "))
	case len(v.Jobs) > 0:
		return Errorf(ErrInvalid, "volume %s is in use by managed job %d; wait for its end, or run `aloft jobs cancel %[2]d`", v.Name, v.Jobs[0])
	}
	return nil
}

// CheckReady refuses the use of a volume that is not ready.
func (v Volume) CheckReady() error {
	switch v.State {
	case VolumeCreating:
		return Errorf(ErrInvalid, "volume %s is not made yet; if that lasts, apply it again", v.Name)
	case VolumeDeleting:
		return Errorf(ErrInvalid, "volume %s is being deleted; if that lasts, run `aloft volumes delete %[1]s` again", v.Name)
	}
	return nil
}

// CheckIs refuses to take a volume for the one of its name that is asked for, if they differ.
func (v Volume) CheckIs(asked Volume) error {
	if v.Spec.Existing { // it is what the site says
		asked.Spec = VolumeSpec{Existing: asked.Spec.Existing, Namespace: asked.Spec.Namespace}
	}
	field := v.Spec.Differs(asked.Spec)
	if asked.Site != "" && asked.Site != v.Site {
		field = "infra"
	}
	if field == "" {
		return nil
	}
	return Errorf(ErrMismatch, "volume %s exists with another value of %s, and cannot be changed; choose another name, or delete it and its data first", v.Name, field)
}

const maxVolumeName = 253

var volumeName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// CheckVolumeName refuses a name that a claim could not have.
func CheckVolumeName(name string) error {
	if len(name) > maxVolumeName || !volumeName.MatchString(name) {
		return Errorf(ErrInvalid, "%.80q is not a valid volume name; use at most %d lower-case letters and digits, with '-' and '.' between", name, maxVolumeName)
	}
	return nil
}
