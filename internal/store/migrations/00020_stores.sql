-- +goose Up
-- The buckets that tasks have asked for by name. sealed holds the accounts that open one.
CREATE TABLE stores (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL REFERENCES users (id),
    workspace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    kind       TEXT NOT NULL,
    endpoint   TEXT NOT NULL,
    persistent BOOLEAN NOT NULL,
    ready      BOOLEAN NOT NULL DEFAULT FALSE,
    sealed     BYTEA NOT NULL,
    last_use   TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    marked_at  BIGINT NOT NULL DEFAULT 0,
    UNIQUE (owner, name)
);
CREATE INDEX stores_transient ON stores (id) WHERE NOT persistent;

-- Says, without the key, which tasks use a store. cluster_id is empty for a managed job's.
CREATE TABLE store_uses (
    store_id   TEXT NOT NULL REFERENCES stores (id) ON DELETE CASCADE,
    task_id    TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    cluster_id TEXT NOT NULL,
    PRIMARY KEY (store_id, task_id, cluster_id)
);
CREATE INDEX store_uses_task ON store_uses (task_id);
