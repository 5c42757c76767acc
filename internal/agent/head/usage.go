package head

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
)

const (
	// firstSample comes early for someone who is watching, but spares the shortest jobs.
	firstSample = 3 * time.Second
	measureWait = 8 * time.Second
	// coarseSpan is how long the server may be away without leaving a gap.
	coarseSpan = 72 * time.Hour
	// maxReadings bounds each of the two lists, so that a cluster of many nodes remembers less time.
	maxReadings = 30_000
)

// Gauge measures one node: this one, or a peer.
type Gauge interface {
	Measure(ctx context.Context, gpus []string) (*domain.Reading, error)
}

// history is the latest samples. It is safe for concurrent use.
type history struct {
	mu      sync.Mutex
	samples domain.Samples
	number  int64
	means   []domain.Mean // by rank, since the last coarse sample
	seconds int64         // that they cover
}

func (y *history) add(end time.Time, seconds int64, nodes []*domain.Reading) {
	y.mu.Lock()
	defer y.mu.Unlock()
	keep := func(list []domain.Sample, s domain.Sample, most time.Duration) []domain.Sample {
		room := max(min(int(most), maxReadings/len(nodes)), 1)
		return append(slices.Delete(list, 0, max(len(list)+1-room, 0)), s)
	}
	y.number++
	s := domain.Sample{Number: y.number, Time: end.Unix(), Seconds: seconds, Nodes: nodes}
	y.samples.Fine = keep(y.samples.Fine, s, domain.FineSpan/domain.FineStep)
	if y.means == nil {
		y.means = make([]domain.Mean, len(nodes))
	}
	for rank, r := range nodes {
		y.means[rank].Add(r, seconds)
	}
	if y.seconds += seconds; y.seconds >= int64(domain.CoarseStep.Seconds()) {
		s.Seconds, s.Nodes = y.seconds, make([]*domain.Reading, len(nodes))
		for rank := range y.means {
			s.Nodes[rank] = y.means[rank].Reading()
		}
		y.samples.Coarse = keep(y.samples.Coarse, s, coarseSpan/domain.CoarseStep)
		y.means, y.seconds = nil, 0
	}
}

func (y *history) after(number int64) domain.Samples {
	y.mu.Lock()
	defer y.mu.Unlock()
	later := func(list []domain.Sample) []domain.Sample {
		return slices.DeleteFunc(slices.Clone(list), func(s domain.Sample) bool { return s.Number <= number })
	}
	return domain.Samples{Fine: later(y.samples.Fine), Coarse: later(y.samples.Coarse)}
}

// Usage returns the samples whose number is above after.
func (h *Head) Usage(_ context.Context, after int64) (agentapi.Usage, error) {
	return agentapi.Usage{Samples: h.history.after(after), Now: time.Now().Unix()}, nil
}

// Sample measures the nodes, once they have joined, until the cluster ends. local is the head's own.
func (h *Head) Sample(local Gauge) {
	last := time.Now()
	timer := time.NewTimer(firstSample)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			timer.Reset(domain.FineStep)
		case <-h.life.Done():
			return
		}
		h.mu.Lock()
		nodes, peers, closing := h.nodes, h.peers, h.closing
		h.mu.Unlock()
		if closing {
			return
		}
		if len(nodes) > 0 {
			now := time.Now()
			h.history.add(now, max(now.Unix()-last.Unix(), 1), measure(h.life, nodes, local, peers))
			last = now
		}
	}
}

func measure(ctx context.Context, nodes []agentapi.Node, local Gauge, peers []*peer) []*domain.Reading {
	ctx, cancel := context.WithTimeout(ctx, measureWait)
	defer cancel()
	readings := make([]*domain.Reading, len(nodes))
	var all sync.WaitGroup
	for rank, node := range nodes {
		gauge := local
		if rank > 0 {
			gauge = peers[rank-1]
		}
		all.Go(func() { readings[rank], _ = gauge.Measure(ctx, node.GPUs) }) // a silent node is a gap
	}
	all.Wait()
	return readings
}

func (p *peer) Measure(ctx context.Context, gpus []string) (*domain.Reading, error) {
	c, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Measure(ctx, gpus)
}
