package store

import (
	"context"

	"github.com/aloft-run/aloft/internal/domain"
)

const logSizeQuery = `SELECT start + size FROM log_segments WHERE log_id = $1 ORDER BY start DESC LIMIT 1`

func logSize(q querier, id domain.LogID) (int64, error) {
	found, err := all(q, itself[int64], logSizeQuery, id)
	return first(found, err, nil)
}

func (t *tx) addSegment(id domain.LogID, seg domain.Segment) {
	t.exec(`INSERT INTO log_segments (log_id, start, size, data, blob) VALUES ($1, $2, $3, $4, $5)`, id, seg.Start, seg.Size, seg.Data, seg.Blob)
	t.touch(LogTopic(id))
}

func (t *tx) appendText(id domain.LogID, text string) error {
	size, err := logSize(t, id)
	if err == nil && text != "" {
		t.addSegment(id, domain.Segment{Start: size, Size: int64(len(text)), Data: []byte(text)})
	}
	return err
}

// AppendRequestLog adds text to a request's log, unless the request has finished.
func (s *Store) AppendRequestLog(ctx context.Context, requestID, text string) error {
	return s.write(ctx, func(t *tx) error {
		return t.tell(requestID, text)
	})
}

func (t *tx) tell(requestID, text string) error {
	jobs, err := all(t, itself[int], `SELECT job_id FROM requests WHERE id = $1 AND finished_at = 0`, requestID)
	if len(jobs) == 0 {
		return err
	}
	return t.appendText(domain.Request{ID: requestID, JobID: jobs[0]}.Log(), text)
}

// LogSize returns how many bytes a log holds.
func (s *Store) LogSize(ctx context.Context, id domain.LogID) (int64, error) {
	return logSize(s.read(ctx), id)
}

func segmentColumns(x *domain.Segment) []any { return []any{&x.Start, &x.Size, &x.Data, &x.Blob} }

// SegmentsFrom returns up to limit segments in order, from the one that holds offset.
func (s *Store) SegmentsFrom(ctx context.Context, id domain.LogID, offset int64, limit int) ([]domain.Segment, error) {
	return all(s.read(ctx), segmentColumns, `SELECT start, size, data, blob FROM log_segments
		WHERE log_id = $1 AND start + size > $2
		AND start >= (SELECT start FROM log_segments WHERE log_id = $1 AND start <= $2 ORDER BY start DESC LIMIT 1)
		ORDER BY start`+atMost(limit), id, offset)
}

// SegmentsBefore returns up to limit segments that start before offset, last first.
func (s *Store) SegmentsBefore(ctx context.Context, id domain.LogID, offset int64, limit int) ([]domain.Segment, error) {
	return all(s.read(ctx), segmentColumns,
		`SELECT start, size, data, blob FROM log_segments WHERE log_id = $1 AND start < $2 ORDER BY start DESC`+atMost(limit), id, offset)
}
