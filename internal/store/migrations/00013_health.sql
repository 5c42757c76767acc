-- +goose Up
-- What each worker says of itself, for the APIs, which cannot ask Temporal.
CREATE TABLE worker_reports (
    id      TEXT PRIMARY KEY,
    report  TEXT NOT NULL,
    seen_at BIGINT NOT NULL
);

-- The request that submitted the job, whose id marks the log lines of all its attempts.
ALTER TABLE managed_jobs ADD COLUMN request_id TEXT NOT NULL DEFAULT '';
