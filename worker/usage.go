package worker

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/store"
	"github.com/aloft-run/aloft/internal/waits"
)

const (
	// A head is first asked for its samples after firstAsk. The pause then doubles until it is
	// usualAsk, or askEach for each head that is followed, so that the rows a second have a bound.
	firstAsk = 5 * time.Second
	usualAsk = 30 * time.Second
	askEach  = 60 * time.Millisecond

	// writeRest is the least time between two writes of samples, which hold at most writeBatch answers each.
	writeRest  = 5 * time.Second
	writeBatch = 250
)

// sampler copies the head agents' usage samples into the store.
type sampler struct {
	store     sampleStore
	log       *zap.Logger
	following atomic.Int64
	answers   chan store.Sampled
}

// sampleStore is the store's part in it.
type sampleStore interface {
	LastSample(ctx context.Context, allocationID string) (int64, error)
	AddSamples(ctx context.Context, batch []store.Sampled) error
}

func newSampler(s sampleStore, log *zap.Logger) *sampler {
	return &sampler{store: s, log: log, answers: make(chan store.Sampled, writeBatch)}
}

// usageSource is a head agent.
type usageSource interface {
	Usage(ctx context.Context, after int64) (agentapi.Usage, error)
}

// follow uses a connection that is there already, and so costs a site no call. It lasts until ctx ends.
func (s *sampler) follow(ctx context.Context, allocationID string, head usageSource) {
	s.following.Add(1)
	defer s.following.Add(-1)
	after := int64(-1)
	for pause := firstAsk; waits.Sleep(ctx, pause); pause = min(2*pause, max(usualAsk, time.Duration(s.following.Load())*askEach)) {
		if after < 0 {
			stored, err := s.store.LastSample(ctx, allocationID)
			if err != nil {
				continue
			}
			after = stored
		}
		usage, err := head.Usage(ctx, after)
		if domain.KindOf(err) == domain.ErrNotSupported {
			return
		}
		if err != nil || len(usage.Fine) == 0 {
			continue
		}
		after = usage.Fine[len(usage.Fine)-1].Number
		select {
		case s.answers <- store.Sampled{AllocationID: allocationID, Samples: byOurClock(usage, time.Now())}:
		case <-ctx.Done():
		}
	}
}

// byOurClock shifts the samples of a node whose clock is plainly wrong.
func byOurClock(usage agentapi.Usage, now time.Time) domain.Samples {
	const tolerated = 30 // seconds
	if skew := now.Unix() - usage.Now; max(skew, -skew) > tolerated {
		for _, list := range [][]domain.Sample{usage.Fine, usage.Coarse} {
			for i := range list {
				list[i].Time += skew
			}
		}
	}
	return usage.Samples
}

// write stores the answers in batches, until ctx ends. While the store is away it holds on to one, and the heads keep the rest.
func (s *sampler) write(ctx context.Context) {
	var batch []store.Sampled
	for {
		if len(batch) == 0 {
			select {
			case answer := <-s.answers:
				batch = append(batch, answer)
			case <-ctx.Done():
				return
			}
		}
		for len(s.answers) > 0 && len(batch) < writeBatch {
			batch = append(batch, <-s.answers)
		}
		err := s.store.AddSamples(ctx, batch)
		if !store.IsUnreachable(err) {
			if batch = nil; err != nil && ctx.Err() == nil {
				s.log.Warn("cannot store usage samples", zap.Error(err))
			}
		}
		if !waits.Sleep(ctx, writeRest) {
			return
		}
	}
}
