package domain

import (
	"regexp"
	"time"
)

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

const maxVolumeName = 253

var volumeName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// CheckVolumeName refuses a name that a claim could not have.
func CheckVolumeName(name string) error {
	if len(name) > maxVolumeName || !volumeName.MatchString(name) {
		return Errorf(ErrInvalid, "%.80q is not a valid volume name; use at most %d lower-case letters and digits, with '-' and '.' between", name, maxVolumeName)
	}
	return nil
}
