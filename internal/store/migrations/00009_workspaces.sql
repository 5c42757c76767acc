-- +goose Up
ALTER TABLE workspaces ADD COLUMN config TEXT NOT NULL DEFAULT '{}';
ALTER TABLE workspaces ADD COLUMN private BOOLEAN NOT NULL DEFAULT FALSE; -- repeats the config's
ALTER TABLE workspaces ADD COLUMN from_settings BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE workspaces ADD COLUMN deleted BOOLEAN NOT NULL DEFAULT FALSE; -- its history still refers to it

-- Repeats each config's allowed_users, so that letting someone in reads no list.
CREATE TABLE workspace_members (
    workspace TEXT NOT NULL REFERENCES workspaces (name),
    member    TEXT NOT NULL, -- a user's name or id
    PRIMARY KEY (workspace, member)
);

-- Why a managed job's launch was kept from asking for nodes in its present round.
ALTER TABLE clusters ADD COLUMN held_back TEXT NOT NULL DEFAULT '';

CREATE INDEX allocations_by_owner ON allocations (owner) WHERE held;

DROP INDEX managed_tasks_listed;
DROP INDEX managed_tasks_by_status;
CREATE INDEX managed_tasks_listed ON managed_tasks (job_id DESC, position, owner, status, job_name, workspace);
CREATE INDEX managed_tasks_by_status ON managed_tasks (status, job_id DESC, position, owner, job_name, workspace);
