-- +goose Up
ALTER TABLE installation ADD COLUMN blob_marker TEXT NOT NULL DEFAULT ''; -- the key of a blob that only our own store has

-- What a kind of infrastructure has recorded before doing it on a site.
CREATE TABLE traces (
    scope   TEXT NOT NULL,
    subject TEXT NOT NULL, -- a cluster's or an allocation's id; a trace may outlast the row
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (scope, subject, name)
);

-- The key that each SSH host showed first.
CREATE TABLE host_keys (
    host       TEXT PRIMARY KEY, -- as in known_hosts: NAME, or [NAME]:PORT
    public_key TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- Browsers' sign-in links and sessions.
CREATE TABLE passes (
    hash       TEXT PRIMARY KEY,
    credential BYTEA NOT NULL, -- encrypted
    expires_at BIGINT NOT NULL
);
