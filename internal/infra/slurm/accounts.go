package slurm

import (
	"context"
	"fmt"
	"strings"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/infra"
	"github.com/aloft-run/aloft/internal/link"
	"github.com/aloft-run/aloft/internal/progress"
	"github.com/aloft-run/aloft/internal/relay"
	"github.com/aloft-run/aloft/internal/task"
)

var (
	_ infra.Personal = (*Provider)(nil)
	_ infra.Warden   = (*Provider)(nil)
)

// These scripts take a public key as $1.
const (
	hasKey = `grep -qsF -e "$1" "$HOME/.ssh/authorized_keys"`
	// The file's last line may lack its end.
	addKey = hasKey + ` && exit; umask 077; f=$HOME/.ssh/authorized_keys; mkdir -p "$HOME/.ssh" &&
		{ [ ! -s "$f" ] || [ -z "$(tail -c 1 "$f")" ] || echo >>"$f"; } && printf '%s\n' "$1" >>"$f"`
)

// noAccount is not ErrForbidden, which would keep a task from going elsewhere.
func noAccount(site string) error {
	return domain.Errorf(domain.ErrUnavailable, "you have no account on %s; add yours with `aloft login %[1]s --user NAME`", site)
}

func (s *site) standing(ctx context.Context) (domain.Standing, error) {
	if find := s.provider.options.Standing; find != nil {
		return find(ctx, s.owner, s.name)
	}
	return domain.Standing{Admin: true}, nil
}

func (s *site) shared() bool {
	settings, _ := s.provider.readSettings() // the last sound ones will do
	return settings.Shared(s.name)
}

// admit fails unless the user may start something new on the site.
func (s *site) admit(ctx context.Context, user domain.User) error {
	standing, err := s.standing(ctx)
	if err == nil && standing.Account.User == "" && user.Role != domain.RoleAdmin && !s.shared() {
		return noAccount(s.name)
	}
	return err
}

// Permit implements [infra.Warden]. Of the sites yet to be chosen, Offers leaves out those that are closed to the user.
func (p *Provider) Permit(ctx context.Context, user domain.User, name string, _ *task.Task) error {
	if name == "" {
		return nil
	}
	err := p.site(user.ID, name).admit(ctx, user)
	if domain.KindOf(err) == domain.ErrUnavailable {
		return domain.Errorf(domain.ErrForbidden, "the server's own login on %s is no longer open to you; take your clusters there down, "+
			"and add your own account with `aloft login %[1]s --user NAME`", name)
	}
	return err
}

// account returns the owner's account, or the zero one for the site's own login. Someone who has
// lost the right to that keeps it for the clusters that it made, which nothing else could watch or end.
func (s *site) account(ctx context.Context) (domain.SiteAccount, error) {
	standing, err := s.standing(ctx)
	if err == nil && standing.Account.User == "" && !standing.Admin && !standing.Settled && !s.shared() {
		s.logout()
		err = noAccount(s.name)
	}
	return standing.Account, err
}

// personalTarget reads the account at each login, for its key may have been rotated. It never falls back on the site's own login.
func (s *site) personalTarget(user string) func() (link.Target, error) {
	return func() (link.Target, error) {
		standing, err := s.standing(context.Background())
		if err == nil && (standing.Account.User != user || s.provider.Lacks(s.owner, s.name)) {
			err = noAccount(s.name)
		}
		return link.Target{Host: s.name, Account: &standing.Account}, err
	}
}

// Doors implements [infra.Personal].
func (p *Provider) Doors() ([]infra.Door, error) {
	names, err := p.hosts("")
	settings, _ := p.readSettings() // hosts has said if they are unsound
	doors := make([]infra.Door, len(names))
	for i, name := range names {
		doors[i] = infra.Door{Kind: task.Slurm, Site: name, Shared: settings.Shared(name)}
	}
	return doors, err
}

// Logout implements [infra.Personal].
func (p *Provider) Logout(owner, name string) {
	var sites []*site
	p.mu.Lock()
	for key, s := range p.sites {
		if key.Owner == owner && (name == "" || key.Site == name) {
			sites = append(sites, s)
		}
	}
	p.mu.Unlock()
	for _, s := range sites {
		s.logout()
	}
}

func (s *site) logout() {
	s.mu.Lock()
	keeper := s.keeper
	s.mu.Unlock()
	if keeper != nil {
		keeper.Drop()
	}
}

// InstallKey implements [infra.Personal].
func (p *Provider) InstallKey(ctx context.Context, user domain.User, name string) error {
	s := p.site(user.ID, name)
	account, err := s.account(ctx)
	if err != nil {
		return err
	} else if account.User == "" {
		return domain.Errorf(domain.ErrInvalid, "only an account of your own has a key to install; add one with `aloft login %s --user NAME`", name)
	}
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	result, err := c.withKey(ctx, addKey, account)
	if err != nil {
		return fmt.Errorf("install the key on %s: %w", name, err)
	} else if result.ExitCode != 0 {
		return domain.Errorf(domain.ErrInvalid, "cannot add to ~/.ssh/authorized_keys on %s (%.200q); `aloft login %[1]s --key` shows the key to add",
			name, strings.TrimSpace(string(result.Stderr)))
	}
	progress.Say(ctx, "Your key is in ~/.ssh/authorized_keys of %s on %s.", account.User, name)
	return nil
}

func (c *session) withKey(ctx context.Context, script string, account domain.SiteAccount) (relay.Result, error) {
	return c.relay.Run(ctx, relay.Command{Argv: []string{"/bin/sh", "-c", script, "sh", account.PublicKey}})
}

// suggestKey tells someone who had to answer a question that their key might spare them that. It is an aside, so a failure is passed over.
func (c *session) suggestKey(ctx context.Context) {
	c.mu.Lock()
	keeper := c.keeper
	c.mu.Unlock()
	if account, _ := c.account(ctx); account.User != "" && keeper.Asked() {
		if result, err := c.withKey(ctx, hasKey, account); err == nil && result.ExitCode != 0 {
			progress.Say(ctx, "To need no password next time, run `aloft login %s --install-key`.", c.name)
		}
	}
}
