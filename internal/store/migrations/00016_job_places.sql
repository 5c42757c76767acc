-- +goose Up
-- This counts the tasks of each status in a place without reading their rows.
CREATE INDEX managed_tasks_placed ON managed_tasks (status, placement, owner, workspace, job_name);
