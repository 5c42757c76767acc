package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// loginFlags are those of `aloft login SITE`.
type loginFlags struct {
	account                             rest.SiteAccountBody
	showKey, installKey, logout, remove bool
}

func (f *loginFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.account.User, "user", "", "add your own account on a Slurm site, by its `NAME` there")
	f.account.JumpUser = flags.String("jump-user", "", "your `NAME` on the site's jump hosts, if it differs")
	flags.BoolVar(&f.showKey, "key", false, "print your public key, and do not log in")
	flags.BoolVar(&f.installKey, "install-key", false, "once logged in, add your key to ~/.ssh/authorized_keys there")
	flags.BoolVar(&f.account.RotateKey, "rotate-key", false, "replace your key with a new one")
	flags.BoolVar(&f.logout, "logout", false, "drop your connection; jobs go on")
	flags.BoolVar(&f.remove, "remove", false, "have the server forget your account and its key")
	cmd.MarkFlagsMutuallyExclusive("key", "install-key", "logout", "remove")
	for _, change := range []string{"user", "jump-user", "rotate-key"} {
		cmd.MarkFlagsMutuallyExclusive(change, "logout", "remove")
	}
}

// enterSite does what the flags ask on one site, which may be given with its kind.
func (a *app) enterSite(ctx context.Context, given string, f loginFlags) error {
	site := strings.TrimPrefix(given, task.Slurm+"/")
	switch {
	case f.logout:
		err := a.client.LogOutOfSite(ctx, site)
		if err == nil {
			a.say("Logged out of %s.", site)
		}
		return err
	case f.remove:
		err := a.client.RemoveSiteAccount(ctx, site)
		if err == nil {
			a.say("Removed your account on %s. Its key is destroyed; you may delete its line from ~/.ssh/authorized_keys there.", site)
		}
		return err
	}
	before, err := a.loginAt(ctx, site)
	if err != nil {
		return err
	}
	if before.Way == rest.WayNone && f.account.User == "" && a.interactive {
		if f.account.User, err = a.askAccount(ctx, site); err != nil {
			return err
		}
	}
	if f.account != (rest.SiteAccountBody{}) || f.showKey && before.Way != rest.WayOwn {
		now, err := a.client.SetSiteAccount(ctx, site, f.account)
		if err != nil {
			return err
		}
		if now.PublicKey != before.PublicKey && !f.installKey {
			a.say("The server has made a key for you. To log in with it, add this line to ~/.ssh/authorized_keys of %s on %s, and on any jump host:", now.User, site)
			if !f.showKey {
				a.say("%s", now.PublicKey)
			}
		}
		before = now
	}
	if f.showKey && a.output.json {
		return printList(a.console, []rest.Login{before})
	} else if f.showKey {
		return a.print("%s", before.PublicKey)
	}
	a.pipedAnswers = true
	_, err = inquire[json.RawMessage](ctx, a, client.Login, rest.LoginBody{Site: given, InstallKey: f.installKey})
	return err
}

// logins is empty on a server that has no personal accounts.
func (a *app) logins(ctx context.Context) ([]rest.Login, error) {
	logins, err := a.client.Logins(ctx)
	if domain.KindOf(err) == domain.ErrNotFound {
		return nil, nil
	}
	return logins, err
}

// loginAt is zero for a site that takes no personal account.
func (a *app) loginAt(ctx context.Context, site string) (rest.Login, error) {
	logins, err := a.logins(ctx)
	if i := slices.IndexFunc(logins, func(l rest.Login) bool { return l.Site == site }); i >= 0 {
		return logins[i], nil
	}
	return rest.Login{}, err
}

func (a *app) askAccount(ctx context.Context, site string) (string, error) {
	if err := a.write(a.stderr, "Your account's name on "+printable(site)+": "); err != nil {
		return "", err
	}
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // at the end of input, what came before
		typed <- strings.TrimSpace(line)
	}()
	select {
	case name := <-typed:
		return name, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// withAccounts adds the user's accounts to what the last check found, and the sites that it has not seen.
func withAccounts(sites []rest.Site, logins []rest.Login) []rest.Site {
	for _, l := range logins {
		i := slices.IndexFunc(sites, func(s rest.Site) bool { return s.Infra == l.Infra })
		if i < 0 {
			i, sites = len(sites), append(sites, rest.Site{Infra: l.Infra, Name: l.Site, Detail: "not logged in yet; run `aloft login " + l.Site + "`"})
		}
		if sites[i].Way, sites[i].User = l.Way, l.User; l.Way == rest.WayNone {
			sites[i].Enabled, sites[i].Detail = false, "add your account with `aloft login "+l.Site+" --user NAME`"
		}
	}
	return sites
}
