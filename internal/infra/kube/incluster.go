package kube

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/aloft-run/aloft/internal/durable"
)

const (
	// inCluster is SkyPilot's name for the context of the pod that the server runs in.
	inCluster = "in-cluster"
	// ownEntries names that context's cluster and user, apart from those of the kubeconfig.
	ownEntries = "aloft.run/in-cluster"
	// podAccount is where the kubelet puts a pod's service account.
	podAccount = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// addInCluster adds the context in-cluster if the server is in a pod whose account is in the folder, and the file has none of
// that name. It becomes the current one only if it is the only one.
func addInCluster(file *clientcmdapi.Config, account string) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" || file.Contexts[inCluster] != nil {
		return
	}
	namespace, err := os.ReadFile(filepath.Join(account, "namespace"))
	if err != nil { // the pod was given no account
		return
	}
	if len(file.Contexts) == 0 {
		file.CurrentContext = inCluster
	}
	file.Clusters[ownEntries] = &clientcmdapi.Cluster{Server: "https://" + net.JoinHostPort(host, port), CertificateAuthority: filepath.Join(account, "ca.crt")}
	// By its file, since the kubelet replaces the token before it expires.
	file.AuthInfos[ownEntries] = &clientcmdapi.AuthInfo{TokenFile: filepath.Join(account, "token")}
	file.Contexts[inCluster] = &clientcmdapi.Context{Cluster: ownEntries, AuthInfo: ownEntries, Namespace: strings.TrimSpace(string(namespace))}
}

// writeInCluster saves the context that [addInCluster] added, for kubectl, which finds a pod's
// account by itself only when it is given neither a context nor a timeout. The file holds no secret.
func writeInCluster(file *clientcmdapi.Config, path string) error {
	own := clientcmdapi.NewConfig()
	own.Clusters[inCluster], own.AuthInfos[inCluster] = file.Clusters[ownEntries], file.AuthInfos[ownEntries]
	own.Contexts[inCluster] = &clientcmdapi.Context{Cluster: inCluster, AuthInfo: inCluster}
	text, err := clientcmd.Write(*own)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = durable.WriteFile(path, text)
	}
	if err != nil {
		return fmt.Errorf("cannot write a kubeconfig for the context %s: %w", inCluster, err)
	}
	return nil
}
