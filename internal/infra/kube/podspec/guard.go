package podspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ownPrefix begins the labels and annotations that the server acts on.
const ownPrefix = "aloft.run/"

// intact names the first part of a core that a pod has lost or changed.
func intact(core, pod *corev1.Pod) error {
	where := missing("", generic(core), generic(pod))
	if where == "" {
		where = unsettled(core, pod)
	}
	if where != "" {
		return fmt.Errorf("%s is set by Aloft, whose agent needs it as it is; remove it", where)
	}
	return nil
}

func generic(pod *corev1.Pod) (o object) {
	text, _ := json.Marshal(pod) // neither can fail
	_ = json.Unmarshal(text, &o)
	return o
}

// missing returns the path of something in want that have lacks, or "". The items of a list of objects are known by their names.
func missing(at string, want, have any) string {
	switch want := want.(type) {
	case nil:
		return ""
	case object:
		have, ok := have.(object)
		if !ok {
			return at
		}
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if where := missing(join(at, key), want[key], have[key]); where != "" {
				return where
			}
		}
		return ""
	case []any:
		items, _ := have.([]any)
		if len(want) == 0 || nameOf(want[0]) == "" {
			break
		}
		for _, item := range want {
			where := fmt.Sprintf("%s[%s]", at, nameOf(item))
			i := slices.IndexFunc(items, func(other any) bool { return nameOf(other) == nameOf(item) })
			if i < 0 || !strings.HasSuffix(at, ".containers") && !reflect.DeepEqual(item, items[i]) {
				return where
			} else if where = missing(where, item, items[i]); where != "" {
				return where
			}
		}
		return ""
	}
	if !reflect.DeepEqual(want, have) {
		return at
	}
	return ""
}

func nameOf(item any) string {
	o, _ := item.(object)
	name, _ := cmp.Or(o["mountPath"], o["name"]).(string)
	return name
}

// unsettled returns the path of something that a core leaves out, and counts on being left out, or "".
func unsettled(core, pod *corev1.Pod) string {
	was, c := core.Spec.Containers[0], pod.Spec.Containers[0]
	at := "spec.containers[" + was.Name + "]."
	switch {
	case pod.APIVersion != "v1" || pod.Kind != "Pod":
		return "kind"
	case pod.Namespace != core.Namespace:
		return "metadata.namespace"
	case !slices.Equal(c.Args, was.Args):
		return at + "args"
	case !reflect.DeepEqual(c.RestartPolicy, was.RestartPolicy) || len(c.RestartPolicyRules) > 0:
		return at + "restartPolicy"
	case c.TTY != was.TTY: // a terminal would rewrite what the agent prints
		return at + "tty"
	}
	return cmp.Or(forged("metadata.labels", core.Labels, pod.Labels), forged("metadata.annotations", core.Annotations, pod.Annotations))
}

// forged returns the path of a key of our own that only the pod has, or "".
func forged(at string, core, pod map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(pod)) {
		if _, ours := core[key]; !ours && strings.HasPrefix(key, ownPrefix) {
			return join(at, key)
		}
	}
	return ""
}

func checkMetadata(m metadata) error {
	problems := append(metavalidation.ValidateLabels(m.Labels, field.NewPath("metadata", "labels")),
		apivalidation.ValidateAnnotations(m.Annotations, field.NewPath("metadata", "annotations"))...)
	if len(problems) == 0 {
		return nil
	}
	first := slices.MinFunc(problems, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	reason, _, _ := strings.Cut(first.Error(), " (e.g.")
	return errors.New(reason)
}

// check finds what is wrong with a finished pod, as far as that can be told without the API server.
func check(pod *corev1.Pod) error {
	var paths []string
	for _, m := range pod.Spec.Containers[0].VolumeMounts {
		if slices.Contains(paths, path.Clean(m.MountPath)) {
			return invalid("two volumes are mounted at %s; choose another path", m.MountPath)
		}
		paths = append(paths, path.Clean(m.MountPath))
	}
	return blame("the pod", checkMetadata(metadata{pod.Labels, pod.Annotations}))
}

// Probe returns a pod that the `baseline` level admits and `restricted` does not. It is for a dry run, to learn which holds.
func Probe(namespace string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "aloft-probe-", Namespace: namespace},
		Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "probe", Image: defaultImage}}},
	}
}
