package podspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"github.com/aloft-run/aloft/internal/config"
)

// skyContainer is what SkyPilot calls the task's container.
const skyContainer = "ray-node"

// object is a JSON object. A patch has no other type: it may hold nulls and directives, which no Pod can.
type object = map[string]any

// metadata is what custom_metadata may hold.
type metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func metadataOf(p config.Patch) (m metadata, err error) {
	if p.Metadata != nil {
		err = decode(p.Metadata, &m)
	}
	if err != nil {
		return metadata{}, invalid("%scustom_metadata: %v; it takes labels and annotations", p.Source, err)
	}
	return m, nil
}

// customize lays over a pod, in this order, each custom_metadata, the task's labels, and each pod_config.
func (s *Shape) customize(core, pod *corev1.Pod) (*corev1.Pod, error) {
	label := func(source string, m metadata) error {
		for key, value := range m.Labels {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
		}
		for key, value := range m.Annotations {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
		return blame(source, cmp.Or(checkMetadata(m), intact(core, pod)))
	}
	for _, patch := range s.settings.Patches {
		custom, err := metadataOf(patch)
		if err = cmp.Or(err, label(patch.Source+"custom_metadata", custom)); err != nil {
			return nil, err
		}
	}
	if err := label("resources.labels", metadata{Labels: s.want.Labels}); err != nil {
		return nil, err
	}
	for _, patch := range s.settings.Patches {
		if patch.Pod == nil {
			continue
		}
		var err error
		if pod, err = merge(pod, patch.Pod); err == nil {
			err = cmp.Or(intact(core, pod), checkMetadata(metadata{pod.Labels, pod.Annotations}))
		}
		if err != nil {
			return nil, blame(patch.Source+"pod_config", err)
		}
	}
	return pod, nil
}

func blame(source string, err error) error {
	if err == nil {
		return nil
	}
	return invalid("%s: %v", source, err)
}

// merge applies a strategic merge patch, as `kubectl patch` does.
func merge(pod *corev1.Pod, text json.RawMessage) (merged *corev1.Pod, err error) {
	defer func() { // the library takes the types of directives' values on trust
		if recover() != nil {
			merged, err = nil, errors.New("a directive such as $patch has a value of the wrong type; correct it")
		}
	}()
	var patch object
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(text, &patch); err != nil {
		return nil, err
	}
	ours := pod.Spec.Containers[0].Name
	nameContainer(patch, ours)
	if err := conforms(patch); err != nil {
		return nil, err
	}
	before, _ := json.Marshal(pod) // neither of these can fail
	text, _ = json.Marshal(patch)
	after, err := strategicpatch.StrategicMergePatch(before, text, corev1.Pod{})
	if err != nil {
		return nil, fmt.Errorf("it cannot be merged: %w", err)
	}
	merged = new(corev1.Pod)
	if err := decode(after, merged); err != nil {
		return nil, err
	}
	// A merge puts the patch's items first.
	if i := slices.IndexFunc(merged.Spec.Containers, func(c corev1.Container) bool { return c.Name == ours }); i > 0 {
		c := merged.Spec.Containers[i]
		merged.Spec.Containers = slices.Insert(slices.Delete(merged.Spec.Containers, i, i+1), 0, c)
	}
	return merged, nil
}

// nameContainer gives our container's name to the one in a patch that means it:
// one that has SkyPilot's name or none, or is the only one and brings no image.
func nameContainer(patch object, ours string) {
	spec, _ := patch["spec"].(object)
	containers, _ := spec["containers"].([]any)
	for _, item := range containers {
		if c, ok := item.(object); ok && (c["name"] == nil || c["name"] == skyContainer || len(containers) == 1 && c["image"] == nil && c["$patch"] == nil) {
			c["name"] = ours
			return
		}
	}
}

// conforms names the first field of a patch that a Pod does not have, or not with such a value.
func conforms(patch object) error {
	fits := func(pod any) error {
		text, _ := json.Marshal(pod) // it was decoded from JSON
		return decode(text, new(corev1.Pod))
	}
	plain := withoutDirectives(patch)
	if fits(plain) != nil {
		return locate("", plain, fits)
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(corev1.Pod{})
	if err != nil {
		return err
	}
	return keyed("", patch, schema)
}

func withoutDirectives(value any) any {
	switch value := value.(type) {
	case object:
		plain := object{}
		for key, v := range value {
			if !strings.HasPrefix(key, "$") {
				plain[key] = withoutDirectives(v)
			}
		}
		return plain
	case []any:
		plain := make([]any, len(value))
		for i, v := range value {
			plain[i] = withoutDirectives(v)
		}
		return plain
	}
	return value
}

// locate narrows a value that does not fit down to the part that is to blame, by trying each alone.
// The decoder's own errors lack the indexes, and for a quantity the whole path.
func locate(path string, value any, fits func(any) error) error {
	switch value := value.(type) {
	case object:
		if fits(object{}) != nil {
			break
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			alone := func(v any) error { return fits(object{key: v}) }
			if alone(nil) != nil {
				return fmt.Errorf("%s is not a field of a Pod; check its spelling and its indentation", join(path, key))
			} else if alone(value[key]) != nil {
				return locate(join(path, key), value[key], alone)
			}
		}
	case []any:
		if fits([]any{}) != nil {
			break
		}
		alone := func(v any) error { return fits([]any{v}) }
		for i, item := range value {
			if alone(item) != nil {
				return locate(fmt.Sprintf("%s[%d]", path, i), item, alone)
			}
		}
	}
	for _, expected := range []struct {
		sample any
		words  string
	}{
		{[]any{}, "a list"}, {object{}, "a map"}, {true, "true or false"}, {"text", "text; put it in quotes"},
		{"1Gi", "a quantity such as 500m or 16Gi"}, {1, "a whole number"},
	} {
		if fits(expected.sample) == nil {
			return fmt.Errorf("%s must be %s", path, expected.words)
		}
	}
	return fmt.Errorf("%s has a value that it cannot take; correct it", path)
}

// keyed names the first item that lacks the key by which its list is merged.
func keyed(path string, patch object, schema strategicpatch.LookupPatchMeta) error {
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		var err error
		switch value := patch[key].(type) {
		case object:
			if inner, _, unknown := schema.LookupPatchMetadataForStruct(key); unknown == nil {
				err = keyed(join(path, key), value, inner)
			}
		case []any:
			inner, meta, unknown := schema.LookupPatchMetadataForSlice(key)
			for i := 0; unknown == nil && err == nil && i < len(value); i++ {
				item, _ := value[i].(object)
				at := fmt.Sprintf("%s[%d]", join(path, key), i)
				if by := meta.GetPatchMergeKey(); by != "" && item[by] == nil && item["$patch"] == nil {
					return fmt.Errorf("%s has no %s; add it", at, by)
				}
				err = keyed(at, item, inner)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// decode reads JSON as the API server does, which minds case and unknown fields.
func decode[T any](text []byte, v *T) error {
	unknown, err := strictjson.UnmarshalStrict(text, v, strictjson.DisallowUnknownFields)
	if err == nil && len(unknown) > 0 {
		return unknown[0]
	}
	return err
}
