-- +goose Up
-- Each person's own account on a Slurm site.
CREATE TABLE site_accounts (
    owner        TEXT NOT NULL REFERENCES users (id),
    site         TEXT NOT NULL,
    account      TEXT NOT NULL,
    jump_account TEXT NOT NULL,
    public_key   TEXT NOT NULL,
    sealed       BYTEA NOT NULL, -- the private key
    PRIMARY KEY (owner, site)
);
