package podspec

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func TestWhatIsForAdmins(t *testing.T) {
	spec := func(text string) string { return "pod_config: {spec: {" + text + "}}" }
	container := func(text string) string { return spec("containers: [{" + text + "}]") }
	for own, refused := range map[string]string{
		"provision_timeout: 5": "",
		"custom_metadata: {labels: {app.kubernetes.io/name: a}, annotations: {note: b}}":                                                     "",
		spec("nodeSelector: {zone: a}, tolerations: [{operator: Exists}]"):                                                                   "",
		spec("volumes: [{name: v, emptyDir: {}}], containers: [{name: ray-node, volumeMounts: [{name: v, mountPath: /v}]}]"):                 "",
		container("env: [{name: A, value: b}, {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}], resources: {limits: {cpu: 2}}"): "",

		"remote_identity: deployer":                                 "remote_identity",
		"custom_metadata: {annotations: {example.org/role: admin}}": "custom_metadata.annotations.example.org/role",
		"pod_config: {spec: null}":                                  "pod_config.spec",

		spec("volumes: [{name: v, hostPath: {path: /data}}], containers: [{volumeMounts: [{name: v, mountPath: /v}]}]"): "volumes[0].hostPath",
		spec("volumes: [{name: v, secret: {secretName: s}}]"):                                                           "volumes[0].secret",
		spec("volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]"):                                             "volumes[0].persistentVolumeClaim",

		spec("serviceAccountName: deployer"):           "spec.serviceAccountName",
		spec("automountServiceAccountToken: true"):     "automountServiceAccountToken to true",
		spec("imagePullSecrets: [{name: s}]"):          "spec.imagePullSecrets",
		spec("hostNetwork: true"):                      "spec.hostNetwork",
		spec("hostPID: true"):                          "spec.hostPID",
		spec("securityContext: null"):                  "spec.securityContext",
		spec("initContainers: [{name: a, image: b}]"):  "spec.initContainers",
		spec("$patch: replace"):                        "spec.$patch",
		spec("nodeSelector: {pool: null}"):             "nodeSelector.pool to null",
		spec("nodeSelector: {$patch: replace}"):        "nodeSelector.$patch",
		container("name: sidecar, image: b"):           "containers[0].name to sidecar",
		container("name: [a], image: b"):               "containers[0].name",
		container("envFrom: [{secretRef: {name: s}}]"): "containers[0].envFrom",

		container("securityContext: {privileged: true}"):                            "securityContext.privileged",
		container("env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]"): "env[0].valueFrom.secretKeyRef",
		container("env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]"):              "NVIDIA_VISIBLE_DEVICES",
		container("resources: {limits: {nvidia.com/gpu: 8}}"):                       "limits.nvidia.com/gpu",
		container("volumeMounts: [{name: datasets, mountPath: /writable}]"):         "volumeMounts[0].name to datasets",
		container("volumeMounts: [{mountPath: /datasets, readOnly: false}]"):        "volumeMounts[0] without a name",
	} {
		file, err := taskfile.Parse("task.yaml", []byte("config: {kubernetes: {"+own+"}}"), task.Overrides{})
		require.NoError(t, err, own)
		if err = Permit(file.Tasks[0].Config.Kubernetes, "task"); refused == "" {
			require.NoError(t, err, own)
		} else {
			require.ErrorContains(t, err, refused, own)
			require.Equal(t, domain.ErrForbidden, domain.KindOf(err))
		}
	}
}
