-- +goose Up
ALTER TABLE managed_jobs ADD COLUMN line TEXT NOT NULL DEFAULT '';   -- the same for jobs that ask for the same nodes; '' is like no other
ALTER TABLE managed_jobs ADD COLUMN awaits TEXT NOT NULL DEFAULT ''; -- what it last found none of; '' once it is done
ALTER TABLE managed_jobs ADD COLUMN turn TEXT NOT NULL DEFAULT '';   -- 'offered' or 'taken' while it is the one to try for freed nodes
CREATE INDEX managed_jobs_awaiting ON managed_jobs (awaits, priority DESC, id) WHERE awaits <> '';
