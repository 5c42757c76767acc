-- +goose Up
-- Its name, workspace and the like are those of its first member, whose id is the next.
CREATE TABLE sweeps (
    id           BIGINT PRIMARY KEY,           -- no job has it
    grid         TEXT NOT NULL,
    max_parallel BIGINT NOT NULL,
    hold         BIGINT NOT NULL,              -- for retries; a cancellation clears a job's own
    checking     BIGINT NOT NULL,              -- the members from this job on are being checked; 0 if none is
    sites        TEXT NOT NULL DEFAULT 'null', -- this and the next are for each member, as it is let go
    line         TEXT NOT NULL DEFAULT '',
    started_at   BIGINT NOT NULL DEFAULT 0,
    ended_at     BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX sweeps_open ON sweeps (id) WHERE ended_at = 0;

CREATE TABLE sweep_counts (
    sweep_id BIGINT NOT NULL REFERENCES sweeps (id),
    status   TEXT NOT NULL,
    members  BIGINT NOT NULL,
    PRIMARY KEY (sweep_id, status)
);

-- These are 0 or empty unless the job is a member.
ALTER TABLE managed_jobs ADD COLUMN sweep_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE managed_jobs ADD COLUMN member_rank BIGINT NOT NULL DEFAULT 0;
ALTER TABLE managed_jobs ADD COLUMN retry_of BIGINT NOT NULL DEFAULT 0;
ALTER TABLE managed_jobs ADD COLUMN standing TEXT NOT NULL DEFAULT ''; -- its status as a whole; empty again once a retry has its place
ALTER TABLE managed_jobs ADD COLUMN released_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX managed_jobs_of_sweep ON managed_jobs (sweep_id, state, id) WHERE sweep_id > 0;
CREATE INDEX managed_jobs_by_rank ON managed_jobs (sweep_id, member_rank, standing) WHERE sweep_id > 0;
DROP INDEX managed_jobs_waiting;
CREATE INDEX managed_jobs_waiting ON managed_jobs (priority DESC, released_at, id) WHERE state = 'WAITING';

-- So that a queue with one line for each sweep reads nothing of their members.
ALTER TABLE managed_tasks ADD COLUMN in_sweep BIGINT NOT NULL DEFAULT 0; -- 0 or 1
ALTER TABLE task_counts ADD COLUMN in_sweeps BIGINT NOT NULL DEFAULT 0;
CREATE INDEX managed_tasks_alone ON managed_tasks (job_id DESC, position, owner, status, job_name, workspace, in_sweep) WHERE in_sweep = 0;
CREATE INDEX managed_tasks_alone_by_status ON managed_tasks (status, job_id DESC, position, owner, job_name, workspace, in_sweep) WHERE in_sweep = 0;
