package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) tokensCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "tokens", Short: "Manage personal tokens and service accounts"},
		a.tokensListCommand(), a.tokensCreateCommand(), a.tokensRotateCommand(), a.tokensUpdateCommand(), a.tokensRevokeCommand())
}

func days(n *int) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n))
}

func kindOfToken(t rest.Token) client.TokenKind {
	if t.ServiceAccountUserID != "" {
		return client.ServiceAccount
	}
	return client.Personal
}

func (a *app) allTokens(ctx context.Context) ([]rest.Token, error) {
	personal, err := a.client.Tokens(ctx, client.Personal)
	if err != nil {
		return nil, err
	}
	service, err := a.client.Tokens(ctx, client.ServiceAccount)
	return append(personal, service...), err
}

// findTokens takes ids, or the names of the caller's own tokens and of anyone's service accounts.
func (a *app) findTokens(ctx context.Context, words ...string) (found []rest.Token, err error) {
	caller, err := a.client.Caller(ctx)
	if err != nil {
		return nil, err
	}
	tokens, err := a.allTokens(ctx)
	if err != nil {
		return nil, err
	}
	for _, word := range words {
		matches := slices.DeleteFunc(slices.Clone(tokens), func(t rest.Token) bool {
			return t.TokenID != word && (t.TokenName != word || t.CreatorUserHash != caller.ID && kindOfToken(t) == client.Personal)
		})
		switch {
		case len(matches) == 0:
			return nil, fmt.Errorf("you have no token %q; give an id from `aloft tokens list`", word)
		case len(matches) > 1:
			return nil, fmt.Errorf("%d tokens are named %q; give an id from `aloft tokens list`", len(matches), word)
		case !slices.ContainsFunc(found, func(t rest.Token) bool { return t.TokenID == matches[0].TokenID }):
			found = append(found, matches[0])
		}
	}
	return found, nil
}

func (a *app) tokensListCommand() *cobra.Command {
	var serviceOnly bool
	cmd := a.withServer(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List tokens",
		Long:    "List your personal tokens and service accounts. An admin sees everyone's.",
		Args:    needs(),
	}, func(ctx context.Context, _ []string) error {
		tokens, err := a.allTokens(ctx)
		tokens = slices.DeleteFunc(tokens, func(t rest.Token) bool { return serviceOnly && kindOfToken(t) == client.Personal })
		switch {
		case err != nil:
			return err
		case a.output.json:
			return printList(a.console, tokens)
		case len(tokens) == 0:
			return a.print("No tokens.")
		}
		kinds := map[client.TokenKind]string{client.Personal: "personal", client.ServiceAccount: "service account"}
		t := newTable("NAME", "KIND", "OWNER", "ROLE", "LAST USED", "EXPIRES", "ID")
		for _, k := range tokens {
			t.add(k.TokenName, kinds[kindOfToken(k)], k.CreatorName, string(k.Role), dateOf(k.LastUsedAt, ""), dateOf(k.ExpiresAt, "never"), k.TokenID)
		}
		return a.print("%s", t.render(a.outs))
	})
	cmd.Flags().BoolVar(&serviceOnly, "service-account", false, "list only service accounts")
	return cmd
}

func (a *app) tokensCreateCommand() *cobra.Command {
	var body rest.TokenBody
	var service bool
	var lifetime *int
	cmd := a.withServer(&cobra.Command{
		Use:   "create NAME",
		Short: "Make a token",
		Long: `Make a token and print it, this once. A personal token acts as you. A service account is a user of
its own, whose role never exceeds yours. Neither can outlast the token that you make it with.`,
		Example: "  aloft tokens create notebook --read-only --expires-in-days 7\n  aloft tokens create ci --service-account --role user",
		Args:    needs("NAME"),
	}, func(ctx context.Context, args []string) error {
		kind := client.Personal
		if service {
			kind = client.ServiceAccount
		} else if body.Role != "" {
			return usagef("a personal token has your role; add --service-account, or use --read-only")
		}
		body.TokenName, body.ExpiresInDays = args[0], days(lifetime)
		made, err := a.client.CreateToken(ctx, kind, body)
		if err != nil {
			return err
		}
		return a.showToken(made)
	})
	flags := cmd.Flags()
	flags.BoolVar(&service, "service-account", false, "make a service account")
	flags.BoolVar(&body.ReadOnly, "read-only", false, "give it the role viewer")
	flags.Var(count{&lifetime, 0}, "expires-in-days", "how long it lasts; 0 is for ever; without it, as long as the token in use")
	roleFlag(cmd, &body.Role, "the service account's role: admin, user or viewer")
	cmd.MarkFlagsMutuallyExclusive("role", "read-only")
	return cmd
}

func (a *app) showToken(made rest.NewToken) error {
	if a.output.json {
		return printJSON(a.console, made)
	}
	a.say("Token %s (%s; expires: %s). It is shown only this once.", printable(made.TokenName), printable(string(made.Role)), dateOf(made.ExpiresAt, "never"))
	return a.print("%s", printable(made.Token))
}

func (a *app) tokensRotateCommand() *cobra.Command {
	var lifetime *int
	cmd := a.withServer(&cobra.Command{
		Use:               "rotate TOKEN",
		Short:             "Replace a token's secret",
		Long:              "Print a new secret for a token, given by name or id. The old one stops working at once. A saved login that used it gets the new one.",
		Args:              needs("TOKEN"),
		ValidArgsFunction: firstArg(a.completeTokens, cobra.ShellCompDirectiveNoFileComp),
	}, func(ctx context.Context, args []string) error {
		tokens, err := a.findTokens(ctx, args[0])
		if err != nil {
			return err
		}
		made, err := a.client.RotateToken(ctx, kindOfToken(tokens[0]), rest.TokenRef{TokenID: tokens[0].TokenID, ExpiresInDays: days(lifetime)})
		if err != nil {
			return err
		}
		return errors.Join(a.showToken(made), a.followRotation(tokens[0].TokenID, made))
	})
	cmd.Flags().Var(count{&lifetime, 0}, "expires-in-days", "how long it lasts from now; 0 is for ever; without it, the expiry stays")
	return cmd
}

func (a *app) followRotation(id string, made rest.NewToken) error {
	endpoint := a.client.Configured()
	if sessions, err := client.ReadSessions(a.home); err != nil || sessions.Servers[endpoint].TokenID != id {
		return err
	}
	return client.UpdateSessions(a.home, func(s *client.Sessions) {
		if session := s.Servers[endpoint]; session.TokenID == id {
			session.Token, session.TokenID = made.Token, made.TokenID
			s.Servers[endpoint] = session
		}
	})
}

func (a *app) tokensUpdateCommand() *cobra.Command {
	var role domain.Role
	cmd := a.withServer(&cobra.Command{
		Use:               "update TOKEN --role ROLE",
		Short:             "Change a service account's role",
		Long:              "Change the role of a service account, given by name or id. It cannot exceed its creator's.",
		Args:              needs("TOKEN"),
		ValidArgsFunction: firstArg(a.completeTokens, cobra.ShellCompDirectiveNoFileComp),
	}, func(ctx context.Context, args []string) error {
		tokens, err := a.findTokens(ctx, args[0])
		if err != nil {
			return err
		} else if kindOfToken(tokens[0]) == client.Personal {
			return fmt.Errorf("%q is a personal token, which has its owner's role; make another with --read-only for less", args[0])
		}
		result, err := a.client.SetTokenRole(ctx, rest.TokenRef{TokenID: tokens[0].TokenID, Role: role})
		if err != nil {
			return err
		}
		if a.say("Updated %s (%s).", printable(tokens[0].TokenName), role); a.output.json {
			return printJSON(a.console, result)
		}
		return nil
	})
	roleFlag(cmd, &role, "admin, user or viewer")
	cmd.MarkFlagsOneRequired("role")
	return cmd
}

func (a *app) tokensRevokeCommand() *cobra.Command {
	cmd := a.withServer(&cobra.Command{
		Use:               "revoke TOKEN...",
		Aliases:           []string{"delete"},
		Short:             "Revoke tokens",
		Long:              "Revoke tokens, given by name or id, and close their open logs and shells. Someone else's personal token needs its id.",
		Args:              needs("TOKEN", "..."),
		ValidArgsFunction: a.completeTokens,
	}, func(ctx context.Context, args []string) error {
		tokens, err := a.findTokens(ctx, args...)
		if err != nil {
			return err
		}
		caller, err := a.client.Caller(ctx)
		if err != nil {
			return err
		}
		// The one in use goes last, as no call works after it.
		if i := slices.IndexFunc(tokens, func(t rest.Token) bool { return t.TokenID == caller.TokenID }); i >= 0 {
			tokens[i], tokens[len(tokens)-1] = tokens[len(tokens)-1], tokens[i]
		}
		if err := a.confirm(ctx, false, "Revoking "+printable(strings.Join(args, ", "))+"."); err != nil {
			return err
		}
		var revoked []rest.Token
		for _, t := range tokens {
			var reply rest.Message
			if reply, err = a.client.RevokeToken(ctx, kindOfToken(t), t.TokenID); err != nil {
				break
			}
			revoked = append(revoked, t)
			a.say("%s", printable(reply.Message))
		}
		if a.output.json {
			return errors.Join(printList(a.console, revoked), err)
		}
		return err
	})
	a.yesFlag(cmd)
	return cmd
}

func (a *app) completeTokens(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, args, prefix, a.allTokens,
		func(t rest.Token) (string, string) { return t.TokenID, t.TokenName + " of " + t.CreatorName })
}
