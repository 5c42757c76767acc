-- +goose Up
CREATE TABLE worker_pools (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    owner      TEXT NOT NULL REFERENCES users (id),
    workspace  TEXT NOT NULL REFERENCES workspaces (name),
    task_id    TEXT NOT NULL,                  -- what its workers are launched with
    request_id TEXT NOT NULL,                  -- the latest apply
    version    BIGINT NOT NULL,
    resources  TEXT NOT NULL,                  -- as asked for
    shapes     TEXT NOT NULL,                  -- the placements that a worker of this version may get
    scaling    TEXT NOT NULL,
    blue_green BOOLEAN NOT NULL,
    course     TEXT NOT NULL,
    closing    BOOLEAN NOT NULL DEFAULT FALSE,
    purged     BOOLEAN NOT NULL DEFAULT FALSE,
    revision   BIGINT NOT NULL DEFAULT 0,
    stirred    BOOLEAN NOT NULL DEFAULT FALSE, -- its workflow has yet to read this revision
    launches   BIGINT NOT NULL DEFAULT 0,      -- the number of its latest worker
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX worker_pools_live ON worker_pools (name) WHERE ended_at = 0;
CREATE INDEX worker_pools_by_task ON worker_pools (task_id);
CREATE INDEX worker_pools_ended ON worker_pools (ended_at) WHERE ended_at > 0;

CREATE TABLE pool_workers (
    pool_id    TEXT NOT NULL REFERENCES worker_pools (id),
    number     BIGINT NOT NULL,
    cluster_id TEXT NOT NULL,            -- the cluster may expire first
    version    BIGINT NOT NULL,
    state      TEXT NOT NULL,
    failure    TEXT NOT NULL DEFAULT '', -- its status, if it never became ready
    reason     TEXT NOT NULL DEFAULT '',
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (pool_id, number)
);
CREATE INDEX pool_workers_live ON pool_workers (pool_id, number) WHERE ended_at = 0;

-- An attempt that has no cluster of its own, but a job on a worker's.
CREATE TABLE borrowed_attempts (
    job_id      BIGINT NOT NULL,
    position    BIGINT NOT NULL,
    number      BIGINT NOT NULL,
    pool_id     TEXT NOT NULL,
    cluster_id  TEXT NOT NULL REFERENCES clusters (id),
    request_id  TEXT NOT NULL UNIQUE,      -- its job's in cluster_jobs; no request has it
    share       TEXT NOT NULL,             -- of the worker
    cause       TEXT NOT NULL,
    judged      BOOLEAN NOT NULL DEFAULT FALSE,
    restored_at BIGINT NOT NULL DEFAULT 0, -- when it came from a backup, not yet judged
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (job_id, position, number),
    FOREIGN KEY (job_id, position) REFERENCES managed_tasks (job_id, position)
);
CREATE INDEX borrowed_attempts_open ON borrowed_attempts (pool_id) WHERE NOT judged;
CREATE INDEX borrowed_attempts_by_cluster ON borrowed_attempts (cluster_id);
ALTER TABLE cluster_jobs ADD COLUMN managed_job BIGINT NOT NULL DEFAULT 0; -- whose borrowed attempt it is

-- These are empty unless the row is a worker, or a job for a pool. The name outlasts the pool.
ALTER TABLE clusters ADD COLUMN pool_id TEXT NOT NULL DEFAULT '';
ALTER TABLE clusters ADD COLUMN pool TEXT NOT NULL DEFAULT '';
ALTER TABLE managed_jobs ADD COLUMN pool_id TEXT NOT NULL DEFAULT '';
ALTER TABLE managed_jobs ADD COLUMN pool TEXT NOT NULL DEFAULT '';
ALTER TABLE managed_jobs ADD COLUMN not_before BIGINT NOT NULL DEFAULT 0; -- the end of the pause before its next attempt in a pool
CREATE INDEX managed_jobs_pooled ON managed_jobs (pool_id, state, priority DESC, id, not_before) WHERE pool_id <> '';
CREATE INDEX managed_jobs_by_pool_name ON managed_jobs (pool, id) WHERE pool <> '';
