package worker

import (
	"context"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/aloft-run/aloft/internal/health"
)

// TemporalCheck asks about the task queue, which takes our credentials, the namespace and more of Temporal than its front door.
func TemporalCheck(temporal client.Client) health.Service {
	return health.Service{Name: health.Temporal, Probe: func(ctx context.Context) error {
		// This fails at once and with its cause where another call would wait for a connection.
		if _, err := temporal.CheckHealth(ctx, nil); err != nil {
			return err
		}
		_, err := temporal.DescribeTaskQueue(ctx, taskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
		return err
	}}
}
