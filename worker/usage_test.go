package worker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

type usageFunc func(after int64) (agentapi.Usage, error)

func (f usageFunc) Usage(_ context.Context, after int64) (agentapi.Usage, error) { return f(after) }

// storedUpTo stands in for the store, whose connections cannot live on synctest's clock.
type storedUpTo struct {
	sampleStore
	last int64
}

func (s storedUpTo) LastSample(context.Context, string) (int64, error) { return s.last, nil }

func TestTheSamplerGoesOnWhereItWasAndLeavesOldAgentsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSampler(storedUpTo{last: 3}, zap.NewNop())
		var asked []int64
		head := usageFunc(func(after int64) (agentapi.Usage, error) {
			switch asked = append(asked, after); len(asked) {
			case 1:
				slow := time.Now().Add(-time.Hour).Unix()
				return agentapi.Usage{Now: slow, Samples: domain.Samples{Fine: []domain.Sample{{Number: 7, Time: slow - 2}}}}, nil
			case 2:
				return agentapi.Usage{}, context.DeadlineExceeded
			default:
				return agentapi.Usage{}, domain.Errorf(domain.ErrNotSupported, "too old")
			}
		})
		start := time.Now()
		s.follow(context.Background(), "a", head)
		require.Equal(t, []int64{3, 7, 7}, asked)
		require.Len(t, s.answers, 1)
		require.Equal(t, start.Add(firstAsk).Unix()-2, (<-s.answers).Fine[0].Time, "by the server's clock")
	})
}
