package kube

import (
	"context"
	"errors"

	"github.com/aloft-run/aloft/internal/infra"
)

var _ infra.Sweeper = (*site)(nil)

// Sweep implements [infra.Sweeper]. It looks in the context's namespace, and wherever a trace points.
func (s *site) Sweep(ctx context.Context, census infra.Census, removed func(string)) error {
	k, err := s.access(s.name)
	if err != nil {
		return err
	}
	namespaces := map[string]string{} // by allocation
	pods, err := k.pods(ctx, labelInstallation, s.options.Installation)
	for i := range pods {
		namespaces[pods[i].Labels[labelAllocation]] = k.namespace
	}
	traces, failure := s.options.Traces.Traces(ctx, s.traceScope(), "")
	err = errors.Join(err, failure)
	for _, trace := range traces {
		namespaces[trace.Subject] = trace.Value
	}
	for id, namespace := range namespaces {
		if id == "" {
			continue
		}
		a, failure := census.ReleasedAllocation(ctx, "", id)
		if a != nil {
			a.Handle = handle(k.in(namespace), *a)
			if failure = s.clear(ctx, *a); failure == nil {
				removed("the pods of cluster " + a.ClusterName + " in namespace " + namespace)
			}
		}
		err = errors.Join(err, failure)
	}
	return err
}
