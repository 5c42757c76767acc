package worker

import (
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"
)

// workflowLog sends what our workflows log to the server's log. The client's logger would drop it with the SDK's own chatter.
type workflowLog struct {
	interceptor.WorkerInterceptorBase
	log *zap.Logger
}

func (l *workflowLog) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &loggedRun{interceptor.WorkflowInboundInterceptorBase{Next: next}, l.log}
}

type loggedRun struct {
	interceptor.WorkflowInboundInterceptorBase
	log *zap.Logger
}

func (r *loggedRun) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return r.Next.Init(&loggedCalls{interceptor.WorkflowOutboundInterceptorBase{Next: next}, r.log})
}

type loggedCalls struct {
	interceptor.WorkflowOutboundInterceptorBase
	log *zap.Logger
}

func (c *loggedCalls) GetLogger(ctx workflow.Context) log.Logger { return runLogger{ctx, c.log} }

// runLogger is silent during a replay, whose lines have been written before.
type runLogger struct {
	ctx workflow.Context
	log *zap.Logger
}

func (l runLogger) sugar() *zap.SugaredLogger {
	if workflow.IsReplaying(l.ctx) {
		return zap.NewNop().Sugar()
	}
	return l.log.Named("workflow").Sugar().With("workflow", workflow.GetInfo(l.ctx).WorkflowExecution.ID)
}

func (l runLogger) Debug(message string, pairs ...any) { l.sugar().Debugw(message, pairs...) }
func (l runLogger) Info(message string, pairs ...any)  { l.sugar().Infow(message, pairs...) }
func (l runLogger) Warn(message string, pairs ...any)  { l.sugar().Warnw(message, pairs...) }
func (l runLogger) Error(message string, pairs ...any) { l.sugar().Errorw(message, pairs...) }
