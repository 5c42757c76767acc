-- The SQL suits SQLite and PostgreSQL. Times are microseconds since the epoch, 0 for none.
-- A column named sealed is encrypted with the server's key.

-- +goose Up
CREATE TABLE installation (
    id        TEXT PRIMARY KEY, -- marks whatever this installation creates on a site
    key_check BYTEA NOT NULL    -- opens only with the right key
);

CREATE TABLE users (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    role       TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    hash       TEXT PRIMARY KEY, -- SHA-256, in hex
    owner      TEXT NOT NULL REFERENCES users (id),
    name       TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE workspaces (name TEXT PRIMARY KEY);
INSERT INTO workspaces (name) VALUES ('default');

CREATE TABLE sites (
    owner      TEXT NOT NULL REFERENCES users (id),
    workspace  TEXT NOT NULL REFERENCES workspaces (name),
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    enabled    BOOLEAN NOT NULL,
    detail     TEXT NOT NULL,
    checked_at BIGINT NOT NULL,
    PRIMARY KEY (owner, workspace, kind, name)
);

-- The sites whose link is down until their user answers a prompt.
CREATE TABLE logins_needed (
    owner TEXT NOT NULL REFERENCES users (id),
    kind  TEXT NOT NULL,
    site  TEXT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (owner, kind, site)
);

CREATE TABLE uploads (
    owner      TEXT NOT NULL REFERENCES users (id),
    id         TEXT NOT NULL,
    size       BIGINT NOT NULL,
    zipped     BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE INDEX uploads_zipped ON uploads (owner, created_at) WHERE zipped;

CREATE TABLE objects (
    owner TEXT NOT NULL REFERENCES users (id),
    hash  TEXT NOT NULL,
    pack  TEXT NOT NULL,
    start BIGINT NOT NULL,
    size  BIGINT NOT NULL,
    PRIMARY KEY (owner, hash)
);

CREATE TABLE tasks (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL REFERENCES users (id),
    workspace  TEXT NOT NULL REFERENCES workspaces (name),
    sealed     BYTEA NOT NULL,
    created_at BIGINT NOT NULL
);

-- Says, without the key, which uploads are still needed.
CREATE TABLE task_uploads (
    task_id   TEXT NOT NULL REFERENCES tasks (id),
    upload_id TEXT NOT NULL,
    PRIMARY KEY (task_id, upload_id)
);

CREATE TABLE clusters (
    id             TEXT PRIMARY KEY,
    name           TEXT NOT NULL,
    owner          TEXT NOT NULL REFERENCES users (id),
    workspace      TEXT NOT NULL REFERENCES workspaces (name),
    status         TEXT NOT NULL,
    sealed         BYTEA NOT NULL,               -- the seed of its keys
    task_id        TEXT NOT NULL DEFAULT '',     -- the task that it was placed for
    placement      TEXT NOT NULL DEFAULT 'null',
    ever_up        BOOLEAN NOT NULL DEFAULT FALSE,
    autostop       TEXT NOT NULL DEFAULT '{}',
    launch_request TEXT NOT NULL,
    last_use       TEXT NOT NULL DEFAULT '',
    last_event     TEXT NOT NULL DEFAULT '',
    event_count    BIGINT NOT NULL DEFAULT 0,
    job_count      BIGINT NOT NULL DEFAULT 0,
    revision       BIGINT NOT NULL DEFAULT 0,    -- grows whenever its workflow has something new to read
    created_at     BIGINT NOT NULL,
    launched_at    BIGINT NOT NULL
);
CREATE UNIQUE INDEX clusters_live ON clusters (name) WHERE status <> 'TERMINATED';
CREATE INDEX clusters_by_name ON clusters (name, created_at);

CREATE TABLE cluster_events (
    cluster_id TEXT NOT NULL REFERENCES clusters (id),
    number     BIGINT NOT NULL,
    type       TEXT NOT NULL,
    status     TEXT NOT NULL,
    reason     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (cluster_id, number)
);

CREATE TABLE allocations (
    id             TEXT PRIMARY KEY,
    cluster_id     TEXT NOT NULL REFERENCES clusters (id),
    request_id     TEXT NOT NULL,
    owner          TEXT NOT NULL REFERENCES users (id),
    workspace      TEXT NOT NULL REFERENCES workspaces (name),
    placement      TEXT NOT NULL,
    state          TEXT NOT NULL,
    held           BOOLEAN NOT NULL DEFAULT TRUE, -- until its cluster's status reflects its release
    handle         TEXT NOT NULL DEFAULT '',
    nodes          TEXT NOT NULL DEFAULT 'null',
    reason         TEXT NOT NULL DEFAULT '',
    refused        BOOLEAN NOT NULL DEFAULT FALSE,
    notice         TEXT NOT NULL DEFAULT '',
    journal_offset BIGINT NOT NULL DEFAULT 0,
    self_release   TEXT NOT NULL DEFAULT '',
    created_at     BIGINT NOT NULL,
    started_at     BIGINT NOT NULL DEFAULT 0,
    ended_at       BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX allocations_held ON allocations (cluster_id) WHERE held;

CREATE TABLE cluster_jobs (
    cluster_id    TEXT NOT NULL REFERENCES clusters (id),
    id            BIGINT NOT NULL,
    allocation_id TEXT NOT NULL REFERENCES allocations (id),
    request_id    TEXT NOT NULL UNIQUE,
    task_id       TEXT NOT NULL REFERENCES tasks (id),
    owner         TEXT NOT NULL REFERENCES users (id),
    workspace     TEXT NOT NULL REFERENCES workspaces (name),
    name          TEXT NOT NULL,
    resources     TEXT NOT NULL,
    status        TEXT NOT NULL,
    finished      BOOLEAN NOT NULL DEFAULT FALSE,
    exit_code     BIGINT,
    exit_codes    TEXT NOT NULL DEFAULT 'null',
    reason        TEXT NOT NULL DEFAULT '',
    log_size      BIGINT NOT NULL DEFAULT 0,
    log_stored    BIGINT NOT NULL DEFAULT 0,
    submitted_at  BIGINT NOT NULL,
    started_at    BIGINT NOT NULL DEFAULT 0,
    ended_at      BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (cluster_id, id)
);
CREATE INDEX cluster_jobs_unsettled ON cluster_jobs (allocation_id) WHERE NOT finished OR log_stored < log_size;

CREATE TABLE requests (
    id           TEXT PRIMARY KEY,
    name         TEXT NOT NULL,
    owner        TEXT NOT NULL REFERENCES users (id),
    workspace    TEXT NOT NULL REFERENCES workspaces (name),
    cluster_id   TEXT NOT NULL,
    cluster_name TEXT NOT NULL,
    task_id      TEXT NOT NULL,
    params       TEXT NOT NULL,
    status       TEXT NOT NULL,
    interrupted  BOOLEAN NOT NULL DEFAULT FALSE,
    result       TEXT NOT NULL,
    error        TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    finished_at  BIGINT NOT NULL
);
CREATE INDEX requests_open ON requests (cluster_id, created_at) WHERE finished_at = 0;
CREATE INDEX requests_by_time ON requests (created_at);

CREATE TABLE log_segments (
    log_id TEXT NOT NULL,
    start  BIGINT NOT NULL,
    size   BIGINT NOT NULL,
    data   BYTEA,         -- a small segment's bytes
    blob   TEXT NOT NULL, -- or the key of a large one's
    PRIMARY KEY (log_id, start)
);
