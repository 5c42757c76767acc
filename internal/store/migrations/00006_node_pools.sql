-- +goose Up
-- The pools that were sent through the API. Those of the server's own file are read from there.
CREATE TABLE node_pools (
    name       TEXT PRIMARY KEY,
    owner      TEXT NOT NULL REFERENCES users (id),
    workspace  TEXT NOT NULL REFERENCES workspaces (name),
    sealed     BYTEA NOT NULL,
    updated_at BIGINT NOT NULL
);

CREATE TABLE ssh_keys (
    name       TEXT PRIMARY KEY,
    owner      TEXT NOT NULL REFERENCES users (id),
    workspace  TEXT NOT NULL REFERENCES workspaces (name),
    sealed     BYTEA NOT NULL,
    updated_at BIGINT NOT NULL
);

-- What has been deployed, whatever the pools' definitions have since become.
CREATE TABLE pool_hosts (
    id          TEXT PRIMARY KEY,
    pool        TEXT NOT NULL,
    name        TEXT NOT NULL,
    position    BIGINT NOT NULL,
    owner       TEXT NOT NULL REFERENCES users (id),
    workspace   TEXT NOT NULL REFERENCES workspaces (name),
    sealed      BYTEA NOT NULL,               -- its login, and its pool's options
    dir         TEXT NOT NULL DEFAULT '',
    stock       TEXT NOT NULL DEFAULT 'null',
    drained     BOOLEAN NOT NULL DEFAULT FALSE,
    leaving     BOOLEAN NOT NULL DEFAULT FALSE,
    trouble     TEXT NOT NULL DEFAULT '',
    needs_login BOOLEAN NOT NULL DEFAULT FALSE,
    UNIQUE (pool, name)
);

-- A seat may outlast the rows of its allocation and its cluster, if its host stays silent.
CREATE TABLE pool_seats (
    host_id       TEXT NOT NULL REFERENCES pool_hosts (id) ON DELETE CASCADE,
    allocation_id TEXT NOT NULL,
    cluster_id    TEXT NOT NULL,
    cluster_name  TEXT NOT NULL,
    job_id        BIGINT NOT NULL,
    node_rank     BIGINT NOT NULL,
    cpus          DOUBLE PRECISION NOT NULL,
    memory_gb     DOUBLE PRECISION NOT NULL,
    gpus          TEXT NOT NULL,
    lease         BIGINT NOT NULL,            -- in nanoseconds, 0 for none
    held          BOOLEAN NOT NULL DEFAULT TRUE,
    abandoned     BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (host_id, cluster_id)
);
CREATE INDEX pool_seats_by_cluster ON pool_seats (cluster_id);
