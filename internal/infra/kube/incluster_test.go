package kube

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/aloft-run/aloft/internal/config"
)

// inPod returns a provider that finds a made-up service account, and the given kubeconfig.
func inPod(t *testing.T, kubeconfig string) *Provider {
	dir := t.TempDir()
	authority, _, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	require.NoError(t, err)
	for name, text := range map[string]string{"namespace": "lab\n", "token": "made-up", "ca.crt": string(authority), "kubeconfig": kubeconfig} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "::1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "6443")
	p := New(Options{Home: config.Home(dir), UserHome: dir})
	t.Cleanup(p.Close)
	p.account = dir
	return p
}

func TestAPodWithoutAKubeconfigUsesItsOwnAccount(t *testing.T) {
	p := inPod(t, "")
	names, _, err := p.allowed("")
	require.NoError(t, err)
	require.Equal(t, []string{inCluster}, names)

	k, err := p.access(inCluster)
	require.NoError(t, err)
	require.Equal(t, "https://[::1]:6443", k.config.Host)
	require.Equal(t, filepath.Join(p.account, "token"), k.config.BearerTokenFile)
	require.Equal(t, []string{"kubectl", "--kubeconfig", k.ownFile, "--context", inCluster, "--namespace", "lab", "get"}, k.command("get"))
	written, err := clientcmd.LoadFromFile(k.ownFile)
	require.NoError(t, err)
	user := written.AuthInfos[written.Contexts[inCluster].AuthInfo]
	require.Equal(t, k.config.BearerTokenFile, user.TokenFile)
	require.Empty(t, user.Token)

	require.NoError(t, os.Remove(filepath.Join(p.account, "namespace")))
	_, _, err = p.allowed("")
	require.ErrorIs(t, err, errNoContexts)
}

func TestAKubeconfigWinsOverThePodsAccount(t *testing.T) {
	with := func(name string) *Provider {
		return inPod(t, "current-context: "+name+"\ncontexts: [{name: "+name+", context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]")
	}
	p := with("other")
	names, _, err := p.allowed("")
	require.NoError(t, err)
	require.Equal(t, []string{"other"}, names)
	_, _, err = p.allowed(inCluster)
	require.ErrorContains(t, err, "add it to kubernetes.allowed_contexts")

	k, err := with(inCluster).access(inCluster)
	require.NoError(t, err)
	require.Equal(t, "https://127.0.0.1:1", k.config.Host)
	require.NotContains(t, k.command(), "--kubeconfig")
}
