package kube

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

// A managed job waits for ever on what is forbidden, so only a matter of rights may count as that.
func TestRefusalsOfTheAPIServer(t *testing.T) {
	const forbidden, size, lacking = `pods "p" is forbidden: `, "set_pod_resource_limits", "correct remote_identity or pod_config"
	for _, c := range []struct {
		said   string
		kind   domain.ErrorKind
		advice string
	}{
		{forbidden + "maximum cpu usage per Container is 1, but limit is 2", domain.ErrInvalid, size},
		{forbidden + "minimum memory usage per Pod is 1Gi, but request is 1048576", domain.ErrInvalid, size},
		{forbidden + "cpu max limit to request ratio per Container is 2, but provided ratio is 10.000000", domain.ErrInvalid, size},
		{`Pod "p" is invalid: spec.containers[0].resources.requests: Invalid value: "2": must be less than or equal to cpu limit of 1`, domain.ErrInvalid, size},
		{`persistentvolumeclaims "v" is forbidden: maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi`, domain.ErrInvalid, "change its size"},
		{forbidden + `error looking up service account lab/ann: serviceaccount "ann" not found`, domain.ErrInvalid, lacking},
		{forbidden + "no PriorityClass with name high was found", domain.ErrInvalid, lacking},
		{forbidden + `pod rejected: RuntimeClass "kata" not found`, domain.ErrInvalid, lacking},
		{forbidden + `error looking up service account lab/default: serviceaccount "default" not found`, "", "not found"},
		{forbidden + "status unknown for quota: team, resources: pods", domain.ErrUnavailable, "try again"},
		{forbidden + "exceeded quota: team, requested: pods=1, used: pods=1, limited: pods=1", domain.ErrUnavailable, "ask for less"},
		{forbidden + "unable to create new content in namespace lab because it is being terminated", domain.ErrUnavailable, "is being deleted"},
		{`Internal error occurred: failed calling webhook "w": failed to call webhook: remote error: tls: bad certificate`, "", "admission webhook"},
		{`pods is forbidden: User "system:serviceaccount:lab:ann" cannot create resource "pods"`, domain.ErrForbidden, "administrator"},
	} {
		err := (&access{name: "prod", namespace: "lab"}).explain(errors.New(c.said))
		require.ErrorContains(t, err, c.advice)
		require.Equal(t, c.kind, domain.KindOf(err), c.said)
	}
}

func TestAnAuthProviderIsRefusedWithTheWayOut(t *testing.T) {
	_, err := inPod(t, `{apiVersion: v1, kind: Config, clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}],
		users: [{name: u, user: {auth-provider: {name: oidc}}}], contexts: [{name: lab, context: {cluster: c, user: u}}]}`).access("lab")
	require.ErrorContains(t, err, "auth-provider oidc, and Aloft needs an exec plugin")
}
