package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra/kube/kubenode"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/waits"
)

// The rights that Aloft uses, as VERB RESOURCE: for every cluster, and for a task's ports and volumes.
var (
	neededRights   = []string{"create pods", "get pods", "list pods", "watch pods", "delete pods", "create pods/exec", "get pods/log"}
	optionalRights = []string{
		"create services", "get services", "list services", "delete services",
		"create persistentvolumeclaims", "get persistentvolumeclaims", "list persistentvolumeclaims", "delete persistentvolumeclaims",
	}
)

// Check implements [infra.Provider].
func (p *Provider) Check(ctx context.Context, _ domain.User) ([]domain.Site, error) {
	names, settings, err := p.allowed("")
	if err == nil {
		_, err = findKubectl()
	}
	if err != nil {
		return []domain.Site{{Kind: task.Kubernetes, Detail: err.Error()}}, nil
	}
	for _, key := range settings.Unused {
		progress.Warn(ctx, "~/.sky/config.yaml: %s has no effect; docs/kubernetes-pods.md lists the settings", key)
	}
	details, errs := waits.SideBySide(names, func(name string) (string, error) { return p.check(ctx, name, settings.Context(name)) })
	sites := make([]domain.Site, len(names))
	for i, name := range names {
		sites[i] = domain.Site{Kind: task.Kubernetes, Name: name, Enabled: errs[i] == nil, Detail: details[i]}
		if errs[i] != nil {
			sites[i].Detail = errs[i].Error()
		}
	}
	return sites, ctx.Err()
}

// check returns what a context has, or why it cannot be used.
func (p *Provider) check(ctx context.Context, name string, settings config.KubeContext) (string, error) {
	k, err := p.access(name)
	if err != nil {
		return "", err
	}
	f, err := p.inquire(k, settings.GPUResource, time.Now()).wait(ctx)
	if err != nil {
		return "", err
	}
	if lacking, err := k.lacks(ctx, neededRights); err != nil || lacking != "" {
		return "", cmp.Or(err, fmt.Errorf("in namespace %s it may not %s; ask the cluster's administrator for those rights", k.namespace, lacking))
	}
	if lacking, _ := k.lacks(ctx, optionalRights); lacking != "" {
		progress.Warn(ctx, "kubernetes/%s: in namespace %s it may not %s, which ports and volumes need", name, k.namespace, lacking)
	}
	smallest := demand{settings: settings, task: &task.Task{NumNodes: 1, Candidates: []task.Resources{{}}}}
	if err := p.rehearse(ctx, k, smallest, f, domain.Placement{Nodes: 1, CPUs: 0.5, MemoryGB: 0.5}); err != nil {
		return "", err
	}

	detail := "namespace " + k.namespace
	if f.restricted {
		detail += ", at the restricted level"
	}
	if f.hidden {
		return detail + "; capacity unknown, as it may not list nodes", nil
	}
	for _, n := range f.nodes {
		if n.GPUs > 0 && n.GPU.Label == "" {
			progress.Warn(ctx, "kubernetes/%s: no label names the GPUs of node %s; ask for them with `--gpus GPU:N`, "+
				"or run `kubectl label node %[2]s skypilot.co/accelerator=MODEL`", name, n.Name)
			break
		}
	}
	return detail + "; " + kubenode.Describe(f.nodes), nil
}

// lacks lists those of the rights that the context's user does not have in its namespace.
func (k *access) lacks(ctx context.Context, rights []string) (string, error) {
	allowed, errs := waits.SideBySide(rights, func(right string) (bool, error) {
		asked := authorizationv1.ResourceAttributes{Namespace: k.namespace}
		asked.Verb, right, _ = strings.Cut(right, " ")
		asked.Resource, asked.Subresource, _ = strings.Cut(right, "/")
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &asked}}
		review, err := k.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err != nil || review.Status.Allowed, err
	})
	var lacking []string
	for i, right := range rights {
		if !allowed[i] {
			lacking = append(lacking, right)
		}
	}
	return strings.Join(lacking, ", "), k.explain(cmp.Or(errs...))
}
