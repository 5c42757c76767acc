//go:build sites

package kube_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

// disk stands in for a provisioner: it offers a folder on node1, in the storage class that is named as the namespace is.
func (l *lab) disk(name string, mode domain.AccessMode) {
	l.t.Helper()
	name = l.ns + "-" + name
	l.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
  storageClassName: %s, capacity: {storage: 1Gi}, accessModes: [%s], hostPath: {path: /var/lib/disks/%[1]s, type: DirectoryOrCreate},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]}]}}}}`, name, l.ns, mode))
	l.t.Cleanup(func() { l.kubectl("delete", "persistentvolume", name, "--wait=false") })
}

func (l *lab) volumes() []rest.Volume {
	l.t.Helper()
	return harness.JSON[[]rest.Volume](l.World, "volumes", "ls")
}

func (l *lab) claims() string {
	l.t.Helper()
	return l.kubectl("get", "persistentvolumeclaims", "--output=jsonpath={.items[*].metadata.name}")
}

func TestAVolumeOutlivesItsClusters(t *testing.T) {
	l := newLab(t)
	l.settings("  allowed_contexts: [tenant, admin]\n")
	l.disk("data", domain.ReadWriteOnce)
	l.Write("volume.yaml", "name: data\ntype: k8s-pvc\ninfra: k8s\nsize: 1Gi\nconfig: {storage_class_name: "+l.ns+"}")
	l.Write("write.yaml", "volumes: {/data: data}\nrun: mkdir /data/runs && echo kept >/data/runs/note")
	l.Write("read.yaml", "volumes: {~/runs: {name: data, sub_path: runs}}\nrun: cat ~/runs/note")
	require.Contains(t, l.Exits(1, small("launch", "-y", "write.yaml")...).Stderr, `there is no volume "data"`)

	l.Run("volumes", "apply", "volume.yaml")
	l.Run("volumes", "apply", "volume.yaml")
	require.Contains(t, l.Exits(1, "volumes", "apply", "volume.yaml", "--size", "2").Stderr, "exists with another value of size")
	v := l.volumes()[0]
	require.Equal(t, []string{"READY", "kubernetes/tenant", "1", l.claims()}, []string{v.Status, v.Infra, v.Size, v.NameOnCloud})
	require.Contains(t, l.refusal("write.yaml", "--num-nodes", "2"), "2 nodes cannot share it")
	require.Contains(t, l.refusal("write.yaml", "--infra", "k8s/admin"), "volume data is on kubernetes/tenant")
	require.Contains(t, l.refusal("write.yaml", "--infra", "local"), "volumes are only on Kubernetes")

	l.Run(small("launch", "-y", "-c", "dev", "write.yaml")...)
	require.Regexp(t, `data +kubernetes/tenant +1 GB +ReadWriteOnce +IN_USE +dev`, l.Run("volumes", "ls").Stdout)
	require.Contains(t, l.Exits(1, "volumes", "delete", "data", "--purge").Stderr, "in use by cluster dev")
	require.Contains(t, l.Exits(1, small("launch", "-y", "-c", "dev", "read.yaml")...).Stderr, "was made without that volume")
	l.Run("down", "-y", "dev")

	require.Contains(t, l.Run(small("jobs", "launch", "-y", "read.yaml")...).Stdout, "kept")
	l.Until("the job to let go of the volume", func() bool { return l.volumes()[0].Status == "READY" })

	l.apply(`{apiVersion: v1, kind: Pod, metadata: {name: theirs}, spec: {schedulingGates: [{name: test}], containers: [{name: c, image: "` + kubesite.Busybox + `"}],
  volumes: [{name: v, persistentVolumeClaim: {claimName: ` + v.NameOnCloud + `}}]}}`)
	require.Contains(t, l.Exits(1, "volumes", "delete", "data").Stderr, "in use by the pod theirs")
	require.Equal(t, "READY", l.volumes()[0].Status)
	l.kubectl("delete", "pod", "theirs")
	l.Run("volumes", "delete", "da*")
	require.Empty(t, l.volumes())
	l.Until("the claim to go", func() bool { return l.claims() == "" })
}

func TestScratchVolumesGoWithTheirPods(t *testing.T) {
	l := newLab(t)
	l.disk("shared", domain.ReadWriteMany)
	l.disk("own0", domain.ReadWriteOnce)
	l.disk("own1", domain.ReadWriteOnce)
	l.Write("task.yaml", fmt.Sprintf(`
num_nodes: 2
volumes:
  /shared: {size: 1, config: {storage_class_name: %s, access_mode: ReadWriteMany}}
  /own: {size: 1, config: {storage_class_name: %[1]s}}
run: |
  touch /shared/$SKYPILOT_NODE_RANK /own/$SKYPILOT_NODE_RANK
  until [ -e /shared/0 -a -e /shared/1 ]; do sleep 0.1; done
  [ "$(ls /own)" = $SKYPILOT_NODE_RANK ]`, l.ns))
	l.Run(small("launch", "-y", "-c", "dev", "task.yaml")...)
	l.Run("down", "-y", "dev")
	l.Until("the claims to go", func() bool { return l.claims() == "" })
}

func TestVolumesThatAloftDidNotMakeOrCannotReach(t *testing.T) {
	l := newLab(t)
	l.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team-1a2b, labels: {skypilot-name: team}},
  spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 3Gi}}}}`)
	require.Contains(t, l.Exits(1, "volumes", "apply", "-n", "absent", "--use-existing").Stderr, "has no claim absent")
	l.Run("volumes", "apply", "-n", "team", "--use-existing")
	v := l.volumes()[0]
	require.Equal(t, []string{"3", "ReadWriteMany", "team-1a2b"}, []string{v.Size, string(v.Config.AccessMode), v.NameOnCloud})
	require.Contains(t, l.Run("volumes", "delete", "team").Stderr, "team-1a2b stays")
	require.Equal(t, "team-1a2b", l.claims())

	// As SkyPilot's client sends it.
	const body = `{"name": "data", "volume_type": "k8s-pvc", "cloud": "kubernetes", "region": null, "zone": null, "size": "%s",
		"config": {"namespace": null}, "labels": {"team": "%s"}, "use_existing": null}`
	apply := func(size, label string) harness.Reply {
		return l.Call(http.MethodPost, "/volumes/apply", fmt.Appendf(nil, body, size, label), rest.HeaderPrefer, rest.PreferWait)
	}
	require.Contains(t, apply("lots", "a").Body, "expected a size")
	require.Contains(t, apply("1", "a b").Body, "Kubernetes refuses the volume")
	require.Empty(t, l.volumes())
	require.Equal(t, http.StatusOK, apply("1", "a").Status)

	l.kubectl("delete", "persistentvolumeclaims", "--selector=team=a")
	l.Write("task.yaml", "volumes: {/data: data}")
	require.Contains(t, l.refusal("task.yaml"), "has been deleted")

	l.reconfigure("delete-context", "admin")
	require.Contains(t, l.Exits(1, "volumes", "delete", "data").Stderr, "there is no Kubernetes context")
	l.Run("volumes", "delete", "--all", "--yes", "--purge")
	require.Empty(t, l.volumes())
}
