-- +goose Up
ALTER TABLE tasks ADD COLUMN expired BOOLEAN NOT NULL DEFAULT FALSE; -- it is empty, and stays only for the rows that name it
ALTER TABLE cluster_jobs ADD COLUMN log_expired BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE managed_jobs ADD COLUMN log_expired BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE uploads ADD COLUMN used_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE uploads ADD COLUMN tree TEXT NOT NULL DEFAULT ''; -- the blob that lists its files; '' if that is named by its id alone
UPDATE uploads SET used_at = created_at;

CREATE TABLE packs (
    blob      TEXT PRIMARY KEY,
    owner     TEXT NOT NULL REFERENCES users (id),
    used_at   BIGINT NOT NULL,
    inherited BOOLEAN NOT NULL DEFAULT FALSE, -- it is older than this table
    expired   BOOLEAN NOT NULL DEFAULT FALSE  -- its objects count as gone, and are being deleted
);
INSERT INTO packs (blob, owner, used_at, inherited) SELECT DISTINCT pack, owner, 0, TRUE FROM objects;

CREATE TABLE upload_packs (
    owner     TEXT NOT NULL,
    upload_id TEXT NOT NULL,
    pack      TEXT NOT NULL, -- '' stands for all of the owner's inherited packs
    PRIMARY KEY (owner, upload_id, pack),
    FOREIGN KEY (owner, upload_id) REFERENCES uploads (owner, id)
);
INSERT INTO upload_packs (owner, upload_id, pack) SELECT owner, id, '' FROM uploads;

-- The events whose event_callback the server has yet to run.
ALTER TABLE installation ADD COLUMN callbacks BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE managed_tasks ADD COLUMN no_callback BOOLEAN NOT NULL DEFAULT FALSE;
CREATE TABLE callbacks (
    job_id       BIGINT NOT NULL,
    position     BIGINT NOT NULL,
    number       BIGINT NOT NULL,
    recoveries   BIGINT NOT NULL, -- this and the next are the task's, as of the event
    cluster_name TEXT NOT NULL,
    PRIMARY KEY (job_id, position, number),
    FOREIGN KEY (job_id, position, number) REFERENCES job_events (job_id, position, number)
);

-- These find what is old,
CREATE INDEX job_events_by_time ON job_events (created_at);
CREATE INDEX cluster_events_by_time ON cluster_events (type, created_at);
CREATE INDEX cluster_jobs_logged ON cluster_jobs (ended_at) WHERE finished AND NOT log_expired;
CREATE INDEX managed_jobs_logged ON managed_jobs (submitted_at) WHERE NOT log_expired;
CREATE INDEX tasks_kept ON tasks (created_at) WHERE NOT expired;
CREATE INDEX uploads_by_use ON uploads (used_at);
CREATE INDEX packs_by_use ON packs (used_at);
CREATE INDEX clusters_terminated ON clusters (created_at) WHERE status = 'TERMINATED' AND job_id = 0;

-- and these what still names it.
CREATE INDEX requests_by_task ON requests (task_id) WHERE task_id <> '';
CREATE INDEX requests_by_cluster ON requests (cluster_id) WHERE cluster_id <> '';
CREATE INDEX clusters_by_task ON clusters (task_id) WHERE status <> 'TERMINATED';
CREATE INDEX cluster_jobs_by_task ON cluster_jobs (task_id);
CREATE INDEX cluster_jobs_by_allocation ON cluster_jobs (allocation_id);
CREATE INDEX managed_tasks_by_task ON managed_tasks (task_id);
CREATE INDEX allocations_by_cluster ON allocations (cluster_id);
CREATE INDEX task_uploads_by_upload ON task_uploads (upload_id);
CREATE INDEX uploads_by_tree ON uploads (tree, id);
CREATE INDEX upload_packs_by_pack ON upload_packs (pack, owner);
CREATE INDEX objects_by_pack ON objects (pack);
CREATE INDEX log_segments_by_blob ON log_segments (blob) WHERE blob <> '';
