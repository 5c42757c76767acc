// Package poolcatalog says what each SSH node pool is defined as. Definitions come from
// the server's own ~/.sky/ssh_node_pools.yaml, which is read afresh and never written,
// and from the API. Where both have a name, the later change wins.
package poolcatalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/sshconfig"
	"github.com/aloft-run/aloft/internal/store"
)

// Catalog is the definitions of the pools, and the uploaded keys.
type Catalog struct {
	Store *store.Store
	// UserHome holds .sky/ssh_node_pools.yaml and .ssh/config.
	UserHome string
}

// Definition is a pool as it is in effect.
type Definition struct {
	poolfile.Pool
	// File is the file that it comes from; "" if it was posted.
	File string
	// replaces says that the file has overtaken a posted definition.
	replaces bool
}

func (c Catalog) path() string { return filepath.Join(c.UserHome, ".sky", "ssh_node_pools.yaml") }

func (c Catalog) file() (poolfile.File, error) {
	if c.UserHome == "" {
		return poolfile.File{}, nil
	}
	f, err := poolfile.Load(c.path())
	if domain.KindOf(err) == domain.ErrNotFound {
		err = nil
	}
	return f, err
}

// digest changes with what an entry means, but not with its layout or its neighbours.
func digest(p poolfile.Pool) string {
	data, _ := json.Marshal(p) // it always encodes
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Definitions returns the pools as they were written, in order of name.
func (c Catalog) Definitions(ctx context.Context) (defs []Definition, warnings []string, err error) {
	f, err := c.file()
	if err != nil {
		return nil, nil, err
	}
	posted, err := c.Store.PostedPools(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range f.Pools {
		defs = append(defs, Definition{Pool: p, File: c.path()})
	}
	for _, p := range posted {
		switch i := index(defs, p.Pool.Name); {
		case i < 0:
			defs = append(defs, Definition{Pool: p.Pool})
		case digest(defs[i].Pool) != p.FileDigest, digest(p.Pool) == p.FileDigest:
			defs[i].replaces = true
		default:
			defs[i] = Definition{Pool: p.Pool}
			f.Warnings = append(f.Warnings, fmt.Sprintf("%s: pool %s: a definition that was sent later is in effect; to go back to this one, change it", c.path(), p.Pool.Name))
		}
	}
	slices.SortFunc(defs, func(a, b Definition) int { return strings.Compare(a.Name, b.Name) })
	return defs, f.Warnings, nil
}

func index(defs []Definition, name string) int {
	return slices.IndexFunc(defs, func(d Definition) bool { return d.Name == name })
}

// Pools returns the definitions that are in effect, in order of name. It does not look at their keys.
func (c Catalog) Pools(ctx context.Context) (pools []domain.Pool, warnings []string, err error) {
	defs, warnings, err := c.Definitions(ctx)
	return c.Resolve(defs), warnings, err
}

// Resolve works out each host's login.
func (c Catalog) Resolve(defs []Definition) (pools []domain.Pool) {
	if len(defs) == 0 {
		return nil
	}
	var aliases poolfile.Aliases
	if config, err := sshconfig.Load(filepath.Join(c.UserHome, ".ssh", "config")); err == nil { // a login says what is wrong with it
		aliases = config
	}
	for _, d := range defs {
		pools = append(pools, d.Resolve(aliases))
	}
	return pools
}

// Post adds or replaces definitions: all of them or, if one names a bad key or would move a deployed host's files, none.
func (c Catalog) Post(ctx context.Context, owner string, pools []poolfile.Pool) error {
	f, err := c.file()
	if err != nil {
		return err
	}
	inFile := poolfile.ByName(f.Pools)
	posted := make([]store.PostedPool, len(pools))
	defs := make([]Definition, len(pools))
	for i, p := range pools {
		defs[i].Pool, posted[i].Pool = p, p
		if err := c.checkKeys(ctx, defs[i]); err != nil {
			return err
		}
		if entry, ok := inFile[p.Name]; ok {
			posted[i].FileDigest = digest(entry)
		}
	}
	for _, p := range c.Resolve(defs) {
		if err := c.Store.CheckRedeploy(ctx, p); err != nil {
			return err
		}
	}
	return c.Store.PostPools(ctx, owner, posted)
}

// PrepareDeploy returns the wanted names, or for none every pool's, if those pools are fit to deploy. It forgets
// the posted definitions that the file has overtaken, so that undoing an edit does not bring one back.
func (c Catalog) PrepareDeploy(ctx context.Context, wanted []string) (names []string, err error) {
	defs, _, err := c.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range wanted {
		if index(defs, name) < 0 {
			return nil, c.Unknown(name)
		}
	}
	defs = slices.DeleteFunc(defs, func(d Definition) bool { return len(wanted) > 0 && !slices.Contains(wanted, d.Name) })
	if len(defs) == 0 {
		return nil, domain.Errorf(domain.ErrInvalid, "no SSH node pool is defined; list your machines in %s on the server, or use `aloft ssh up -f FILE`", c.path())
	}
	for _, d := range defs {
		if err := c.checkKeys(ctx, d); err != nil {
			return nil, err
		}
		names = append(names, d.Name)
	}
	for _, d := range defs {
		if d.replaces {
			if _, err := c.Store.ForgetPostedPool(ctx, d.Name); err != nil {
				return nil, err
			}
		}
	}
	return names, nil
}

// Unknown is the error for a name that no pool has.
func (c Catalog) Unknown(name string) error {
	return domain.Errorf(domain.ErrNotFound, "there is no SSH node pool %.80q; `aloft ssh status` lists them, and %s on the server defines them", name, c.path())
}

// Delete forgets a posted definition, unless the pool is deployed or the file defines it too.
func (c Catalog) Delete(ctx context.Context, name string) error {
	if hosts, err := c.Store.Hosts(ctx, name); err != nil {
		return err
	} else if len(hosts) > 0 {
		return domain.Errorf(domain.ErrMismatch, "pool %s is deployed; run `aloft ssh down --infra %[1]s` first", name)
	}
	f, err := c.file()
	if err != nil {
		return err
	} else if _, ok := poolfile.ByName(f.Pools)[name]; ok {
		return domain.Errorf(domain.ErrMismatch, "pool %s is defined in %s on the server, which Aloft never writes; remove it there", name, c.path())
	}
	found, err := c.Store.ForgetPostedPool(ctx, name)
	if err == nil && !found {
		return c.Unknown(name)
	}
	return err
}
