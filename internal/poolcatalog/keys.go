package poolcatalog

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/store"
)

// keyName returns the name that an uploaded key has if identityFile stands for it.
func (c Catalog) keyName(identityFile string) (string, bool) {
	dir, name := path.Split(path.Clean(identityFile))
	return name, dir == poolfile.KeyDir || dir == filepath.Join(c.UserHome, ".sky", "ssh_keys")+"/"
}

// Key returns the uploaded key that identityFile stands for, or nil if it stands for none.
func (c Catalog) Key(ctx context.Context, identityFile string) ([]byte, error) {
	if name, ok := c.keyName(identityFile); ok {
		return c.Store.SSHKey(ctx, name)
	}
	return nil, nil
}

// CheckKeys makes sure that each identity_file of a pool exists and is a key.
func (c Catalog) CheckKeys(ctx context.Context, p domain.Pool) error {
	d := Definition{Pool: poolfile.Pool{Name: p.Name}}
	for _, h := range p.Hosts {
		d.Hosts = append(d.Hosts, poolfile.Host{IP: h.Name(), Login: poolfile.Login{IdentityFile: h.IdentityFile}})
	}
	return c.checkKeys(ctx, d)
}

func (c Catalog) checkKeys(ctx context.Context, d Definition) error {
	var fault error // of the store's, which may pass
	checked := map[string]bool{}
	_, err := d.MapKeys(d.File, func(file string) (_ string, err error) {
		if checked[file] {
			return file, nil
		}
		checked[file] = true
		if !path.IsAbs(file) && !strings.HasPrefix(file, "~/") {
			return file, errors.New("is a relative path; start it with / or ~/, or write " + poolfile.KeyDir + "NAME for an uploaded key")
		}
		var key []byte
		if key, fault = c.Key(ctx, file); key == nil && fault == nil {
			_, err = poolfile.ReadKey(file, c.UserHome)
		}
		return file, cmp.Or(fault, err)
	})
	return cmp.Or(fault, err)
}

// PutKey adds or replaces an uploaded key, and returns the identity_file that stands for it.
func (c Catalog) PutKey(ctx context.Context, owner, name string, key []byte) (identityFile string, err error) {
	if err := poolfile.CheckKeyName(name); err != nil {
		return "", err
	}
	if err := poolfile.CheckKey(key); err != nil {
		return "", domain.Errorf(domain.ErrInvalid, "the key_file of %s %v", name, err)
	}
	return poolfile.KeyDir + name, c.Store.PutSSHKey(ctx, owner, name, key)
}

// DeleteKey deletes an uploaded key, unless a definition or a deployed host names it.
func (c Catalog) DeleteKey(ctx context.Context, name string) error {
	if err := poolfile.CheckKeyName(name); err != nil {
		return err
	}
	key, err := c.Store.SSHKey(ctx, name)
	if err != nil {
		return err
	} else if key == nil {
		return domain.Errorf(domain.ErrNotFound, "no key named %s was uploaded; GET /ssh_node_pools/keys lists them", name)
	}
	names := func(identityFile string) bool {
		named, ok := c.keyName(identityFile)
		return ok && named == name
	}
	defs, _, err := c.Definitions(ctx)
	if err != nil {
		return err
	}
	for _, d := range defs {
		used := names(d.IdentityFile)
		for _, h := range d.Hosts {
			used = used || names(h.IdentityFile)
		}
		if used {
			return domain.Errorf(domain.ErrMismatch, "key %s is in use by pool %s; give the pool another key, or delete it, first", name, d.Name)
		}
	}
	hosts, err := c.Store.Hosts(ctx, "")
	if err != nil {
		return err
	}
	for _, h := range hosts {
		access, err := c.Store.HostAccess(ctx, h.ID)
		if err != nil && !errors.Is(err, store.ErrNoHost) {
			return err
		} else if names(access.IdentityFile) {
			return domain.Errorf(domain.ErrMismatch, "key %s is in use by host %s of pool %s; deploy the pool with another key, or take it down, first", name, h.Name, h.Pool)
		}
	}
	_, err = c.Store.DeleteSSHKey(ctx, name)
	return err
}
