// Package cli is the aloft command: its flags, what it asks of the server and how
// it shows the answers. Standard output holds what was asked for (a table, JSON,
// a log); progress, hints and errors go to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/version"
)

// The exit codes that are not about a job.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// exitCode ends a command that has already said all that there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// usageError is a command line that makes no sense.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// app is the state of one run of the command.
type app struct {
	*console
	args []string // as typed

	yes       bool     // -y
	verbose   bool     // -v
	async     bool     // --async
	output    format   // -o
	config    []string // --config
	workspace string   // --workspace

	home         config.Home
	client       *client.Client // set by connect
	pipedAnswers bool           // a login may read its answers from a stdin that is no terminal
	parsed       bool           // cobra accepted the command line
	// detached is what Ctrl-C would leave running at this moment, and how to get back to it.
	detached string
}

// Run runs the command line args and returns the exit code. Cancelling ctx is Ctrl-C.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return (&app{console: newConsole(stdin, stdout, stderr), args: args}).run(ctx)
}

func (a *app) run(ctx context.Context) int {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, a.args...)) // for nil, cobra reads os.Args
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	a.hideActivity()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if ctx.Err() != nil {
		if a.errs.live {
			a.say("") // past the terminal's ^C
		}
		if a.detached == "" {
			a.detached = "Interrupted."
		}
		a.say("%s", a.detached)
		return exitInterrupted
	}
	a.fail(err)
	if _, ok := errors.AsType[usageError](err); ok || !a.parsed {
		a.say("See `%s --help`.", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "aloft",
		Short: "Run SkyPilot task files on your own machines",
		Long: `Aloft runs SkyPilot task files, and takes sky's commands and flags.
With no endpoint set, the first command that needs a server starts a local one.`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra checks these only after this hook.
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			a.parsed = true
			if len(a.config) > 0 && cmd.Flags().Lookup(flagEnv) == nil {
				a.warn("--config has no effect on `%s`: it changes only a task's config section", cmd.CommandPath())
			}
			return nil
		},
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.SetVersionTemplate("aloft {{.Version}}\n")
	root.PersistentFlags().StringArrayVar(&a.config, "config", nil, "set a key of the task's config section, as `KEY=VALUE` (repeatable)")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Tasks and jobs", a.launchCommand(), a.execCommand(), a.validateCommand(), a.queueCommand(), a.logsCommand(), a.cancelCommand(), a.managedCommand())
	group("Clusters", a.statusCommand(), a.eventsCommand(), a.startCommand(), a.stopCommand(), a.downCommand(), a.autostopCommand(), a.volumesCommand(), a.storageCommand(), a.costReportCommand())
	group("Access", a.dashboardCommand(), a.sshCommand(), a.portForwardCommand())
	group("Team",
		a.usersCommand(), a.tokensCommand(),
		a.workspacesCommand(), a.limitsCommand(),
		a.auditCommand(), a.hostKeysCommand(),
	)
	root.AddCommand(a.bridgeCommand())
	root.AddCommand(a.checkCommand(), a.loginCommand(), a.showGPUsCommand("show-gpus"), a.gpusCommand(), a.apiCommand(), a.debugDumpCommand(), a.versionCommand(), a.completionCommand())
	a.workspaceFlags(root)
	return root
}

// connect readies the client of a command that may start the local server.
func (a *app) connect() error {
	return a.connectWith(client.Options{Start: true, Notify: func(message string) { a.say("%s", message) }})
}

func (a *app) connectWith(options client.Options) (err error) {
	if a.home, err = config.FindHome(); err != nil {
		return err
	}
	options.Workspace = a.workspace
	a.client, err = client.New(a.home, options)
	return err
}

// commandGroup makes cmd a mere parent, for which an unknown subcommand is a usage error.
func commandGroup(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
			return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(like, " or "))
		}
		return usagef("unknown command %q", args[0])
	}
	return cmd
}

// needs accepts the named arguments, and any number more if the last name is "...".
func needs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		required, open := names, false
		if n := len(names); n > 0 && names[n-1] == "..." {
			required, open = names[:n-1], true
		}
		if len(args) < len(required) {
			return usagef("missing %s", strings.Join(required[len(args):], " and "))
		}
		if len(args) > len(required) && !open {
			return usagef("unexpected argument %q", args[len(required)])
		}
		return nil
	}
}
