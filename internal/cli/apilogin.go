package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/rest"
)

// signIn is what `api login` was told.
type signIn struct {
	client.Options
	token, username string
	relogin         bool
	days            *int
}

// signedIn is the result of `api login`.
type signedIn struct {
	Endpoint string `json:"endpoint"`
	rest.Caller
}

func (a *app) apiLoginCommand() *cobra.Command {
	var in signIn
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Log in to a team's server",
		Long: `Make a server the one that later commands use, and save a token for it in $ALOFT_HOME/logins.json.
Without --token or --username, try the token saved for it, then an auth proxy's cookies, and then ask.
A password or a proxy's word is traded for a personal token; the password is not saved.`,
		Example: `  aloft api login -e https://aloft.example.org
  aloft api login -e https://aloft.example.org --token - < token.txt
  aloft api login -e https://aloft.example.org --cookie-file ~/Downloads/cookies.txt`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if in.token == "" && (cmd.Flag("token").Changed || cmd.Flag("service-account-token").Changed) {
				return usagef("the token is empty; give one, or - to read it from standard input")
			}
			return a.logIn(cmd.Context(), in)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&in.Endpoint, "endpoint", "e", "", "the server's `URL`; without it, the one in use")
	flags.StringVarP(&in.token, "token", "t", "", "save this `TOKEN`; - reads it from a prompt or standard input, where others cannot see it")
	flags.StringVar(&in.token, "service-account-token", "", "the same as --token `TOKEN`")
	flags.StringVarP(&in.username, "username", "u", "", "log in with this `NAME`, and a password from a prompt or standard input")
	flags.BoolVar(&in.relogin, "relogin", false, "log in anew even if the saved token works")
	flags.Var(count{&in.days, 0}, "expires-in-days", "how long the personal token lasts; 0 is for ever (default 30)")
	flags.StringVar(&in.CAFile, "ca-file", "", "also trust the authority in this PEM `FILE` for this server")
	flags.StringVar(&in.CookieFile, "cookie-file", "", "send this server's auth proxy the cookies in this `FILE`")
	flags.Bool("no-browser", false, "changes nothing: this never opens a browser")
	for _, token := range []string{"token", "service-account-token"} {
		cmd.MarkFlagsMutuallyExclusive(token, "username")
		cmd.MarkFlagsMutuallyExclusive(token, "expires-in-days")
	}
	completeFlagWith(cmd, "endpoint", completeEndpoints)
	completeFlagWith(cmd, "ca-file", completeFiles)
	completeFlagWith(cmd, "cookie-file", completeFiles)
	a.outputFlag(cmd)
	return cmd
}

func (a *app) logIn(ctx context.Context, in signIn) (err error) {
	if in.Endpoint, err = a.loginEndpoint(ctx, in.Endpoint); err != nil {
		return err
	} else if err := a.connectWith(in.Options); err != nil {
		return err
	}
	sessions, err := client.ReadSessions(a.home)
	if err != nil {
		return err
	}
	if inTheClear(in.Endpoint) {
		a.warn("%s is plain HTTP, so others on the network can read your password and token; use https:// if the server has it", in.Endpoint)
	}
	old := sessions.Servers[in.Endpoint]
	session, err := a.obtainToken(ctx, in, old)
	if err != nil {
		return err
	}
	caller, err := a.client.Identify(ctx, client.Target{Endpoint: in.Endpoint, Token: session.Token})
	if err != nil {
		return err
	}
	session.TokenID, session.Issued = caller.TokenID, session.Issued || old.Issued && session.Token == old.Token
	// The paths are saved too: an editor that runs ssh has another directory and environment.
	session.CAFile = client.ExpandPath(cmp.Or(in.CAFile, old.CAFile))
	session.CookieFile = client.ExpandPath(cmp.Or(in.CookieFile, os.Getenv(client.CookieFileVariable), old.CookieFile))
	if err := client.UpdateSessions(a.home, func(s *client.Sessions) { s.Current, s.Servers[in.Endpoint] = in.Endpoint, session }); err != nil {
		return fmt.Errorf("cannot save the login: %w", err)
	}
	if old.Token != session.Token {
		a.revokeSession(ctx, old)
	}
	a.say("Logged in to %s as %s (%s).", in.Endpoint, printable(caller.Name), printable(string(caller.Role)))
	if other, _ := client.CleanEndpoint(client.EndpointOfEnvironment()); other != "" && other != in.Endpoint {
		a.warn("commands go to %s until you unset ALOFT_ENDPOINT and SKYPILOT_API_SERVER_ENDPOINT", other)
	}
	a.warnOfTokenVariable()
	if a.output.json {
		return printJSON(a.console, signedIn{in.Endpoint, caller})
	}
	return nil
}

func (a *app) warnOfTokenVariable() {
	if name := client.TokenVariable(); name != "" {
		a.warn("commands send the token in %s until you unset it", name)
	}
}

func (a *app) loginEndpoint(ctx context.Context, given string) (endpoint string, err error) {
	if given == "" {
		if err := a.connectWith(client.Options{}); err != nil {
			return "", err
		}
		given = a.client.Configured()
	}
	if given == "" && a.interactive {
		if given, err = a.answer(ctx, "endpoint", false); err != nil {
			return "", err
		}
	}
	if endpoint, err = client.CleanEndpoint(given); err != nil {
		return "", usageError{err}
	} else if endpoint == "" {
		return "", usagef("missing the server; give its URL with -e")
	}
	return endpoint, nil
}

func inTheClear(endpoint string) bool {
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Hostname() != "localhost" && !ip.IsLoopback()
}

func unauthenticated(err error) bool {
	_, ok := errors.AsType[client.Unauthenticated](err)
	return ok
}

// obtainToken tries each way in once, so a wrong password is never sent again.
func (a *app) obtainToken(ctx context.Context, in signIn, old client.Session) (client.Session, error) {
	if in.token == "" && in.username == "" {
		if old.Token != "" && !in.relogin && in.days == nil {
			if _, err := a.client.Identify(ctx, client.Target{Endpoint: in.Endpoint, Token: old.Token}); !unauthenticated(err) {
				return old, err
			}
		}
		session, err := a.trade(ctx, in, nil)
		if !unauthenticated(err) {
			return session, err
		} else if !a.interactive {
			return session, usagef("%s wants a token or a password, and this is not a terminal; "+
				"give one on standard input, with --token - or --username NAME", in.Endpoint)
		}
		if in.username, err = a.answer(ctx, "username (or nothing, to give a token)", false); err != nil {
			return session, err
		}
	}
	if name := strings.TrimSpace(in.username); name != "" {
		password, err := a.answer(ctx, "password", true)
		if err != nil {
			return client.Session{}, err
		}
		return a.trade(ctx, in, url.UserPassword(name, password))
	}
	token, err := a.givenToken(ctx, in.token)
	return client.Session{Token: token}, err
}

func (a *app) givenToken(ctx context.Context, flag string) (token string, err error) {
	if token = flag; token == "" || token == "-" {
		if token, err = a.answer(ctx, "token", true); err != nil {
			return "", err
		}
	}
	if token, err = client.CleanToken(token); err == nil && token == "" {
		err = errors.New("the token is empty; an admin can make one, or give you a password")
	}
	return token, err
}

func (a *app) trade(ctx context.Context, in signIn, password *url.Userinfo) (client.Session, error) {
	made, err := a.client.SignIn(ctx, password, rest.TokenBody{ExpiresInDays: days(in.days)})
	return client.Session{Token: made.Token, Issued: true}, err
}

// revokeSession ends a token that a login made. One that the user gave may be in use elsewhere.
func (a *app) revokeSession(ctx context.Context, session client.Session) {
	if session.Issued {
		if err := a.client.SignOut(ctx, session.Token); err != nil && !unauthenticated(err) {
			a.warnUnrevoked(session, err)
		}
	}
}

func (a *app) warnUnrevoked(session client.Session, cause error) {
	a.warn("the old token still works, until it expires or you run `aloft tokens revoke %s`: %v", printable(session.TokenID), cause)
}

func (a *app) apiLogoutCommand() *cobra.Command {
	var endpoint string
	cmd := &cobra.Command{
		Use:   "logout",
		Short: "Log out of a team's server",
		Long: `Forget a server's saved token, and revoke it if ` + "`api login`" + ` made it. A token that you gave is only forgotten.
Later commands use api_server.endpoint, or else the local server.`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.logOut(cmd.Context(), endpoint) },
	}
	cmd.Flags().StringVarP(&endpoint, "endpoint", "e", "", "the server's `URL`; without it, the one in use")
	completeFlagWith(cmd, "endpoint", completeEndpoints)
	return cmd
}

func (a *app) logOut(ctx context.Context, given string) error {
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	sessions, err := client.ReadSessions(home)
	if err != nil {
		return err
	}
	endpoint, err := client.CleanEndpoint(cmp.Or(given, client.EndpointOfEnvironment(), sessions.Current))
	if err != nil {
		return usageError{err}
	}
	session, saved := sessions.Servers[endpoint]
	if !saved {
		a.say("You are not logged in to %s.", cmp.Or(endpoint, "a server"))
		return nil
	}
	// A missing certificate or a mistake in the settings must not keep anyone logged in.
	if err := a.connectWith(client.Options{Endpoint: endpoint}); err == nil {
		a.revokeSession(ctx, session)
	} else if session.Issued {
		a.warnUnrevoked(session, err)
	}
	err = client.UpdateSessions(home, func(s *client.Sessions) {
		if delete(s.Servers, endpoint); s.Current == endpoint {
			s.Current = ""
		}
	})
	if err == nil {
		a.say("Logged out of %s.", endpoint)
		a.warnOfTokenVariable()
	}
	return err
}

func completeEndpoints(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var sessions client.Sessions
	if home, err := config.FindHome(); err == nil {
		sessions, _ = client.ReadSessions(home) // a message would garble the prompt
	}
	return slices.Sorted(maps.Keys(sessions.Servers)), cobra.ShellCompDirectiveNoFileComp
}
