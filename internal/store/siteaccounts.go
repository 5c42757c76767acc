package store

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

const selectSiteAccounts = `SELECT owner, site, account, jump_account, public_key FROM site_accounts WHERE owner = $1`

func siteAccountColumns(a *domain.SiteAccount) []any {
	return []any{&a.Owner, &a.Site, &a.User, &a.JumpUser, &a.PublicKey}
}

// accountLabel binds a sealed key to its row.
func accountLabel(owner, site string) string { return "account " + owner + " " + site }

// SiteAccounts lists a person's accounts, without their private keys.
func (s *Store) SiteAccounts(ctx context.Context, owner string) ([]domain.SiteAccount, error) {
	return all(s.read(ctx), siteAccountColumns, selectSiteAccounts+` ORDER BY site`, owner)
}

// Standing returns what decides how a person gets into a Slurm site, with their private key.
func (s *Store) Standing(ctx context.Context, owner, site string) (domain.Standing, error) {
	var role domain.Role
	var sealed []byte
	found, err := all(s.read(ctx), func(a *domain.SiteAccount) []any { return []any{&role, &a.User, &a.JumpUser, &a.PublicKey, &sealed} },
		`SELECT u.role, COALESCE(a.account, ''), COALESCE(a.jump_account, ''), COALESCE(a.public_key, ''), a.sealed
		FROM users u LEFT JOIN site_accounts a ON a.owner = u.id AND a.site = $2 WHERE u.id = $1`, owner, site)
	if err != nil || len(found) == 0 {
		return domain.Standing{}, err
	}
	standing := domain.Standing{Admin: role == domain.RoleAdmin}
	if a := found[0]; a.User != "" {
		a.Owner, a.Site = owner, site
		a.PrivateKey, err = s.key.Open(accountLabel(owner, site), sealed)
		standing.Account = a
	} else if !standing.Admin {
		var held []foothold
		held, err = footholds(s.read(ctx), owner, site)
		standing.Settled = slices.ContainsFunc(held, func(h foothold) bool { return h.accepted })
	}
	return standing, err
}

// foothold is a cluster on a site.
type foothold struct {
	name     string
	place    *domain.Placement
	accepted bool
}

// footholds lists a person's clusters on a Slurm site, some of them twice.
func footholds(q querier, owner, site string) ([]foothold, error) {
	found, err := all(q, func(h *foothold) []any { return []any{&h.name, asJSON(&h.place), &h.accepted} },
		`SELECT name, placement, ever_up FROM clusters WHERE owner = $1 AND status <> 'TERMINATED'
		UNION ALL SELECT c.name, a.placement, a.state IN ($2, $3) FROM allocations a JOIN clusters c ON c.id = a.cluster_id WHERE a.owner = $1 AND a.held`,
		owner, domain.AllocationQueued, domain.AllocationRunning)
	return slices.DeleteFunc(found, func(h foothold) bool { return h.place == nil || h.place.Kind != task.Slurm || h.place.Site != site }), err
}

// checkVacated fails if a person has anything on a site that only their present account there can reach.
func checkVacated(t *tx, owner, site string) error {
	held, err := footholds(t, owner, site)
	if len(held) > 0 {
		return domain.Errorf(domain.ErrInvalid, "your cluster %s is on %s, and stays with the account that made it; take it down first", held[0].name, site)
	}
	infra := domain.Site{Kind: task.Slurm, Name: site}.Infra()
	type job struct {
		id    string
		site  string
		sites []string
	}
	jobs, failure := all(t, func(j *job) []any { return []any{&j.id, &j.site, asJSON(&j.sites)} },
		`SELECT id, site, sites FROM managed_jobs WHERE state <> 'DONE' AND owner = $1 ORDER BY id`, owner)
	var ids []string
	for _, j := range jobs {
		if j.site == infra || slices.Contains(j.sites, infra) {
			ids = append(ids, j.id)
		}
	}
	if len(ids) > 0 {
		return domain.Errorf(domain.ErrInvalid, "you have managed jobs that use %s; wait for them, or run `aloft jobs cancel %s`", site, strings.Join(ids[:min(len(ids), 10)], " "))
	}
	return cmp.Or(err, failure)
}

// SetSiteAccount adds or changes a person's account, and returns it without its private key. One that keeps its
// name keeps its key too, unless that is to be rotated. The name cannot change while they have anything on the site.
func (s *Store) SetSiteAccount(ctx context.Context, a domain.SiteAccount, rotate bool) (domain.SiteAccount, error) {
	sealed := s.key.Seal(accountLabel(a.Owner, a.Site), a.PrivateKey)
	a.PrivateKey = nil
	err := s.write(ctx, func(t *tx) error {
		known, err := all(t, siteAccountColumns, selectSiteAccounts+` AND site = $2`, a.Owner, a.Site)
		if err != nil {
			return err
		}
		if len(known) == 0 || known[0].User != a.User {
			if err := checkVacated(t, a.Owner, a.Site); err != nil {
				return err
			}
			t.forgetSite(a.Owner, a.Site)
		} else if !rotate {
			a.PublicKey = known[0].PublicKey
			t.exec(`UPDATE site_accounts SET jump_account = $3 WHERE owner = $1 AND site = $2`, a.Owner, a.Site, a.JumpUser)
			return nil
		}
		t.exec(`DELETE FROM site_accounts WHERE owner = $1 AND site = $2`, a.Owner, a.Site)
		t.exec(`INSERT INTO site_accounts (owner, site, account, jump_account, public_key, sealed) VALUES ($1, $2, $3, $4, $5, $6)`,
			a.Owner, a.Site, a.User, a.JumpUser, a.PublicKey, sealed)
		return nil
	})
	return a, err
}

// DeleteSiteAccount forgets a person's account and its key, unless they have anything on the site.
func (s *Store) DeleteSiteAccount(ctx context.Context, owner, site string) error {
	return s.write(ctx, func(t *tx) error {
		if !t.exec(`DELETE FROM site_accounts WHERE owner = $1 AND site = $2`, owner, site) {
			return cmp.Or[error](t.err, domain.Errorf(domain.ErrNotFound, "you have no account of your own on %.80q; `aloft login` lists yours", site))
		}
		t.forgetSite(owner, site)
		return checkVacated(t, owner, site)
	})
}

// forgetSite drops what was found out about a site through an account that is going.
func (t *tx) forgetSite(owner, site string) {
	t.exec(`DELETE FROM logins_needed WHERE owner = $1 AND kind = $2 AND site = $3`, owner, task.Slurm, site)
	t.exec(`DELETE FROM sites WHERE owner = $1 AND kind = $2 AND name = $3`, owner, task.Slurm, site)
}

// forgetRetiredKeys destroys the keys of deleted users. A revoked service account keeps its own for as long as only that can end its work.
func (t *tx) forgetRetiredKeys() {
	t.exec(`DELETE FROM site_accounts WHERE owner IN (SELECT u.id FROM users u WHERE u.deleted_at <> 0
		AND NOT EXISTS (SELECT 1 FROM clusters c WHERE c.owner = u.id AND c.status <> 'TERMINATED')
		AND NOT EXISTS (SELECT 1 FROM managed_jobs m WHERE m.owner = u.id AND m.state <> 'DONE'))`)
}
