package podspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	strictjson "sigs.k8s.io/json"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// limit returns the path of what is for admins in the value at a path of a patch, or "".
type limit func(at string, value any) string

// Permit refuses what a task's own settings may do only for an admin. It goes by a list of what is harmless, so
// that a field which Kubernetes adds is refused. ours names the task's container.
func Permit(own task.PodConfig, ours string) error {
	var pod, meta object
	// What cannot be read is refused when the pod is made.
	_ = strictjson.UnmarshalCaseSensitivePreserveInts(own.Pod, &pod)
	_ = strictjson.UnmarshalCaseSensitivePreserveInts(own.CustomMetadata, &meta)
	nameContainer(pod, ours)
	where := cmp.Or(podLimit(pod, ours)("pod_config", pod), metadataLimit("custom_metadata", meta))
	if own.RemoteIdentity != "" {
		where = "remote_identity"
	}
	if where == "" {
		return nil
	}
	return domain.Errorf(domain.ErrForbidden, "only admins may set config.kubernetes.%.200s, since pods are made with the server's own rights; "+
		"remove it, or ask an admin to put it in the server's settings", where)
}

// An annotation with a prefix is an order to some controller, which may hand out a role, a secret or a network.
var metadataLimit = fields(map[string]limit{"labels": plain, "annotations": keys(func(key string) bool { return !strings.Contains(key, "/") })})

func podLimit(pod object, ours string) limit {
	// A mount of any other volume could make one of the settings' writable.
	scratch := []any{shmVolume}
	spec, _ := pod["spec"].(object)
	volumes, _ := spec["volumes"].([]any)
	for _, item := range volumes {
		if v, _ := item.(object); v["emptyDir"] != nil {
			scratch = append(scratch, nameOf(object{"name": v["name"]}))
		}
	}
	amounts := keys(func(name string) bool { // GPUs are counted against limits, and so come only from resources.accelerators
		return slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "vpc.amazonaws.com/efa"}, name) ||
			strings.HasPrefix(name, "hugepages-") || strings.HasPrefix(name, "rdma/")
	})
	container := fields(map[string]limit{
		"name": oneOf(ours), "image": plain, "imagePullPolicy": plain,
		"resources":       fields(map[string]limit{"requests": amounts, "limits": amounts}),
		"securityContext": fields(map[string]limit{"readOnlyRootFilesystem": oneOf(true), "allowPrivilegeEscalation": oneOf(false)}),
		"env": each(fields(map[string]limit{
			"name": variable, "value": plain, "valueFrom": fields(map[string]limit{"fieldRef": plain, "resourceFieldRef": plain}),
		})),
		"volumeMounts": each(named(fields(map[string]limit{"name": oneOf(scratch...), "mountPath": plain, "subPath": plain, "readOnly": plain}))),
	})
	rest := fields(map[string]limit{
		"containers": each(named(container)), "volumes": plain, "automountServiceAccountToken": oneOf(false),
		"nodeSelector": plain, "affinity": plain, "tolerations": plain, "topologySpreadConstraints": plain, "activeDeadlineSeconds": plain,
	})
	sources := each(fields(map[string]limit{"name": plain, "emptyDir": plain}))
	return fields(map[string]limit{"apiVersion": plain, "kind": plain, "metadata": metadataLimit, "spec": func(at string, value any) string {
		return cmp.Or(sources(at+".volumes", volumes), rest(at, value)) // a volume says more than its mount
	}})
}

// plain allows any value but a null or a directive, which would take away what the settings have put there.
func plain(at string, value any) string {
	switch value.(type) {
	case nil:
		return at + " to null"
	case object:
		return keys(func(key string) bool { return !strings.HasPrefix(key, "$") })(at, value)
	case []any:
		return each(plain)(at, value)
	}
	return ""
}

// variable keeps the GPUs of other pods hidden.
func variable(at string, value any) string {
	if value == "NVIDIA_VISIBLE_DEVICES" {
		return at + " to NVIDIA_VISIBLE_DEVICES"
	}
	return plain(at, value)
}

func oneOf(allowed ...any) limit {
	return func(at string, value any) string {
		if slices.Contains(allowed, value) {
			return ""
		}
		return fmt.Sprintf("%s to %v", at, cmp.Or(value, "null"))
	}
}

// named refuses an item that would take its name from the one that it is merged into.
func named(inner limit) limit {
	return func(at string, value any) string {
		if item, _ := value.(object); item["name"] == nil {
			return at + " without a name"
		}
		return inner(at, value)
	}
}

func fields(allowed map[string]limit) limit {
	return members(func(key string) limit { return allowed[key] })
}

func keys(allowed func(string) bool) limit {
	return members(func(key string) limit {
		if allowed(key) {
			return plain
		}
		return nil
	})
}

// members allows an object with those keys that have a limit.
func members(limitOf func(key string) limit) limit {
	return func(at string, value any) string {
		o, ok := value.(object)
		if !ok {
			return at
		}
		for _, key := range slices.Sorted(maps.Keys(o)) {
			if inner := limitOf(key); inner == nil {
				return join(at, key)
			} else if where := inner(join(at, key), o[key]); where != "" {
				return where
			}
		}
		return ""
	}
}

func each(inner limit) limit {
	return func(at string, value any) string {
		items, ok := value.([]any)
		if !ok {
			return at
		}
		for i, item := range items {
			if where := inner(fmt.Sprintf("%s[%d]", at, i), item); where != "" {
				return where
			}
		}
		return ""
	}
}
