package taskfile

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// VolumeFlags override a volume's file. Zero is not given.
type VolumeFlags struct {
	Name, Infra, Type, Size string
	UseExisting             *bool
}

// ParseVolume reads the file that describes a volume, which may be empty. Its error is an [*Error].
func ParseVolume(filename string, data []byte, o VolumeFlags) (domain.Volume, error) {
	text, err := decodeText(filename, data)
	if err != nil {
		return domain.Volume{}, err
	}
	p := &parser{}
	var v domain.Volume
	switch docs := p.documents(text, ""); {
	case len(p.problems) > 0:
	case len(docs) == 0:
		v = p.volume(&node{kind: mapKind}, o)
	case len(docs) > 1:
		p.errorf(docs[1], "a file describes one volume; give each its own")
	case docs[0].kind != mapKind:
		p.errorf(docs[0], `this is not a volume; write fields such as "name: data", with a space after each colon`)
	default:
		v = p.volume(docs[0], o)
	}
	return v, p.failure(filename, text)
}

func (p *parser) volume(doc *node, o VolumeFlags) domain.Volume {
	p.section(doc, "name", "type", "infra", "size", "labels", "config", "use_existing")
	get := func(key, flag string) *node {
		if flag != "" {
			return flagNode("--"+key, flag)
		}
		return doc.get(key)
	}
	name, place, size := get("name", o.Name), get("infra", o.Infra), get("size", o.Size)
	in := p.infra(fields{"infra": place})
	v := domain.Volume{Name: p.word(name), Kind: task.Kubernetes, Site: in.Region, Spec: p.volumeSpec(doc, get("type", o.Type), size)}
	if v.Spec.Existing = p.boolean(doc.get("use_existing")); o.UseExisting != nil {
		v.Spec.Existing = *o.UseExisting
	}
	if in.Provider != "" && in.Provider != task.Kubernetes {
		p.errorf(place, "volumes are only on Kubernetes; write k8s or k8s/CONTEXT")
	}
	if name.absent() {
		p.errorf(doc, "the volume has no name; add one, or pass --name")
	} else if err := domain.CheckVolumeName(v.Name); err != nil {
		p.errorf(name, "%v", err)
	}
	if size.absent() && !v.Spec.Existing {
		p.errorf(doc, "the volume has no size; add one such as 100GB, pass --size, or take over a claim with --use-existing")
	}
	return v
}

// volumeSpec reads what a volume's file shares with a volume that is written out in a task.
func (p *parser) volumeSpec(n, kind, size *node) domain.VolumeSpec {
	p.choice(kind, domain.VolumeType)
	config := n.get("config")
	p.section(config, "access_mode", "storage_class_name", "namespace")
	spec := domain.VolumeSpec{
		SizeGB: p.size(size), Labels: p.wordMap(n.get("labels")),
		StorageClass: p.word(config.get("storage_class_name")), Namespace: p.word(config.get("namespace")),
		AccessMode: domain.AccessMode(p.choice(config.get("access_mode"),
			string(domain.ReadWriteOnce), string(domain.ReadWriteOncePod), string(domain.ReadWriteMany), string(domain.ReadOnlyMany))),
	}
	for key, value := range map[string]string{"namespace": spec.Namespace, "storage_class_name": spec.StorageClass} {
		if value != "" && domain.CheckVolumeName(value) != nil {
			p.errorf(config.get(key), "is not a name in Kubernetes; use lower-case letters and digits, with '-' between")
		}
	}
	return spec
}

// volumes reads `volumes`, and `volume_mounts`, which is the same as SkyPilot's client resolves it.
func (p *parser) volumes(t *task.Task, doc *node, vars substitution) {
	add := func(at *node, v task.Volume, subPath *node) {
		if v.SubPath = p.word(subPath); path.IsAbs(v.SubPath) || slices.Contains(strings.Split(v.SubPath, "/"), "..") {
			p.errorf(subPath, "leads out of the volume; write a path such as runs/a")
		}
		if i := slices.IndexFunc(t.Volumes, func(other task.Volume) bool { return path.Clean(other.Path) == path.Clean(v.Path) }); i >= 0 {
			p.errorf(at, "has the same path as volume %d; remove one", i+1)
		}
		t.Volumes = append(t.Volumes, v)
	}
	for _, n := range p.entries(vars.apply(doc.get("volumes"))) {
		v := task.Volume{Path: p.destination(n, vars.expand(n, n.key))}
		size := n.get("size")
		switch {
		case !n.is(mapKind):
			v.Name = p.word(n)
		case !size.absent() && !n.get("name").absent():
			p.errorf(size, "a named volume has its size already; remove either size or name")
		case size.absent():
			if v.Name = p.word(n.get("name")); v.Name != "" {
				p.section(n, "name", "sub_path")
			}
		default:
			p.section(n, "name", "size", "type", "config", "labels", "sub_path")
			if !vars.pending(n) {
				v.Scratch = p.volumeSpec(n, n.get("type"), size)
			}
		}
		if v.Name == "" && size.absent() {
			p.errorf(n, "names no volume; write PATH: VOLUME_NAME, or PATH: {size: 10GB}")
		}
		add(n, v, n.get("sub_path"))
	}
	for _, n := range p.list(doc.get("volume_mounts")) {
		if !p.section(n, "path", "volume_name", "is_ephemeral", "sub_path", "volume_config") {
			continue
		}
		v := task.Volume{Path: p.destination(n, p.text(n.get("path")))}
		if spec := cmp.Or(n.get("volume_config"), n); p.boolean(n.get("is_ephemeral")) {
			v.Scratch = p.volumeSpec(spec, nil, p.require(spec, "size"))
		} else if v.Name = p.word(n.get("volume_name")); v.Name == "" {
			p.errorf(n, "has no volume_name; add it")
		}
		add(n, v, n.get("sub_path"))
		put(&t.Lines, "volumes", n.line)
	}
}
