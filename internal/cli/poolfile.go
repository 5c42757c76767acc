package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
)

// deployFile sends the pools of a file, or the one that is named, and deploys those and no others.
func (a *app) deployFile(ctx context.Context, path, only string) error {
	pools, keys, err := a.readPools(path, only)
	if err != nil {
		return err
	}
	if err := a.connect(); err != nil {
		return err
	}
	if err := a.sendPools(ctx, pools, keys); err != nil {
		return err
	}
	var body rest.PoolBody
	for _, p := range pools {
		body.Pools = append(body.Pools, p.Name)
	}
	return carryOut(ctx, a, client.DeployPools, body, "deploy "+strings.Join(body.Pools, ", "))
}

// readPools returns pools that name their keys as the server will, and those keys by name.
func (a *app) readPools(path, only string) (pools []poolfile.Pool, keys map[string][]byte, err error) {
	f, err := poolfile.Load(path)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range f.Warnings {
		a.warn("%s", warning)
	}
	home, _ := os.UserHomeDir() // without one, a key under ~ is missing
	keys = map[string][]byte{}
	var names []string
	for _, p := range f.Pools {
		if names = append(names, p.Name); only != "" && p.Name != only {
			continue
		}
		p, err = p.MapKeys(path, func(file string) (string, error) {
			key, err := poolfile.ReadKey(file, home)
			sum := sha256.Sum256(key)
			name := fmt.Sprintf("key-%x", sum[:12]) // by content, so that it replaces no other key
			keys[name] = key
			return poolfile.KeyDir + name, err
		})
		if err != nil {
			return nil, nil, err
		}
		pools = append(pools, p)
	}
	switch {
	case len(names) == 0:
		err = fmt.Errorf("%s defines no pool; write a name and its hosts, as in `lab: {hosts: [10.0.0.1]}`", path)
	case len(pools) == 0:
		err = fmt.Errorf("%s has no pool %s; it has %s", path, only, strings.Join(names, ", "))
	}
	return pools, keys, err
}

func (a *app) sendPools(ctx context.Context, pools []poolfile.Pool, keys map[string][]byte) (err error) {
	// A server whose own file is faulty takes no update, and deletes no key. Learn that before one is left there.
	if err := a.client.PostPools(ctx, nil); err != nil {
		return err
	}
	defer func() {
		if domain.KindOf(err) == domain.ErrInvalid {
			for name := range keys {
				_ = a.client.DeleteKey(ctx, name) // the server keeps one that is in use
			}
		}
	}()
	for name, key := range keys {
		if err := a.client.UploadKey(ctx, name, key); err != nil {
			return err
		}
	}
	return a.client.PostPools(ctx, pools)
}
