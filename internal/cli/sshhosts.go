package cli

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// This file keeps the host entries in step with what commands learn anyway.
// The server is asked only for a cluster that has no entry yet.

// noteLaunch follows a launch or an exec that succeeded.
func (a *app) noteLaunch(ctx context.Context, s *submission, launched rest.Launched) {
	if s.op != client.Launch || s.body.Dryrun {
		return
	}
	a.syncHosts(ctx, []rest.ClusterRef{{ClusterName: launched.ClusterName, ClusterHash: launched.ClusterHash}}, nil)
	if !a.output.json && (!s.body.Down || s.body.IdleMinutes != nil) {
		a.say("  Shell:  %s", sshHint(launched.ClusterName))
	}
}

// noteChange follows the request that a [change] made for one cluster.
func (a *app) noteChange(ctx context.Context, op client.Operation, cluster string, result json.RawMessage, err error) {
	var launched rest.Launched
	switch {
	case op == client.Start && err == nil && json.Unmarshal(result, &launched) == nil:
		a.syncHosts(ctx, []rest.ClusterRef{{ClusterName: cluster, ClusterHash: launched.ClusterHash}}, nil)
	case op == client.Down && (err == nil || domain.KindOf(err) == domain.ErrNoCluster):
		a.syncHosts(ctx, nil, func(name string, _ hostEntry) bool { return name == cluster })
	}
}

// noteStatus follows a listing that was asked for at the given time.
func (a *app) noteStatus(ctx context.Context, body rest.StatusBody, asked time.Time, clusters []rest.Cluster) {
	var placed []rest.ClusterRef
	hashes := map[string]string{}
	for _, c := range clusters {
		// Until it has been up, a cluster's place, and so its size, may change.
		if hashes[c.Name] = c.ClusterHash; c.ClusterEverUp && !body.AllUsers {
			placed = append(placed, rest.ClusterRef{ClusterName: c.Name, ClusterHash: c.ClusterHash})
		}
	}
	a.syncHosts(ctx, placed, func(name string, e hostEntry) bool {
		// A newer entry may be for a cluster that another command has launched since.
		covered := e.Added.Before(asked) && (body.ClusterNames == nil || slices.Contains(body.ClusterNames, name))
		return covered && hashes[name] != e.Hash
	})
}

// syncHosts gives each of the clusters an entry, and drops those of this server for which gone, if set, holds.
// The command has done its work by now, so a failure is only a warning.
func (a *app) syncHosts(ctx context.Context, clusters []rest.ClusterRef, gone func(name string, e hostEntry) bool) {
	self, err := os.Executable()
	files, endpoint := hostFiles{home: a.home, program: self}, a.client.Configured()
	known := files.read()
	added := map[string]rest.SSHAccess{}
	for _, c := range clusters {
		if e := known[c.ClusterName]; err != nil || c.ClusterHash == "" || e.Hash == c.ClusterHash && e.Endpoint == endpoint && files.hasKeys(e) {
			continue
		}
		access, failure := a.client.SSHAccess(ctx, c.ClusterName)
		if failure == nil && access.ClusterName == c.ClusterName && access.ClusterHash == c.ClusterHash {
			added[c.ClusterName] = access
		} else if domain.KindOf(failure) != domain.ErrNoCluster { // it may have taken itself down already
			err = failure
		}
	}
	edit := func(entries hostEntries) {
		maps.DeleteFunc(entries, func(name string, e hostEntry) bool { return gone != nil && e.Endpoint == endpoint && gone(name, e) })
		for name, access := range added {
			entries[name] = hostEntry{
				Hash: access.ClusterHash, Nodes: access.Nodes, Endpoint: endpoint, Added: time.Now(),
				Port: os.Getenv("ALOFT_PORT"), Cookies: client.ExpandPath(os.Getenv(client.CookieFileVariable)),
			}
		}
	}
	if edit(known); self != "" && (len(added) > 0 || !files.current(known)) {
		err = errors.Join(err, files.update(ctx, slices.Collect(maps.Values(added)), edit))
	}
	if err != nil && ctx.Err() == nil {
		a.warn("cannot update %s: %v; `aloft ssh` works without it", files.configPath(), err)
	}
}
