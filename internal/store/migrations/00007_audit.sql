-- +goose Up
ALTER TABLE installation ADD COLUMN audit_count BIGINT NOT NULL DEFAULT 0;

-- Users are copied, not referred to: an entry outlasts them.
CREATE TABLE audit_log (
    id         BIGINT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    user_id    TEXT NOT NULL,
    user_name  TEXT NOT NULL,
    user_role  TEXT NOT NULL,
    credential TEXT NOT NULL,
    address    TEXT NOT NULL,
    action     TEXT NOT NULL,
    object     TEXT NOT NULL,
    detail     TEXT NOT NULL,
    outcome    TEXT NOT NULL,
    request_id TEXT NOT NULL
);
CREATE INDEX audit_log_by_time ON audit_log (created_at);
CREATE INDEX audit_log_by_user ON audit_log (user_name, id);
