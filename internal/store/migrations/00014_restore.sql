-- +goose Up
-- Set by a restore, until the allocation's head agent or its journal shows that no other server has seen it end.
ALTER TABLE allocations ADD COLUMN unconfirmed BOOLEAN NOT NULL DEFAULT FALSE;
-- The job ids to leave out once the launch that was under way at the backup has ended.
ALTER TABLE clusters ADD COLUMN job_gap BIGINT NOT NULL DEFAULT 0;
