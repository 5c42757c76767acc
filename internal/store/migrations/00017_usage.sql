-- +goose Up
-- What a head agent gave in one call. A row may outlive its allocation, until it expires.
CREATE TABLE usage_samples (
    allocation_id TEXT NOT NULL,
    step          BIGINT NOT NULL, -- seconds between its samples
    number        BIGINT NOT NULL, -- this and the next are its last sample's
    ended_at      BIGINT NOT NULL,
    samples       TEXT NOT NULL,
    PRIMARY KEY (allocation_id, step, number)
);
CREATE INDEX usage_samples_by_time ON usage_samples (step, ended_at);

-- What the cost report needs of the allocations that have expired.
CREATE TABLE past_allocations (
    id           TEXT PRIMARY KEY,
    cluster_id   TEXT NOT NULL,
    cluster_name TEXT NOT NULL,
    owner        TEXT NOT NULL REFERENCES users (id),
    workspace    TEXT NOT NULL REFERENCES workspaces (name),
    placement    TEXT NOT NULL,
    started_at   BIGINT NOT NULL,
    ended_at     BIGINT NOT NULL
);
CREATE INDEX past_allocations_by_end ON past_allocations (ended_at);
CREATE INDEX allocations_by_end ON allocations (ended_at);

ALTER TABLE cluster_jobs ADD COLUMN running_at BIGINT NOT NULL DEFAULT 0; -- when its setup was over
