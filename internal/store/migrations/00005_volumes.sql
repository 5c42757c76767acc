-- +goose Up
CREATE TABLE volumes (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL UNIQUE,
    owner       TEXT NOT NULL REFERENCES users (id),
    workspace   TEXT NOT NULL REFERENCES workspaces (name),
    kind        TEXT NOT NULL,
    site        TEXT NOT NULL,
    spec        TEXT NOT NULL,
    handle      TEXT NOT NULL,
    state       TEXT NOT NULL,
    last_use    TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    attached_at BIGINT NOT NULL DEFAULT 0
);

-- Says, without the key, which volumes a task mounts.
CREATE TABLE task_volumes (
    task_id   TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    volume_id TEXT NOT NULL REFERENCES volumes (id) ON DELETE CASCADE,
    PRIMARY KEY (task_id, volume_id)
);
CREATE INDEX task_volumes_by_volume ON task_volumes (volume_id);
