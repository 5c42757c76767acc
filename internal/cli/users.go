package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) usersCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "users", Short: "Manage the people on the server"},
		a.usersListCommand(), a.usersCreateCommand(), a.usersUpdateCommand(), a.usersDeleteCommand(),
		a.usersImportCommand(), a.usersExportCommand(), a.passwdCommand(), a.whoamiCommand())
}

// withServer finishes a command that needs the server and takes -o.
func (a *app) withServer(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.connect(); err != nil {
			return err
		}
		return run(cmd.Context(), args)
	}
	a.outputFlag(cmd)
	return cmd
}

// roleValue is the value of --role.
type roleValue domain.Role

func (r *roleValue) Type() string   { return "ROLE" }
func (r *roleValue) String() string { return string(*r) }

func (r *roleValue) Set(text string) error {
	if !slices.Contains(domain.Roles, domain.Role(text)) {
		return errors.New("use admin, user or viewer")
	}
	*r = roleValue(text)
	return nil
}

func roleFlag(cmd *cobra.Command, role *domain.Role, usage string) {
	cmd.Flags().Var((*roleValue)(role), "role", usage)
	completeFlag(cmd, "role", string(domain.RoleAdmin), string(domain.RoleUser), string(domain.RoleViewer))
}

// dateOf shows an API time, or the given word for none.
func dateOf(seconds *int64, none string) string {
	if seconds == nil || *seconds == 0 {
		return none
	}
	return time.Unix(*seconds, 0).Format("2006-01-02 15:04")
}

func (a *app) usersListCommand() *cobra.Command {
	return a.withServer(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the people",
		Long:    "List the people and their roles. Service accounts are under `aloft tokens list`.",
		Args:    needs(),
	}, func(ctx context.Context, _ []string) error {
		users, err := a.client.Users(ctx)
		if err != nil {
			return err
		} else if a.output.json {
			return printList(a.console, users)
		}
		t := newTable("NAME", "ROLE", "CREATED", "ID")
		for _, u := range users {
			t.add(u.Name, string(u.Role), dateOf(&u.CreatedAt, ""), u.ID)
		}
		return a.print("%s", t.render(a.outs))
	})
}

// findUsers takes ids or names.
func (a *app) findUsers(ctx context.Context, words ...string) (found []rest.Account, err error) {
	users, err := a.client.Users(ctx)
	if err != nil {
		return nil, err
	}
	for _, word := range words {
		i := slices.IndexFunc(users, func(u rest.Account) bool { return strings.EqualFold(u.Name, word) })
		if i < 0 {
			i = slices.IndexFunc(users, func(u rest.Account) bool { return u.ID == word })
		}
		if i < 0 {
			return nil, fmt.Errorf("there is no user %q; `aloft users list` shows them", word)
		} else if !slices.Contains(found, users[i]) {
			found = append(found, users[i])
		}
	}
	return found, nil
}

// reportUser shows a user as the server has them after a change.
func (a *app) reportUser(ctx context.Context, done, name string) error {
	users, err := a.findUsers(ctx, name)
	if err != nil {
		a.say("%s %s.", done, printable(name))
		return err
	}
	if a.say("%s %s (%s).", done, printable(users[0].Name), printable(string(users[0].Role))); a.output.json {
		return printJSON(a.console, users[0])
	}
	return nil
}

func (a *app) usersCreateCommand() *cobra.Command {
	var body rest.UserCreateBody
	var noPassword bool
	cmd := a.withServer(&cobra.Command{
		Use:     "create NAME",
		Short:   "Add a person (for admins)",
		Long:    "Add a person. Their password comes from a prompt, or is a line of standard input.",
		Example: "  aloft users create ada\n  aloft users create bo@example.org --role viewer --no-password",
		Args:    needs("NAME"),
	}, func(ctx context.Context, args []string) (err error) {
		if body.Username = args[0]; !noPassword {
			if body.Password, err = a.newPassword(ctx, body.Username); err != nil {
				return err
			}
		}
		if err := a.client.CreateUser(ctx, body); err != nil {
			return err
		}
		return a.reportUser(ctx, "Created", strings.TrimSpace(body.Username))
	})
	roleFlag(cmd, &body.Role, "admin, user or viewer; without it, the server's rbac.default_role")
	cmd.Flags().BoolVar(&noPassword, "no-password", false, "set none, for someone whom an auth proxy names")
	return cmd
}

func (a *app) usersUpdateCommand() *cobra.Command {
	var role domain.Role
	cmd := a.withServer(&cobra.Command{
		Use:               "update NAME --role ROLE",
		Short:             "Change a person's role (for admins)",
		Long:              "Change a person's role. It holds at once, for their tokens too. `aloft users passwd` changes a password.",
		Args:              needs("NAME"),
		ValidArgsFunction: firstArg(a.completeUsers, cobra.ShellCompDirectiveNoFileComp),
	}, func(ctx context.Context, args []string) error {
		users, err := a.findUsers(ctx, args[0])
		if err != nil {
			return err
		} else if err := a.client.UpdateUser(ctx, rest.UserUpdateBody{UserID: users[0].ID, Role: role}); err != nil {
			return err
		}
		return a.reportUser(ctx, "Updated", users[0].Name)
	})
	roleFlag(cmd, &role, "admin, user or viewer")
	cmd.MarkFlagsOneRequired("role")
	return cmd
}

func (a *app) usersDeleteCommand() *cobra.Command {
	cmd := a.withServer(&cobra.Command{
		Use:               "delete NAME...",
		Short:             "Remove people (for admins)",
		Long:              "Remove people, and revoke their tokens and service accounts.",
		Args:              needs("NAME", "..."),
		ValidArgsFunction: a.completeUsers,
	}, func(ctx context.Context, args []string) error {
		users, err := a.findUsers(ctx, args...)
		if err != nil {
			return err
		} else if err := a.confirm(ctx, false, "Deleting "+printable(strings.Join(args, ", "))+", with their tokens."); err != nil {
			return err
		}
		var deleted []rest.Account
		for _, u := range users {
			if err = a.client.DeleteUser(ctx, u.ID); err != nil {
				break
			}
			deleted = append(deleted, u)
			a.say("Deleted %s.", printable(u.Name))
		}
		if a.output.json {
			return errors.Join(printList(a.console, deleted), err)
		}
		return err
	})
	a.yesFlag(cmd)
	return cmd
}

func (a *app) passwdCommand() *cobra.Command {
	return a.withServer(&cobra.Command{
		Use:   "passwd [NAME]",
		Short: "Change a password",
		Long: `Change your password, giving the present one first, or as an admin set someone else's.
The passwords come from prompts, or are lines of standard input.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArg(a.completeUsers, cobra.ShellCompDirectiveNoFileComp),
	}, func(ctx context.Context, args []string) error {
		caller, err := a.client.Caller(ctx)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			args = []string{caller.ID}
		}
		users, err := a.findUsers(ctx, args[0])
		if err != nil {
			return err
		}
		body := rest.UserUpdateBody{UserID: users[0].ID}
		admin, own := caller.Role == domain.RoleAdmin, body.UserID == caller.ID
		if !admin && !own {
			return errors.New("only an admin may change someone else's password")
		}
		// The server's token file, which has no id, stands in for a password that is lost.
		if own && (!admin || users[0].HasPassword && caller.TokenID != "") {
			if body.OldPassword, err = a.answer(ctx, "present password", true); err != nil {
				return err
			}
		}
		if body.Password, err = a.newPassword(ctx, users[0].Name); err != nil {
			return err
		} else if err := a.client.UpdateUser(ctx, body); err != nil {
			return err
		}
		if a.say("Changed the password of %s.", printable(users[0].Name)); a.output.json {
			return printJSON(a.console, rest.User{ID: users[0].ID, Name: users[0].Name})
		}
		return nil
	})
}

func (a *app) whoamiCommand() *cobra.Command {
	return a.withServer(&cobra.Command{
		Use:   "whoami",
		Short: "Show whom the server takes you for",
		Long:  "Show your name, the role that your credential gives you, and when that expires.",
		Args:  needs(),
	}, func(ctx context.Context, _ []string) error {
		caller, err := a.client.Caller(ctx)
		if err != nil {
			return err
		} else if a.output.json {
			return printJSON(a.console, caller)
		}
		t := newTable("NAME", "ROLE", "CREDENTIAL", "EXPIRES")
		t.add(caller.Name, string(caller.Role), caller.Credential, dateOf(caller.ExpiresAt, "never"))
		return a.print("%s", t.render(a.outs))
	})
}

func (a *app) completeUsers(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, args, prefix,
		func(ctx context.Context) ([]rest.Account, error) { return a.client.Users(ctx) },
		func(u rest.Account) (string, string) { return u.Name, string(u.Role) })
}
