package kube

import (
	"context"
	"fmt"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// traceScope has a trace for each allocation that may have objects in this context, which gives their namespace.
// So a launch that never reached its context is undone without reaching it.
func (s *site) traceScope() string { return task.Kubernetes + "/" + s.name }

// trace records where an allocation's objects are to be. It fails if a twin of the step has just chosen another place.
func (s *site) trace(ctx context.Context, a domain.Allocation, at place) error {
	added, err := s.options.Traces.AddTrace(ctx, domain.Trace{Scope: s.traceScope(), Subject: a.ID, Name: "namespace", Value: at.Namespace})
	if added || err != nil {
		return err
	}
	standing, _, err := s.traced(ctx, domain.Allocation{ID: a.ID})
	if err == nil && standing.Namespace != at.Namespace {
		return fmt.Errorf("the pods of cluster %s belong in namespace %q, not %q", a.ClusterName, standing.Namespace, at.Namespace)
	}
	return err
}

// traced returns where an allocation's objects are, and whether it may have any.
func (s *site) traced(ctx context.Context, a domain.Allocation) (at place, found bool, err error) {
	if a.Handle != "" {
		return s.placeOf(a), true, nil
	}
	traces, err := s.options.Traces.Traces(ctx, s.traceScope(), a.ID)
	if len(traces) == 0 || err != nil {
		return place{Context: s.name}, false, err
	}
	return place{Context: s.name, Namespace: traces[0].Value}, true, nil
}

func (s *site) untrace(ctx context.Context, a domain.Allocation) error {
	return s.options.Traces.DropTraces(ctx, s.traceScope(), a.ID)
}
