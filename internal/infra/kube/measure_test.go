package kube

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCallNamesHoldNoObjectsName(t *testing.T) {
	for call, want := range map[string]string{
		"GET /version":               "get",
		"GET /api":                   "get",
		"GET /apis":                  "get",
		"GET /api/v1/nodes":          "get nodes",
		"GET /api/v1/namespaces/api": "get namespaces",
		"GET /api/v1/namespaces/ml/pods?watch=true":          "watch pods",
		"GET /api/v1/namespaces/ml/pods/exec":                "get pods",
		"GET /api/v1/namespaces/ml/pods/dev-0/log":           "get pods/log",
		"POST /k8s/c-1/api/v1/namespaces/ml/pods/dev-0/exec": "post pods/exec",
		"GET /apis/storage.k8s.io/v1/storageclasses/fast":    "get storageclasses",
	} {
		method, path, _ := strings.Cut(call, " ")
		require.Equal(t, want, callName(httptest.NewRequest(method, path, nil)), call)
	}
}
