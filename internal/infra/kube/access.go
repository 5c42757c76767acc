package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/version"
)

const (
	dialTimeout = 5 * time.Second
	callTimeout = 10 * time.Second
)

// access is the way into one context.
type access struct {
	name      string
	namespace string // for new pods
	// client gives up on a call after callTimeout, and patient, for watches and logs, only with its context.
	client, patient kubernetes.Interface
	config          *rest.Config
	stamp           string // of the kubeconfig's entries that it was made from
	ownFile         string // the kubeconfig for kubectl, if the server's lacks the context
}

// kubeconfig returns $KUBECONFIG or ~/.kube/config as it is now, and in a pod the context in-cluster. A missing file is empty.
func (p *Provider) kubeconfig() (*clientcmdapi.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false
	file, err := rules.Load()
	if err != nil {
		return nil, domain.Errorf(domain.ErrInvalid, "cannot read the kubeconfig: %v; `kubectl config view` must work for the server's user", err)
	}
	addInCluster(file, p.account)
	return file, nil
}

// access returns the way into a context. It contacts nothing.
func (p *Provider) access(name string) (*access, error) {
	file, err := p.kubeconfig()
	if err != nil {
		return nil, err
	}
	entry := file.Contexts[name]
	if entry == nil {
		return nil, domain.Errorf(domain.ErrInvalid, "there is no Kubernetes context %.80q; the server's kubeconfig has: %s",
			name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(file.Contexts)), ", "), "none"))
	}
	namespace := cmp.Or(p.namespaceSetting(name), entry.Namespace, "default")
	stamp, err := json.Marshal(struct {
		Namespace string
		Cluster   *clientcmdapi.Cluster
		User      *clientcmdapi.AuthInfo
	}{namespace, file.Clusters[entry.Cluster], file.AuthInfos[entry.AuthInfo]})
	if err != nil {
		return nil, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if k := p.accesses[name]; k != nil && k.stamp == string(stamp) {
		return k, nil
	}
	k := &access{name: name, namespace: namespace, stamp: string(stamp)}
	if err := k.connect(file); err != nil {
		return nil, domain.Errorf(domain.ErrInvalid, "the Kubernetes context %s cannot be used: %v; mend it in the server's kubeconfig", name, err)
	}
	if entry.Cluster == ownEntries {
		k.ownFile = p.options.Home.Path("cache", "in-cluster.kubeconfig")
		if err := writeInCluster(file, k.ownFile); err != nil {
			return nil, err
		}
	}
	p.accesses[name] = k
	return k, nil
}

func (k *access) connect(file *clientcmdapi.Config) (err error) {
	if k.config, err = clientcmd.NewNonInteractiveClientConfig(*file, k.name, &clientcmd.ConfigOverrides{}, nil).ClientConfig(); err != nil {
		return err
	}
	if old := k.config.AuthProvider; old != nil { // it would rewrite the kubeconfig, and race kubectl for each refresh token
		return fmt.Errorf("its user has the auth-provider %s, and Aloft needs an exec plugin in its place, such as kubelogin or gke-gcloud-auth-plugin", old.Name)
	}
	k.config.UserAgent = "aloft/" + version.Version
	k.config.QPS = -1 // the API server has its own fairness
	k.config.WarningHandler = rest.NoWarnings{}
	k.config.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext
	if plugin := k.config.ExecProvider; plugin != nil {
		plugin.StdinUnavailable, plugin.StdinUnavailableMessage = true, "the Aloft server has no terminal"
	}
	k.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return measured{next} })
	transport, err := rest.TransportFor(k.config)
	if err != nil {
		return err
	}
	if k.patient, err = kubernetes.NewForConfigAndClient(k.config, &http.Client{Transport: abandoning{transport}}); err != nil {
		return err
	}
	k.client, err = kubernetes.NewForConfigAndClient(k.config, &http.Client{Transport: abandoning{transport}, Timeout: callTimeout})
	return err
}

// abandoning returns when a request's context ends, which a credential plugin that hangs would not.
type abandoning struct{ next http.RoundTripper }

func (t abandoning) RoundTrip(request *http.Request) (*http.Response, error) {
	type result struct {
		response *http.Response
		err      error
	}
	done := make(chan result)
	go func() {
		response, err := t.next.RoundTrip(request)
		select {
		case done <- result{response, err}:
		case <-request.Context().Done():
			if err == nil {
				response.Body.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.response, r.err
	case <-request.Context().Done():
		return nil, fmt.Errorf("no answer: %w", request.Context().Err())
	}
}

// in returns the same access for another namespace, or k itself for "".
func (k *access) in(namespace string) *access {
	if namespace == "" {
		return k
	}
	other := *k
	other.namespace = namespace
	return &other
}
