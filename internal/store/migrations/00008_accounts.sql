-- +goose Up
ALTER TABLE users ADD COLUMN password_hash TEXT NOT NULL DEFAULT '';
ALTER TABLE users ADD COLUMN creator TEXT NOT NULL DEFAULT ''; -- of a service account; a person has none
ALTER TABLE users ADD COLUMN deleted_at BIGINT NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX users_by_name ON users (lower(name));
CREATE INDEX users_by_creator ON users (creator);
CREATE INDEX users_with_password ON users (id) WHERE password_hash <> '';

ALTER TABLE tokens ADD COLUMN id TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN kind TEXT NOT NULL DEFAULT 'personal';
ALTER TABLE tokens ADD COLUMN read_only BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE tokens ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tokens ADD COLUMN used_at BIGINT NOT NULL DEFAULT 0;
UPDATE tokens SET id = substr(hash, 1, 16);
UPDATE tokens SET kind = 'local' WHERE name = 'local';
CREATE INDEX tokens_by_id ON tokens (id);
CREATE INDEX tokens_by_owner ON tokens (owner, kind);
