package slurm

import (
	"context"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/slurmjob/jobdir"
	"github.com/aloft-run/aloft/internal/agentapi"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/filesync"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/relay"
)

// base is the absolute path of our folder on a site: ~/.aloft, or one in the workdir setting.
type base string

func short(id string) string { return id[:min(len(id), 8)] }

// agents is where the link has put the agent too, if it could, so that there is one copy.
func (b base) agents() string {
	if path.Base(string(b)) == ".aloft" {
		return path.Join(string(b), "bin")
	}
	return string(b)
}

func (b base) cluster(name, id string) string {
	return path.Join(string(b), "slurm", name+"-"+short(id))
}

func (b base) allocations(name, id string) string {
	return path.Join(b.cluster(name, id), "allocations")
}

func (b base) home(a domain.Allocation) string {
	return path.Join(b.cluster(a.ClusterName, a.ClusterID), "home")
}

func (b base) job(a domain.Allocation) jobdir.Dir {
	return jobdir.Dir(path.Join(b.allocations(a.ClusterName, a.ClusterID), short(a.ID)))
}

// expand resolves ~ and the login's variables in a setting.
func (c *session) expand(key, dir string) (string, error) {
	var unset string
	expanded := os.Expand(dir, func(name string) string {
		if c.env[name] == "" {
			unset = name
		}
		return c.env[name]
	})
	if expanded == "~" || strings.HasPrefix(expanded, "~/") {
		expanded = c.relay.Info().Home + expanded[1:]
	}
	switch {
	case unset != "":
		return "", domain.Errorf(domain.ErrInvalid, "%s is %q, but a login to %s does not set $%s; write the path out", c.setting(key), dir, c.name, unset)
	case !path.IsAbs(expanded):
		return "", domain.Errorf(domain.ErrInvalid, "%s comes to %q; give an absolute path", c.setting(key), expanded)
	}
	return path.Clean(expanded), nil
}

// newBase is where new clusters go.
func (c *session) newBase() (base, error) {
	workdir := c.settings("").Workdir
	if workdir == "" {
		return base(path.Join(c.relay.Info().Home, ".aloft")), nil
	}
	dir, err := c.expand("workdir", workdir)
	return base(path.Join(dir, "aloft-"+strconv.Itoa(c.relay.Info().UID))), err
}

// base returns where a cluster's files are, whatever the settings have since become.
func (c *session) base(ctx context.Context, clusterID string) (base, error) {
	if recorded, err := c.trace(clusterID).base(ctx); recorded != "" || err != nil {
		return recorded, err
	}
	return c.newBase()
}

// settle is [session.base] for one who is about to write there.
func (c *session) settle(ctx context.Context, clusterID string) (base, error) {
	if _, err := c.provider.readSettings(); err != nil {
		return "", err
	}
	t := c.trace(clusterID)
	if recorded, err := t.base(ctx); recorded != "" || err != nil {
		return recorded, err
	}
	b, err := c.newBase()
	if err != nil {
		return "", err
	}
	if added, err := t.add(ctx, baseTrace, string(b)); added || err != nil {
		return b, err
	}
	return c.settle(ctx, clusterID) // a twin was first
}

// Stage implements [infra.Stager].
func (s *site) Stage(ctx context.Context, a domain.Allocation) (infra.Disk, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	b, err := c.settle(ctx, a.ClusterID)
	if err != nil {
		return nil, err
	}
	return sharedDisk{c, b, c.relay.Disk(b.home(a), c.relay.Info().Home)}, nil
}

// sharedDisk writes on the login node only where the nodes will see it.
type sharedDisk struct {
	session *session
	base    base
	disk    relay.Disk
}

// networkFileSystems are the beginnings of what `stat -f` calls those that nodes share.
var networkFileSystems = []string{"nfs", "lustre", "gpfs", "ceph", "fhgfs", "beegfs", "panfs", "weka", "cifs", "smb", "afs", "gfs", "ocfs", "fuse", "UNKNOWN"}

func (d sharedDisk) Sync(ctx context.Context, dest string, tree *filesync.Tree, write func(io.Writer, filesync.Want) error) (agentapi.Sent, error) {
	shared := path.Dir(string(d.base))
	if path.IsAbs(dest) && !strings.HasPrefix(path.Clean(dest)+"/", shared+"/") {
		argv := []string{"stat", "-f", "-c", "%T", "/"}
		for dir := path.Clean(dest); dir != "/"; dir = path.Dir(dir) {
			argv = slices.Insert(argv, len(argv)-1, dir)
		}
		found, err := d.session.relay.Run(ctx, relay.Command{Argv: argv})
		if err != nil {
			return agentapi.Sent{}, err
		}
		kind, _, _ := strings.Cut(string(found.Stdout), "\n") // of the deepest folder that exists
		if !slices.ContainsFunc(networkFileSystems, func(n string) bool { return strings.HasPrefix(kind, n) }) {
			return agentapi.Sent{}, domain.Errorf(domain.ErrInvalid,
				"%s is on the login node's own disk, where the nodes of %s would not see it; mount it under ~/ or %s/", dest, d.session.name, shared)
		}
	}
	return d.disk.Sync(ctx, dest, tree, write)
}

// submitted reports whether the site may have a job for an allocation.
func (s *site) submitted(ctx context.Context, a domain.Allocation) (bool, error) {
	n, err := s.trace(a.ClusterID).submissions(ctx, a)
	return n > 0 || a.Handle != "", err
}

// Remains implements [infra.Site].
func (s *site) Remains(ctx context.Context, a domain.Allocation) (agentapi.Records, error) {
	if submitted, err := s.submitted(ctx, a); !submitted {
		return noRecords{}, err
	}
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	b, err := c.base(ctx, a.ClusterID)
	if err != nil {
		return nil, err
	}
	return c.relay.Records(b.job(a).State(0)), nil
}

// Clear implements [infra.Site].
func (s *site) Clear(ctx context.Context, cluster domain.Cluster, how domain.Release) error {
	t := s.trace(cluster.ID)
	if recorded, err := t.base(ctx); err != nil || recorded == "" && !cluster.EverUp {
		return err
	}
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	b, err := c.base(ctx, cluster.ID)
	if err != nil {
		return err
	}
	if how != domain.ReleaseDown {
		return c.relay.RemoveAll(ctx, b.allocations(cluster.Name, cluster.ID))
	}
	if err := c.relay.RemoveAll(ctx, b.cluster(cluster.Name, cluster.ID)); err != nil {
		return err
	}
	return t.drop(ctx)
}
