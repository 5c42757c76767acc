package workflows

import "go.temporal.io/sdk/workflow"

// Inquiry answers a request that only asks the sites something: a check, a refresh or a dry run.
func Inquiry(ctx workflow.Context, request string) error {
	note(ctx, request, "answering a request")
	err := workflow.ExecuteActivity(slow(ctx, "ask the sites"), steps.Inquire, request).Get(ctx, nil)
	return finishIfFailed(ctx, request, err)
}

// finishIfFailed ends a request that has nothing to undo, if its step has failed for good.
func finishIfFailed(ctx workflow.Context, request string, err error) error {
	if failure := failureOf(ctx, err); failure != nil {
		return local(ctx, nil, steps.Finish, request, failure)
	}
	return err
}
