-- +goose Up
-- Its one row says which worker owns the links and watchers.
CREATE TABLE lease (
    epoch      BIGINT NOT NULL PRIMARY KEY, -- grows with each change of hands
    beat       BIGINT NOT NULL,             -- grows with each renewal
    holder     TEXT NOT NULL,               -- empty while it is free
    address    TEXT NOT NULL,
    renewed_at BIGINT NOT NULL
);
INSERT INTO lease (epoch, beat, holder, address, renewed_at) VALUES (0, 0, '', '', 0);
