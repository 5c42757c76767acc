package agentapi

import "context"

type requestKey struct{}

// WithRequest returns a context whose calls tell the agent, for its log, which request they serve.
func WithRequest(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestKey{}, id)
}
