package link

import "context"

// HasTerminal reports whether a user waits on this context, who could be asked questions.
func HasTerminal(ctx context.Context) bool { return terminalOf(ctx) != nil }
