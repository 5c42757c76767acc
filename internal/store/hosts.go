package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/task"
)

// hosts reads the hosts that f selects, with their seats, by pool and then as listed.
func hosts(q querier, f *filter) ([]domain.Host, error) {
	found, err := all(q, func(h *domain.Host) []any {
		return []any{&h.ID, &h.Pool, &h.Name, &h.Owner, &h.Dir, asJSON(&h.Stock), &h.Drained, &h.Leaving, &h.Trouble, &h.NeedsLogin}
	}, `SELECT h.id, h.pool, h.name, h.owner, h.dir, h.stock, h.drained, h.leaving, h.trouble, h.needs_login
		FROM pool_hosts h`+f.String()+` ORDER BY h.pool, h.position, h.name`, f.args...)
	if len(found) == 0 {
		return nil, err
	}
	taken, err2 := seats(q, f)
	byHost := map[string][]domain.Seat{}
	for _, seat := range taken {
		byHost[seat.HostID] = append(byHost[seat.HostID], seat)
	}
	for i := range found {
		found[i].Seats = byHost[found[i].ID]
	}
	return found, cmp.Or(err, err2)
}

// Hosts lists the deployed hosts of a pool or, given "", of all.
func (s *Store) Hosts(ctx context.Context, pool string) ([]domain.Host, error) {
	if pool == "" {
		return hosts(s.read(ctx), new(filter))
	}
	return hosts(s.read(ctx), where("h.pool = ?", pool))
}

// ErrNoHost says that a host is no longer in any pool.
var ErrNoHost = domain.Errorf(domain.ErrNotFound, "the host has been removed from its pool")

// Host returns the host with the given id.
func (s *Store) Host(ctx context.Context, id string) (domain.Host, error) {
	found, err := hosts(s.read(ctx), where("h.id = ?", id))
	return first(found, err, ErrNoHost)
}

// HostAccess returns what the last deploy that listed a host said of it.
func (s *Store) HostAccess(ctx context.Context, id string) (domain.HostAccess, error) {
	return s.hostAccess(s.read(ctx), id)
}

func (s *Store) hostAccess(q querier, id string) (access domain.HostAccess, err error) {
	found, err := all(q, itself[[]byte], `SELECT sealed FROM pool_hosts WHERE id = $1`, id)
	sealed, err := first(found, err, ErrNoHost)
	if err != nil {
		return access, err
	}
	plain, err := s.key.Open(id, sealed)
	if err != nil {
		return access, err
	}
	return access, json.Unmarshal(plain, &access)
}

// DeployPools gives each pool the hosts that it lists, and marks its others as leaving: for all pools, or for none.
func (s *Store) DeployPools(ctx context.Context, r domain.Request, pools []domain.Pool) error {
	return s.write(ctx, func(t *tx) error {
		for _, pool := range pools {
			before, err := hosts(t, where("h.pool = ?", pool.Name))
			if err != nil {
				return err
			}
			t.exec(`UPDATE pool_hosts SET leaving = TRUE WHERE pool = $1`, pool.Name)
			for position, login := range pool.Hosts {
				h := domain.Host{ID: uuid.NewString(), Pool: pool.Name, Name: login.Name()}
				if i := slices.IndexFunc(before, func(old domain.Host) bool { return old.Name == h.Name }); i >= 0 {
					h = before[i]
				}
				if err := s.listHost(t, r, h, position, domain.HostAccess{HostLogin: login, PoolOptions: pool.PoolOptions}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// CheckRedeploy refuses a definition that [Store.DeployPools] would refuse now.
func (s *Store) CheckRedeploy(ctx context.Context, pool domain.Pool) error {
	deployed, err := s.Hosts(ctx, pool.Name)
	if err != nil {
		return err
	}
	for _, login := range pool.Hosts {
		if i := slices.IndexFunc(deployed, func(h domain.Host) bool { return h.Name == login.Name() }); i >= 0 {
			err := s.checkFolder(s.read(ctx), deployed[i], domain.HostAccess{HostLogin: login, PoolOptions: pool.PoolOptions})
			if err != nil && !errors.Is(err, ErrNoHost) { // it may have left meanwhile
				return err
			}
		}
	}
	return nil
}

// checkFolder refuses an access by which a host's files would be left behind.
func (s *Store) checkFolder(q querier, h domain.Host, access domain.HostAccess) error {
	if h.Dir == "" {
		return nil
	}
	old, err := s.hostAccess(q, h.ID)
	if err == nil && (old.User != access.User || old.Workdir != access.Workdir) {
		return domain.Errorf(domain.ErrInvalid, "pool %s, host %s: its user or workdir has changed, and Aloft's files are in %s; "+
			"change that back, or run `aloft ssh down --infra %[1]s --host %[2]s` first", h.Pool, h.Name, h.Dir)
	}
	return err
}

func (s *Store) listHost(t *tx, r domain.Request, h domain.Host, position int, access domain.HostAccess) error {
	if err := s.checkFolder(t, h, access); err != nil {
		return err
	}
	plain, err := json.Marshal(access)
	t.exec(`INSERT INTO pool_hosts (id, pool, name, position, owner, workspace, sealed) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (id) DO UPDATE SET position = $4, sealed = $7, leaving = FALSE,
			trouble = CASE WHEN pool_hosts.stock = 'null' THEN '' ELSE pool_hosts.trouble END`,
		h.ID, h.Pool, h.Name, position, r.Owner.ID, r.Workspace, s.key.Seal(h.ID, plain))
	return err
}

// namedHosts reads those of the pools' hosts that have the given names. An empty list means all.
func namedHosts(q querier, pools, names []string) ([]domain.Host, error) {
	f := new(filter)
	andIn(f, "h.pool", pools)
	found, err := hosts(q, f)
	if err != nil || len(names) == 0 {
		return found, err
	}
	var known []string
	for _, h := range found {
		known = append(known, h.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, domain.Errorf(domain.ErrNotFound, "the pool has no deployed host %.80q; `aloft ssh status` lists them", name)
		}
	}
	return slices.DeleteFunc(found, func(h domain.Host) bool { return !slices.Contains(names, h.Name) }), nil
}

// DrainHosts keeps new clusters from the named hosts of a pool, or lets them come again.
func (s *Store) DrainHosts(ctx context.Context, pool string, names []string, drained bool) error {
	return s.write(ctx, func(t *tx) error {
		found, err := namedHosts(t, []string{pool}, names)
		for _, h := range found {
			t.exec(`UPDATE pool_hosts SET drained = $1 WHERE id = $2`, drained, h.ID)
		}
		return err
	})
}

// CondemnHosts marks as leaving the hosts that a teardown is about, and returns them. Unless it is forced, none may have a cluster.
func (s *Store) CondemnHosts(ctx context.Context, teardown domain.Params) (found []domain.Host, err error) {
	err = s.write(ctx, func(t *tx) error {
		if found, err = namedHosts(t, teardown.Names, teardown.Hosts); err != nil {
			return err
		}
		tenants := domain.Tenancy(found...)
		if tenants == "" && len(teardown.Hosts) == 0 {
			if tenants, err = betweenAttempts(t, found); err != nil {
				return err
			}
		}
		if tenants != "" && !teardown.Force {
			return domain.Errorf(domain.ErrInvalid, "the hosts are in use by %s; end those first with `aloft down` or `aloft jobs cancel`, "+
				"or pass --force, which ends what runs there and deletes its files", tenants)
		}
		for _, h := range found {
			t.exec(`UPDATE pool_hosts SET leaving = TRUE WHERE id = $1`, h.ID)
		}
		return nil
	})
	return found, err
}

// betweenAttempts names the unfinished managed jobs that last ran on the hosts' pools, where their checkpoints are.
func betweenAttempts(q querier, hosts []domain.Host) (string, error) {
	type job struct {
		id    int
		place *domain.Placement
	}
	jobs, err := all(q, func(j *job) []any { return []any{&j.id, asJSON(&j.place)} },
		`SELECT m.id, t.placement FROM managed_jobs m JOIN managed_tasks t ON t.job_id = m.id WHERE `+openJob+` AND t.started_at > 0 ORDER BY m.id`)
	var names []string
	for _, j := range jobs {
		if j.place != nil && j.place.Kind == task.SSH && slices.ContainsFunc(hosts, func(h domain.Host) bool { return h.Pool == j.place.Site }) {
			names = append(names, domain.Seat{JobID: j.id}.String())
		}
	}
	return domain.Some(slices.Compact(names), ", "), err
}

// SetHostDir records that Aloft has files on a host, and where.
func (s *Store) SetHostDir(ctx context.Context, id, dir string) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE pool_hosts SET dir = $1 WHERE id = $2`, dir, id)
		return nil
	})
}

// SetStock records what a host has.
func (s *Store) SetStock(ctx context.Context, id string, stock domain.Stock) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE pool_hosts SET stock = $1 WHERE id = $2`, asJSON(&stock), id)
		return nil
	})
}

// SetTrouble records why a host cannot be used or, with "", that it can.
func (s *Store) SetTrouble(ctx context.Context, h domain.Host, trouble string, needsLogin bool) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`UPDATE pool_hosts SET trouble = $1 WHERE id = $2`, trouble, h.ID)
		if t.exec(`UPDATE pool_hosts SET needs_login = $1 WHERE id = $2 AND needs_login <> $1`, needsLogin, h.ID) {
			t.notePoolLogins(h.Pool, !needsLogin)
		}
		return nil
	})
}

// notePoolLogins shows a pool as needing a login while any of its hosts does. With wake, whoever waits for one looks again.
func (t *tx) notePoolLogins(pool string, wake bool) {
	t.exec(`DELETE FROM logins_needed WHERE kind = $1 AND site = $2`, task.SSH, pool)
	t.exec(`INSERT INTO logins_needed (owner, kind, site, since) SELECT DISTINCT owner, $1, pool, CAST($3 AS BIGINT) FROM pool_hosts WHERE pool = $2 AND needs_login`,
		task.SSH, pool, at(t.now))
	if wake {
		t.exec(`UPDATE clusters SET revision = revision + 1 WHERE id IN (` + busyClusters + `)`)
		t.exec(`UPDATE managed_jobs SET revision = revision + 1 WHERE busy`)
		t.touch(WorkTopic)
	}
}

// RemoveHost forgets a host that is leaving, and its seats. One that a deploy has listed again meanwhile is to be enrolled anew.
func (s *Store) RemoveHost(ctx context.Context, h domain.Host) error {
	return s.write(ctx, func(t *tx) error {
		t.exec(`DELETE FROM pool_seats WHERE host_id = $1`, h.ID)
		t.exec(`DELETE FROM pool_hosts WHERE id = $1 AND leaving`, h.ID)
		t.exec(`UPDATE pool_hosts SET dir = '', stock = 'null', trouble = '', needs_login = FALSE WHERE id = $1`, h.ID)
		t.notePoolLogins(h.Pool, h.NeedsLogin)
		t.touch(SeatsTopic)
		return nil
	})
}
