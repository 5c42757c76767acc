package store

import (
	"context"
	"fmt"
	"time"

	"github.com/aloft-run/aloft/internal/domain"
)

const (
	fineStep   = int64(domain.FineStep / time.Second)
	coarseStep = int64(domain.CoarseStep / time.Second)
	// fineAge is the longest that fine samples are kept, after which the coarse ones stand in.
	fineAge = 24 * time.Hour
)

// Sampled is what one allocation's head agent gave in one call.
type Sampled struct {
	AllocationID string
	domain.Samples
}

// AddSamples stores those of many allocations in one transaction. With each coarse sample, the fine ones past [domain.FineSpan] go.
func (s *Store) AddSamples(ctx context.Context, batch []Sampled) error {
	return s.write(ctx, func(t *tx) error {
		for _, b := range batch {
			t.addSamples(b.AllocationID, fineStep, b.Fine)
			if t.addSamples(b.AllocationID, coarseStep, b.Coarse) {
				t.exec(`DELETE FROM usage_samples WHERE allocation_id = $1 AND step = $2 AND ended_at < $3`,
					b.AllocationID, fineStep, at(time.Unix(b.Coarse[len(b.Coarse)-1].Time, 0).Add(-domain.FineSpan)))
			}
		}
		return nil
	})
}

func (t *tx) addSamples(allocationID string, step int64, samples []domain.Sample) bool {
	if len(samples) == 0 {
		return false
	}
	last := samples[len(samples)-1]
	return t.exec(`INSERT INTO usage_samples (allocation_id, step, number, ended_at, samples) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
		allocationID, step, last.Number, at(time.Unix(last.Time, 0)), asJSON(&samples))
}

// LastSample returns the number of an allocation's latest sample, or 0.
func (s *Store) LastSample(ctx context.Context, allocationID string) (int64, error) {
	found, err := all(s.read(ctx), itself[int64], `SELECT COALESCE(MAX(number), 0) FROM usage_samples WHERE allocation_id = $1`, allocationID)
	return first(found, err, nil)
}

// Samples returns a cluster's samples from a time on, and perhaps a few before.
func (s *Store) Samples(ctx context.Context, clusterID string, since time.Time) (found domain.Samples, err error) {
	type row struct {
		step    int64
		samples []domain.Sample
	}
	rows, err := all(s.read(ctx), func(r *row) []any { return []any{&r.step, asJSON(&r.samples)} },
		`SELECT u.step, u.samples FROM allocations a JOIN usage_samples u ON u.allocation_id = a.id
		WHERE a.cluster_id = $1 AND u.ended_at >= $2 ORDER BY u.ended_at`, clusterID, at(since))
	for _, r := range rows {
		if r.step == fineStep {
			found.Fine = append(found.Fine, r.samples...)
		} else {
			found.Coarse = append(found.Coarse, r.samples...)
		}
	}
	return found, err
}

// sampleRule expires the samples of one step.
func sampleRule(step int64, age time.Duration) rule {
	if step == fineStep && (age < 0 || age > fineAge) {
		age = fineAge
	}
	return rule{
		"usage samples", age, "usage_samples u", []string{"u.allocation_id", "u.number"}, fmt.Sprintf(`u.step = %d AND u.ended_at < $1`, step),
		func(b *batch, key []any) {
			b.finish(`DELETE FROM usage_samples WHERE allocation_id = $1 AND number = $2 AND step = $3`, key[0], key[1], step)
		},
	}
}
