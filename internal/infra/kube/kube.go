// Package kube runs clusters as Kubernetes pods, one for each node, with no rights
// beyond one namespace. A pod starts as a shell that waits; the agent is sent through
// exec and takes its place. Package pod is that side.
//
// One watch for each namespace answers every question about its pods.
package kube

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"k8s.io/klog/v2"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/task"
)

const (
	title = "Kubernetes"
	// jobCPUs is SkyPilot's demand for a job that names none.
	jobCPUs = 0.5
)

// Options is what a [Provider] needs.
type Options struct {
	Home config.Home
	// UserHome holds .sky/config.yaml.
	UserHome string
	// Installation tells this server's pods from those of another in the same namespace.
	Installation string
	Traces       infra.Traces
	// Agent returns the path of the Linux agent for a GOARCH.
	Agent func(arch string) (string, error)
	// Seed returns a cluster's secret. Pods may start long after they were asked for.
	Seed func(ctx context.Context, clusterID string) ([]byte, error)
	// Volume returns the volume of a name.
	Volume func(ctx context.Context, name string) (domain.Volume, error)
	Log    *zap.Logger
}

// Provider is the contexts of the server's kubeconfig.
type Provider struct {
	options Options
	account string          // the folder of the server's service account, if it is in a pod
	life    context.Context // of watches and deliveries
	end     context.CancelFunc

	agents agentCache
	news   bell // of any pod

	mu       sync.Mutex
	accesses map[string]*access
	sites    map[infra.Login]*site
	watches  map[place]*watch

	inquiries inquiries
}

var _ infra.Provider = (*Provider)(nil)

// client-go logs what it also returns.
var hush = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// New returns a provider that has contacted nothing yet.
func New(options Options) *Provider {
	hush()
	p := &Provider{
		options: options, account: podAccount,
		accesses: map[string]*access{}, sites: map[infra.Login]*site{}, watches: map[place]*watch{},
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Close ends the watches. Pods go on.
func (p *Provider) Close() { p.end() }

// Traits implements [infra.Provider].
func (p *Provider) Traits() infra.Traits {
	return infra.Traits{Kind: task.Kubernetes, Title: title, JobCPUs: jobCPUs, Fleeting: true, SSHProxy: infra.SSHProxy{
		Path: "/kubernetes-pod-ssh-proxy", Disconnected: "SSHToPodDisconnected", Unreachable: "KubectlPortForwardExit",
	}}
}

// Site implements [infra.Provider].
func (p *Provider) Site(owner, name string) infra.Site {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := infra.Login{Owner: owner, Kind: task.Kubernetes, Site: name}
	if p.sites[key] == nil {
		p.sites[key] = &site{Provider: p, name: name}
	}
	return p.sites[key]
}
