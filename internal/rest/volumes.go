package rest

import (
	"encoding/json"
	"strconv"

	"github.com/aloft-run/aloft/internal/domain"
)

// VolumeBody is the body of POST /volumes/apply, which results in null, and of POST /volumes/validate.
type VolumeBody struct {
	Name string `json:"name"`
	Type string `json:"volume_type"`
	// The place is Infra, or Cloud and Region.
	Infra  string `json:"infra,omitempty"`
	Cloud  string `json:"cloud,omitempty"`
	Region string `json:"region,omitempty"`
	// Size and Config are as in a volume's file.
	Size              json.RawMessage   `json:"size,omitempty"`
	Config            json.RawMessage   `json:"config,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	UseExisting       bool              `json:"use_existing,omitempty"`
	EntrypointCommand string            `json:"entrypoint_command,omitempty"`
}

// VolumeConfig is a volume's `config`.
type VolumeConfig struct {
	AccessMode   domain.AccessMode `json:"access_mode,omitempty"`
	StorageClass string            `json:"storage_class_name,omitempty"`
	Namespace    string            `json:"namespace,omitempty"`
}

func volumeConfig(s domain.VolumeSpec) VolumeConfig {
	return VolumeConfig{AccessMode: s.AccessMode, StorageClass: s.StorageClass, Namespace: s.Namespace}
}

func volumeSize(s domain.VolumeSpec) string { return strconv.FormatFloat(s.SizeGB, 'f', -1, 64) }

// NewVolumeBody returns the body that asks for a volume.
func NewVolumeBody(v domain.Volume) VolumeBody {
	body := VolumeBody{Name: v.Name, Type: domain.VolumeType, Cloud: v.Kind, Region: v.Site, Labels: v.Spec.Labels, UseExisting: v.Spec.Existing}
	body.Config, _ = json.Marshal(volumeConfig(v.Spec)) // it is only text
	if v.Spec.SizeGB > 0 {
		body.Size = json.RawMessage(strconv.Quote(volumeSize(v.Spec)))
	}
	return body
}

// DeleteVolumesBody is the body of POST /volumes/delete, which results in null.
type DeleteVolumesBody struct {
	Names []string `json:"names"`
	// Purge forgets a volume that its site cannot delete.
	Purge bool `json:"purge,omitempty"`
}

// Volume is a row of GET /volumes.
type Volume struct {
	Name           string       `json:"name"`
	Type           string       `json:"type"`
	Cloud          string       `json:"cloud"`
	Region         string       `json:"region"`
	Size           string       `json:"size"` // in GB
	Config         VolumeConfig `json:"config"`
	NameOnCloud    string       `json:"name_on_cloud"`
	Status         string       `json:"status"` // READY, IN_USE or NOT_READY
	ErrorMessage   string       `json:"error_message,omitempty"`
	UserHash       string       `json:"user_hash"`
	UserName       string       `json:"user_name"`
	Workspace      string       `json:"workspace"`
	LaunchedAt     int64        `json:"launched_at"`
	LastAttachedAt *int64       `json:"last_attached_at"`
	LastUse        string       `json:"last_use"`
	UsedByClusters []string     `json:"usedby_clusters"`
	UsedByPods     []string     `json:"usedby_pods"` // always empty: a listing asks no site
	// These are ours.
	UsedByJobs  []int  `json:"usedby_jobs"`
	Infra       string `json:"infra"`
	UseExisting bool   `json:"use_existing"`
}

// Volumes returns the rows of /volumes. title says how to show a kind of infrastructure.
func Volumes(volumes []domain.Volume, title func(kind string) string) []Volume {
	rows := make([]Volume, len(volumes))
	for i, v := range volumes {
		row := Volume{
			Name: v.Name, Type: domain.VolumeType, Cloud: title(v.Kind), Region: v.Site, Size: volumeSize(v.Spec), Config: volumeConfig(v.Spec),
			NameOnCloud: v.Handle, Status: "READY", UserHash: v.Owner.ID, UserName: v.Owner.Name, Workspace: v.Workspace,
			LaunchedAt: v.CreatedAt.Unix(), LastUse: v.LastUse, Infra: v.Infra(), UseExisting: v.Spec.Existing,
			UsedByClusters: append([]string{}, v.Clusters...), UsedByPods: []string{}, UsedByJobs: append([]int{}, v.Jobs...),
		}
		if err := v.CheckReady(); err != nil {
			row.Status, row.ErrorMessage = "NOT_READY", err.Error()
		} else if v.InUse() {
			row.Status = "IN_USE"
		}
		if !v.AttachedAt.IsZero() {
			row.LastAttachedAt = new(v.AttachedAt.Unix())
		}
		rows[i] = row
	}
	return rows
}
