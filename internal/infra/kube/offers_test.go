package kube

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

func TestPortsAreRefusedBeforeAnyPodIfTheRoleLacksServices(t *testing.T) {
	rehearse := func(granted string, ports ...task.PortRange) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review authorizationv1.SelfSubjectAccessReview
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
			review.Status.Allowed = review.Spec.ResourceAttributes.Resource == granted
			w.Header().Set("Content-Type", "application/json")
			assert.NoError(t, json.NewEncoder(w).Encode(review))
		}))
		defer server.Close()
		k := &access{name: "tenant", namespace: "lab", config: &rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}}
		k.client = kubernetes.NewForConfigOrDie(k.config)
		d := demand{task: &task.Task{NumNodes: 1, Candidates: []task.Resources{{Ports: ports}}}}
		return new(Provider).rehearse(t.Context(), k, d, facts{}, domain.Placement{Nodes: 1, CPUs: 1, MemoryGB: 1})
	}
	web := task.PortRange{From: 80, To: 80}
	require.NoError(t, rehearse("pods"))
	require.NoError(t, rehearse("services", web))
	err := rehearse("pods", web)
	require.ErrorContains(t, err, "may not create services, get services")
	require.Equal(t, domain.ErrInvalid, domain.KindOf(err))
}
