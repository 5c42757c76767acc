// Package slurm runs clusters as Slurm jobs, through the user's own login on each
// site. A launch is staged in a folder that the nodes share, and one batch job then
// carries it out alone; package slurmjob is that job's side.
//
// A site's controller is asked as little as possible. Starts and orderly ends are
// read from the job's files, and squeue answers for all of a login's jobs at once.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/hostkeys"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/sshconfig"
	"github.com/aloft-run/aloft/internal/task"
)

const title = "Slurm"

// Options is what a [Provider] needs.
type Options struct {
	Home config.Home
	// UserHome holds .slurm/config and .sky/config.yaml.
	UserHome string
	// Standing says how an owner gets into a site. Without it nobody has an account of their own, and every owner counts as an admin.
	Standing func(ctx context.Context, owner, site string) (domain.Standing, error)
	// Installation tells this server's jobs from those of another that uses the same login.
	Installation string
	Traces       infra.Traces
	HostKeys     hostkeys.Record
	// Agent returns the path of the Linux agent for a GOARCH.
	Agent func(arch string) (string, error)
	Log   *zap.Logger
	// OnLogin, if set, is called when a site comes to need a login, and after each login. It must not call the provider.
	OnLogin func(owner, site string, needsLogin bool)
}

// Provider is the Slurm sites of ~/.slurm/config.
type Provider struct {
	options Options

	mu       sync.Mutex
	sites    map[infra.Login]*site
	closed   bool
	stamp    string               // of the settings files when they were last read
	settings config.SlurmSettings // the last that were sound
	unsound  error
}

var (
	_ infra.Provider = (*Provider)(nil)
	_ infra.Remote   = (*Provider)(nil)
	_ infra.Surveyor = (*Provider)(nil)
)

// New returns a provider that has contacted nothing yet.
func New(options Options) *Provider {
	return &Provider{options: options, sites: map[infra.Login]*site{}}
}

// Close logs out of every site. Jobs go on.
func (p *Provider) Close() error {
	p.mu.Lock()
	p.closed = true
	sites := p.sites
	p.sites = nil
	p.mu.Unlock()
	var err error
	for _, s := range sites {
		err = errors.Join(err, s.close())
	}
	return err
}

// Traits implements [infra.Provider].
func (p *Provider) Traits() infra.Traits {
	return infra.Traits{Kind: task.Slurm, Title: title, JobCPUs: 1, SSHProxy: infra.SSHProxy{
		Path: "/slurm-job-ssh-proxy", Disconnected: "SSHToSlurmJobDisconnected", Unreachable: "SrunProcessExit",
	}}
}

// Site implements [infra.Provider]. The site is also an [infra.Stager].
func (p *Provider) Site(owner, name string) infra.Site { return p.site(owner, name) }

func (p *Provider) site(owner, name string) *site {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := infra.Login{Owner: owner, Kind: task.Slurm, Site: name}
	s := p.sites[key]
	if s == nil {
		s = newSite(p, owner, name)
		if s.closed = p.closed; !p.closed {
			p.sites[key] = s
		}
	}
	return s
}

// Login implements [infra.Remote].
func (p *Provider) Login(ctx context.Context, user domain.User, name string) error {
	sites, err := p.listed(user, name)
	for _, s := range sites {
		c, failure := s.connect(ctx)
		if failure == nil {
			c.suggestKey(ctx)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// Lacks implements [infra.Remote]. A typing error in a file removes no site.
func (p *Provider) Lacks(_, name string) bool {
	file, err := sshconfig.Load(p.sshConfig())
	if err != nil {
		return domain.KindOf(err) == domain.ErrNotFound
	}
	settings, _ := p.readSettings() // the last sound ones will do
	return !slices.Contains(file.Hosts(), name) || !settings.Allows(name)
}

func (p *Provider) sshConfig() string {
	return filepath.Join(p.options.UserHome, ".slurm", "config")
}

// readSettings returns the settings as they are now. If the files are unsound it says
// so, and returns the last that were sound: a typing error must not hide running jobs.
func (p *Provider) readSettings() (config.SlurmSettings, error) {
	sky := filepath.Join(p.options.UserHome, ".sky", "config.yaml")
	stamp := "read"
	for _, path := range []string{sky, p.options.Home.Path("config.yaml")} {
		text, err := os.ReadFile(path) // not its time: two edits may share one tick of the clock
		stamp += fmt.Sprintf("%d %s %v", len(text), text, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if stamp != p.stamp {
		settings, err := p.options.Home.ReadSlurm(sky)
		if p.stamp, p.unsound = stamp, nil; err == nil {
			p.settings = settings
		} else {
			p.unsound = domain.Errorf(domain.ErrInvalid, "%v", err)
		}
	}
	return p.settings, p.unsound
}

// errNoSites is the answer to any question when nothing is set up.
var errNoSites = domain.Errorf(domain.ErrUnavailable,
	"no Slurm site is set up; give each a Host entry with HostName, User and IdentityFile in ~/.slurm/config, as in ~/.ssh/config")

// named is like listed, without the sites on which the user has no account.
func (p *Provider) named(ctx context.Context, user domain.User, name string) ([]*site, error) {
	sites, err := p.listed(user, name)
	sites = slices.DeleteFunc(sites, func(s *site) bool {
		refusal := s.admit(ctx, user)
		err = cmp.Or(err, refusal)
		return refusal != nil
	})
	if len(sites) == 0 {
		return nil, err
	}
	return sites, nil
}

// listed returns the user's access to each of [Provider.hosts].
func (p *Provider) listed(user domain.User, name string) ([]*site, error) {
	names, err := p.hosts(name)
	sites := make([]*site, len(names))
	for i, host := range names {
		sites[i] = p.site(user.ID, host)
	}
	return sites, err
}

// hosts returns the named site or, given "", every allowed one.
func (p *Provider) hosts(name string) ([]string, error) {
	file, err := sshconfig.Load(p.sshConfig())
	if domain.KindOf(err) == domain.ErrNotFound || err == nil && len(file.Hosts()) == 0 {
		return nil, errNoSites
	} else if err != nil {
		return nil, err
	}
	settings, err := p.readSettings()
	if err != nil {
		return nil, err
	}
	var sites []string
	for _, host := range file.Hosts() {
		if settings.Allows(host) && (name == "" || name == host) {
			sites = append(sites, host)
		}
	}
	switch {
	case len(sites) > 0:
		return sites, nil
	case name == "":
		return nil, domain.Errorf(domain.ErrUnavailable, "the setting slurm.allowed_clusters names no site of ~/.slurm/config; add one there")
	case slices.Contains(file.Hosts(), name):
		return nil, domain.Errorf(domain.ErrUnavailable, "the setting slurm.allowed_clusters leaves out %s; add it there", name)
	}
	return nil, domain.Errorf(domain.ErrInvalid, "there is no Slurm site %.80q; ~/.slurm/config has: %s", name, strings.Join(file.Hosts(), ", "))
}

// sideBySide asks every site at once, so that a slow one holds up no other.
func sideBySide[T any](sites []*site, ask func(*site) (T, error)) ([]T, []error) {
	answers, errs := make([]T, len(sites)), make([]error, len(sites))
	var all sync.WaitGroup
	for i, s := range sites {
		all.Go(func() { answers[i], errs[i] = ask(s) })
	}
	all.Wait()
	return answers, errs
}
