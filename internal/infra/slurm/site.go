package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/infra/slurm/slurmtext"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/metrics"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
)

const (
	// commandTimeout is above Slurm's own patience with a controller that does not answer.
	commandTimeout = 3 * time.Minute
	// defaultBurst is how many calls a budget lets come at once, unless it says.
	defaultBurst = 10
)

// site is one user's login on one site, and all that we remember of it.
type site struct {
	provider    *Provider
	owner, name string

	learning turn // held while facts are fetched
	looking  turn // held while squeue runs
	// insistsOnTime says that the site has refused a job for naming no time limit.
	insistsOnTime atomic.Bool

	mu      sync.Mutex // guards the rest, and the watches' fields
	closed  bool
	keeper  *link.Keeper
	route   route // what keeper was made with
	session *session
	budget  config.CallBudget
	limiter *rate.Limiter
	facts   *facts
	queue   queue
	watches map[string]*watch // by allocation
	// memoryFlag is the one that the site took after it had refused another, or "".
	memoryFlag config.MemoryFlag
	// access is what has been found to reach each partition's nodes.
	access map[string]config.NodeAccess
}

var (
	_ infra.Site   = (*site)(nil)
	_ infra.Stager = (*site)(nil)
)

func newSite(p *Provider, owner, name string) *site {
	return &site{
		provider: p, owner: owner, name: name, learning: newTurn(), looking: newTurn(),
		limiter: rate.NewLimiter(rate.Inf, 0), watches: map[string]*watch{}, access: map[string]config.NodeAccess{},
	}
}

// turn is a lock whose wait can be given up.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unattended returns a context in which no login asks the user anything.
func unattended(ctx context.Context) context.Context { return link.WithTerminal(ctx, nil) }

// settings returns the last sound settings for a partition or, given "", for the site.
func (s *site) settings(partition string) config.SlurmSite {
	all, _ := s.provider.readSettings() // whoever starts something new has checked that
	return all.Site(s.name, partition)
}

// setting is the full name of one of this site's settings, for a message.
func (s *site) setting(key string) string { return "slurm.cluster_configs." + s.name + "." + key }

// route is the settings that a login depends on.
type route struct {
	user     string // of the owner's own account; empty for the site's login
	system   bool
	agentDir string
}

// session is the site as one login sees it.
type session struct {
	*site
	relay *relay.Client
	env   map[string]string // the login environment
}

// connect returns the current session, and logs in if need be.
func (s *site) connect(ctx context.Context) (*session, error) {
	keeper, err := s.currentKeeper(ctx)
	if err != nil {
		return nil, err
	}
	client, err := keeper.Get(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	known := s.session
	s.mu.Unlock()
	if known != nil && known.relay == client {
		return known, nil
	}
	listed, err := client.Run(ctx, relay.Command{Argv: []string{"/usr/bin/env", "-0"}})
	if err != nil {
		return nil, err
	}
	fresh := &session{site: s, relay: client, env: map[string]string{}}
	for setting := range strings.SplitSeq(string(listed.Stdout), "\x00") {
		if name, value, ok := strings.Cut(setting, "="); ok {
			fresh.env[name] = value
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session = fresh
	return fresh, nil
}

// currentKeeper brings the keeper and the budget into line with the settings and the account.
func (s *site) currentKeeper(ctx context.Context) (*link.Keeper, error) {
	account, err := s.account(ctx)
	if err != nil {
		return nil, err
	}
	set, o := s.settings(""), s.provider.options
	want := route{user: account.User, system: account.User == "" && set.SystemSSH != nil && *set.SystemSSH}
	if !strings.Contains(set.Workdir, "$") { // only a login can expand that
		want.agentDir = set.Workdir
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, link.ErrClosed
	}
	if b := set.CallBudget; b != s.budget {
		s.budget, s.limiter = b, rate.NewLimiter(rate.Inf, 0)
		if b.PerMinute > 0 {
			s.limiter = rate.NewLimiter(rate.Limit(b.PerMinute/60), cmp.Or(b.Burst, defaultBurst))
		}
	}
	// A new folder for the agent is no reason to drop a login, which may have cost a code.
	if s.keeper != nil && (want == s.route || want.user == s.route.user && want.system == s.route.system && s.session != nil) {
		return s.keeper, nil
	}
	if s.keeper != nil {
		go s.keeper.Close()
	}
	if want.user != s.route.user { // another account sees other partitions and jobs
		s.facts, s.queue, s.memoryFlag = nil, queue{}, ""
		clear(s.access)
	}
	var target func() (link.Target, error)
	if want.user != "" {
		target = s.personalTarget(want.user)
	}
	s.route, s.session = want, nil
	s.keeper = link.NewKeeper(link.Options{
		Site: s.name, Config: s.provider.sshConfig(), Target: target, HostKeys: o.HostKeys,
		System: want.system, AgentDir: want.agentDir, Agent: o.Agent,
		OnChange: func(needsLogin bool) {
			if o.OnLogin != nil {
				o.OnLogin(s.owner, s.name, needsLogin)
			}
		},
	})
	return s.keeper, nil
}

func (s *site) close() error {
	s.mu.Lock()
	s.closed = true
	keeper := s.keeper
	s.mu.Unlock()
	if keeper == nil {
		return nil
	}
	return keeper.Close()
}

// spend waits until the budget allows one more call to the controller.
func (s *site) spend(ctx context.Context) error {
	s.mu.Lock()
	slot := s.limiter.Reserve()
	s.mu.Unlock()
	wait := slot.Delay()
	if wait == 0 {
		return nil
	}
	if wait >= time.Second {
		progress.Say(ctx, "  Waiting %s for the call budget of %s", wait.Round(time.Second), s.name)
	}
	err := sleep(ctx, wait)
	if err != nil {
		slot.Cancel()
	}
	return err
}

// usersChoices are the defaults that people rightly keep in their startup files.
var usersChoices = []string{"SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_RESERVATION", "SBATCH_WCKEY", "SBATCH_CONSTRAINT"}

// wayToController matches the variables by which Slurm's programs find the controller and prove who calls.
var wayToController = regexp.MustCompile(`^SLURM_(CONF|SACK_|JWT$)`)

// spoils reports whether a variable would change what one of Slurm's programs does for us.
func spoils(program, variable string) bool {
	switch {
	case strings.HasPrefix(variable, strings.ToUpper(program)+"_"):
		return !slices.Contains(usersChoices, variable)
	case program == "srun": // its options are spelled SLURM_…
		return strings.HasPrefix(variable, "SLURM_") && !wayToController.MatchString(variable)
	}
	return slices.Contains([]string{"SLURM_CLUSTERS", "SLURM_HOSTFILE", "SLURM_JSON", "SLURM_YAML"}, variable)
}

// prepare waits for the budget, and returns and logs the command that runs one of Slurm's programs unspoiled.
func (c *session) prepare(ctx context.Context, argv []string) (relay.Command, error) {
	var unset []string
	for _, variable := range slices.Sorted(maps.Keys(c.env)) {
		if spoils(argv[0], variable) {
			unset = append(unset, "-u", variable)
		}
	}
	if len(unset) > 0 {
		argv = slices.Concat([]string{"env"}, unset, argv)
	}
	if err := c.spend(ctx); err != nil {
		return relay.Command{}, err
	}
	progress.Command(ctx, argv...)
	return relay.Command{Argv: argv}, nil
}

// outcome is how a command ended.
type outcome struct {
	program string
	stdout  string
	said    string // both streams
	failed  bool
}

func (o outcome) complaint() string {
	return cmp.Or(slurmtext.Complaint(o.program, o.said), "it said nothing")
}

// call runs one of Slurm's programs. A nonzero exit is not an error.
func (c *session) call(ctx context.Context, argv []string, env ...string) (outcome, error) {
	cmd, err := c.prepare(ctx, argv)
	if err != nil {
		return outcome{}, err
	}
	cmd.Env = env
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	const notFoundByEnv = 127
	start := time.Now()
	result, err := c.relay.Run(ctx, cmd)
	ended := metrics.OutcomeOf(err)
	if result.ExitCode != 0 {
		ended = metrics.Refused
	}
	metrics.Called("slurm", argv[0], start, ended)
	if domain.KindOf(err) == domain.ErrNotFound || result.ExitCode == notFoundByEnv && strings.HasPrefix(string(result.Stderr), "env:") {
		return outcome{}, domain.Errorf(domain.ErrNotSupported,
			"%s is not on the PATH at %s; name the site's login node in ~/.slurm/config, or load Slurm's module in your startup file there", argv[0], c.name)
	} else if err != nil {
		return outcome{}, fmt.Errorf("run %s on %s: %w", argv[0], c.name, err)
	}
	stdout := string(result.Stdout)
	return outcome{program: argv[0], stdout: stdout, said: stdout + "\n" + string(result.Stderr), failed: result.ExitCode != 0}, nil
}

// ask runs a query and parses its answer.
func ask[T any](ctx context.Context, c *session, parse func(string) (T, error), argv ...string) (answer T, err error) {
	out, err := c.call(ctx, argv)
	if err != nil {
		return answer, err
	}
	if out.failed {
		return answer, fmt.Errorf("%s failed on %s: %s", argv[0], c.name, out.complaint())
	}
	if answer, err = parse(out.stdout); err != nil {
		return answer, fmt.Errorf("cannot read %s on %s: %w", argv[0], c.name, err)
	}
	return answer, nil
}
