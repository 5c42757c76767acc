package kube

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/kube/podspec"
)

var _ infra.Exposer = (*site)(nil)

// Host implements [infra.Exposer].
func (s *site) Host(ctx context.Context, a domain.Allocation) (string, error) {
	k, err := s.access(s.name)
	if err != nil {
		return "", err
	}
	k = k.in(namespaceOf(a))
	name := podspec.ServiceName(baseName(a))
	service, err := k.client.CoreV1().Services(k.namespace).Get(ctx, name, metav1.GetOptions{})
	if settings, _ := s.settings(); err != nil && settings.Context(s.name).Ports == config.PortsPodIP {
		return a.Nodes[0].IP, nil
	}
	switch {
	case apierrors.IsNotFound(err):
		return "", domain.Errorf(domain.ErrNotFound, "namespace %s has no Service %s; reach the ports with `aloft port-forward %s`", k.namespace, name, a.ClusterName)
	case err != nil:
		return "", k.explain(err)
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return service.Spec.ClusterIP, nil
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if host := cmp.Or(ingress.IP, ingress.Hostname); host != "" {
			return host, nil
		}
	}
	return "", domain.Errorf(domain.ErrUnavailable, "the Service %s has no load balancer yet; ask again in a minute, or use `aloft port-forward %s`. "+
		"Inside Kubernetes it is at %s; where there are no load balancers, set kubernetes.ports to clusterip", name, a.ClusterName, service.Spec.ClusterIP)
}
