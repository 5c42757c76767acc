package kube

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/infra/kube/kubenode"
	"github.com/aloft-run/aloft/internal/infra/kube/podspec"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// factsLife spares the API server a list of its nodes for each launch of many.
	factsLife = 15 * time.Second
	// nvidiaRuntime is the RuntimeClass without which a pod on k3s, for one, sees no GPU.
	nvidiaRuntime = "nvidia"
	// Once one context has answered, the others get this long, or the shorter time if they failed when last asked.
	grace, shortGrace = 2 * time.Second, 100 * time.Millisecond
)

// fromCache lets the API server answer a list from its memory.
var fromCache = metav1.ListOptions{ResourceVersion: "0"}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// facts is what a context and its namespace have. None of it needs more than the right to create pods.
type facts struct {
	at time.Time
	// nodes is empty if they are hidden from us.
	nodes      []kubenode.Node
	hidden     bool
	quotas     []corev1.ResourceQuota
	restricted bool // the namespace enforces the pod security level of that name
	hasRuntime bool // nvidiaRuntime
}

// inquiry is one asking for a context's facts, which all who need them share.
type inquiry struct {
	basis string // what it was asked with
	done  chan struct{}
	facts facts
	err   error
}

// inquiries holds the latest inquiry into each context and namespace.
type inquiries struct {
	mu     sync.Mutex
	latest map[[2]string]*inquiry
	failed sync.Map // by context, whether the last one to end has failed
}

// inquire returns an inquiry that is under way, or that began no earlier than since and succeeded.
func (p *Provider) inquire(k *access, gpuResource string, since time.Time) *inquiry {
	key, basis := [2]string{k.name, k.namespace}, k.stamp+gpuResource
	p.inquiries.mu.Lock()
	defer p.inquiries.mu.Unlock()
	q := &inquiry{basis: basis, done: make(chan struct{})}
	if last := p.inquiries.latest[key]; last != nil && last.basis == basis {
		select {
		case <-last.done:
			if last.err == nil && !last.facts.at.Before(since) {
				return last
			}
		default:
			return last
		}
	}
	if p.inquiries.latest == nil {
		p.inquiries.latest = map[[2]string]*inquiry{}
	}
	p.inquiries.latest[key] = q
	go func() {
		defer close(q.done)
		q.facts, q.err = k.learn(p.life, gpuResource)
		p.inquiries.failed.Store(k.name, q.err != nil)
	}()
	return q
}

func (q *inquiry) wait(ctx context.Context) (facts, error) {
	select {
	case <-q.done:
		return q.facts, q.err
	case <-ctx.Done():
		return facts{}, ctx.Err()
	}
}

// askAll asks the named contexts at once, and gives up on the slow ones soon after one has a good answer.
// Their inquiries go on, so one that is merely slow is heard next time.
func askAll[T any](ctx context.Context, p *Provider, names []string, settings config.KubeSettings,
	ask func(context.Context, *access, config.KubeContext) (T, error),
) ([]T, []error) {
	answered, announce := context.WithCancel(context.Background())
	defer announce()
	return waits.SideBySide(names, func(name string) (answer T, err error) {
		k, err := p.access(name)
		if err != nil {
			return answer, err
		}
		patience := grace
		if failed, _ := p.inquiries.failed.Load(name); failed == true {
			patience = shortGrace
		}
		limited, giveUp := context.WithCancel(ctx)
		defer giveUp()
		defer context.AfterFunc(answered, func() { time.AfterFunc(patience, giveUp) })()
		if answer, err = ask(limited, k, settings.Context(name)); err == nil {
			announce()
		} else if limited.Err() != nil {
			err = errors.New("it has not answered; `aloft check k8s` says why")
		}
		return answer, err
	})
}

func recently() time.Time { return time.Now().Add(-factsLife) }

func (k *access) learn(ctx context.Context, gpuResource string) (facts, error) {
	f := facts{at: time.Now()}
	var nodesErr, probeErr error
	var all sync.WaitGroup
	all.Go(func() {
		list, err := k.client.CoreV1().Nodes().List(ctx, fromCache)
		if f.hidden = apierrors.IsForbidden(err); err == nil {
			f.nodes = kubenode.Read(list.Items, gpuResource)
		} else if !f.hidden {
			nodesErr = err
		}
	})
	all.Go(func() { f.restricted, probeErr = k.probe(ctx) })
	all.Go(func() {
		if list, err := k.client.CoreV1().ResourceQuotas(k.namespace).List(ctx, fromCache); err == nil {
			f.quotas = list.Items
		}
	})
	all.Go(func() {
		_, err := k.client.NodeV1().RuntimeClasses().Get(ctx, nvidiaRuntime, metav1.GetOptions{})
		f.hasRuntime = err == nil
	})
	all.Wait()
	return f, k.explain(cmp.Or(nodesErr, probeErr))
}

// probe learns the namespace's pod security level by a dry run. Its labels may be hidden, and do not show the cluster's default.
func (k *access) probe(ctx context.Context) (restricted bool, err error) {
	_, err = k.client.CoreV1().Pods(k.namespace).Create(ctx, podspec.Probe(k.namespace), dryRun)
	switch {
	case err == nil:
		return false, nil
	case strings.Contains(err.Error(), `violates PodSecurity "restricted`):
		return true, nil
	case strings.Contains(err.Error(), "cannot create resource"):
		return false, err
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err): // a quota or a policy, which a real pod may meet
		return false, nil
	}
	return false, err
}
