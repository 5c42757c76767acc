-- +goose Up
ALTER TABLE installation ADD COLUMN job_count BIGINT NOT NULL DEFAULT 0;
-- An allocation takes the next revision when its state changes, so that a watcher reads only what is new.
ALTER TABLE installation ADD COLUMN allocation_revision BIGINT NOT NULL DEFAULT 1;
ALTER TABLE allocations ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
CREATE INDEX allocations_by_revision ON allocations (revision);
CREATE INDEX allocations_to_clear ON allocations (state, cluster_id) WHERE held AND state IN ('ENDED', 'RELEASED');
ALTER TABLE cluster_jobs ADD COLUMN cause TEXT NOT NULL DEFAULT '';
-- These two are 0 unless the row serves an attempt at a managed job.
ALTER TABLE clusters ADD COLUMN job_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN job_id BIGINT NOT NULL DEFAULT 0;

CREATE TABLE managed_jobs (
    id           BIGINT PRIMARY KEY,
    uid          TEXT NOT NULL,
    name         TEXT NOT NULL,
    owner        TEXT NOT NULL REFERENCES users (id),
    workspace    TEXT NOT NULL REFERENCES workspaces (name),
    priority     BIGINT NOT NULL,
    parallel     BOOLEAN NOT NULL,
    hold         BIGINT NOT NULL,                -- nanoseconds, as are all durations
    command      TEXT NOT NULL,
    state        TEXT NOT NULL,
    sites        TEXT NOT NULL DEFAULT 'null',   -- where it could start, best first
    site         TEXT NOT NULL DEFAULT '',       -- whose limit it counts against
    revision     BIGINT NOT NULL DEFAULT 0,
    busy         BOOLEAN NOT NULL DEFAULT FALSE, -- its workflow has work, or news to read
    submitted_at BIGINT NOT NULL,
    admitted_at  BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX managed_jobs_waiting ON managed_jobs (priority DESC, id) WHERE state = 'WAITING';
CREATE INDEX managed_jobs_open ON managed_jobs (state, owner, site) WHERE state <> 'DONE';
CREATE INDEX managed_jobs_busy ON managed_jobs (id) WHERE busy;
CREATE INDEX managed_jobs_by_name ON managed_jobs (name, id);

CREATE TABLE managed_tasks (
    job_id       BIGINT NOT NULL REFERENCES managed_jobs (id),
    position     BIGINT NOT NULL,
    owner        TEXT NOT NULL, -- this and the next two repeat the job's, so that an index can filter
    workspace    TEXT NOT NULL,
    job_name     TEXT NOT NULL,
    name         TEXT NOT NULL,
    task_id      TEXT NOT NULL REFERENCES tasks (id),
    resources    TEXT NOT NULL,
    is_primary   BOOLEAN NOT NULL,
    linger       BIGINT NOT NULL,
    status       TEXT NOT NULL,
    attempt      BIGINT NOT NULL DEFAULT 0,
    recoveries   BIGINT NOT NULL DEFAULT 0,
    restarts     BIGINT NOT NULL DEFAULT 0,
    placement    TEXT NOT NULL DEFAULT 'null',
    cluster_name TEXT NOT NULL DEFAULT '',
    started_at   BIGINT NOT NULL DEFAULT 0,
    resumed_at   BIGINT NOT NULL DEFAULT 0,
    ended_at     BIGINT NOT NULL DEFAULT 0,
    ran          BIGINT NOT NULL DEFAULT 0,
    details      TEXT NOT NULL DEFAULT '',
    failure      TEXT NOT NULL DEFAULT '',
    exit_code    BIGINT,
    event_count  BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (job_id, position)
);
CREATE INDEX managed_tasks_listed ON managed_tasks (job_id DESC, position, owner, status, job_name);
CREATE INDEX managed_tasks_by_status ON managed_tasks (status, job_id DESC, position, owner, job_name);

-- How many tasks have each status, so that a page need not count them.
CREATE TABLE task_counts (
    owner     TEXT NOT NULL,
    workspace TEXT NOT NULL,
    status    TEXT NOT NULL,
    tasks     BIGINT NOT NULL,
    PRIMARY KEY (owner, workspace, status)
);

CREATE TABLE attempts (
    job_id     BIGINT NOT NULL,
    position   BIGINT NOT NULL,
    number     BIGINT NOT NULL,
    cluster_id TEXT NOT NULL UNIQUE REFERENCES clusters (id),
    request_id TEXT NOT NULL,
    cause      TEXT NOT NULL,
    judged     BOOLEAN NOT NULL DEFAULT FALSE,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (job_id, position, number),
    FOREIGN KEY (job_id, position) REFERENCES managed_tasks (job_id, position)
);

CREATE TABLE job_events (
    job_id     BIGINT NOT NULL,
    position   BIGINT NOT NULL,
    number     BIGINT NOT NULL,
    attempt    BIGINT NOT NULL,
    status     TEXT NOT NULL,
    code       TEXT NOT NULL,
    reason     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (job_id, position, number),
    FOREIGN KEY (job_id, position) REFERENCES managed_tasks (job_id, position)
);
