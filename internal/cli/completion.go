package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/rest"
)

// completionTimeout is the longest that a press of Tab waits for the server.
const completionTimeout = time.Second

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a shell's completion script",
		Long: `Print the script that completes commands and flags, and also cluster names, job ids,
request ids and infrastructure if a server is running. Completing never starts one.`,
		Example: `  source <(aloft completion bash)    # in ~/.bashrc; needs bash-completion
  source <(aloft completion zsh)     # in ~/.zshrc, after compinit
  aloft completion fish > ~/.config/fish/completions/aloft.fish`,
		Args:      needs("the shell: bash, zsh or fish"),
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(a.stdout, true)
			}
			return usagef("there is no completion for %q; use bash, zsh or fish", args[0])
		},
	}
}

// offer completes a word from what a running server lists, less the words
// already typed. A failure offers nothing: a message would garble the prompt.
func offer[T any](a *app, cmd *cobra.Command, typed []string, prefix string,
	list func(context.Context) ([]T, error), describe func(T) (word, description string),
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if a.connectWith(client.Options{}) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	items, _ := list(ctx)
	var offers []cobra.Completion
	for _, item := range items {
		if word, description := describe(item); strings.HasPrefix(word, prefix) && !slices.Contains(typed, word) {
			offers = append(offers, cobra.CompletionWithDesc(printable(word), printable(description)))
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeClusters(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, args, prefix,
		func(ctx context.Context) ([]rest.Cluster, error) { return a.client.Status(ctx, rest.StatusBody{}) },
		func(c rest.Cluster) (string, string) { return c.Name, fmt.Sprintf("%s on %s", c.Status, c.Infra) })
}

// completeJobs completes CLUSTER ID....
func (a *app) completeJobs(unfinishedOnly bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return a.completeClusters(cmd, args, prefix)
		}
		body := rest.QueueBody{ClusterRef: rest.ClusterRef{ClusterName: args[0]}, SkipFinished: unfinishedOnly}
		return offer(a, cmd, args, prefix,
			func(ctx context.Context) ([]rest.Job, error) { return a.client.Queue(ctx, body) },
			func(job rest.Job) (string, string) {
				return strconv.Itoa(job.JobID), fmt.Sprintf("%s %s", job.Status, job.JobName)
			})
	}
}

func (a *app) completeInfra(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, args, prefix,
		func(ctx context.Context) ([]string, error) { return a.client.EnabledInfra(ctx) },
		func(infra string) (string, string) { return infra, "" })
}

func (a *app) completeRequests(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, args, prefix,
		func(ctx context.Context) ([]rest.Request, error) { return a.client.Requests(ctx, nil, false, 0) },
		func(r rest.Request) (string, string) { return r.RequestID, r.Name })
}

// firstArg completes the first argument with complete, and leaves the others to the shell.
func firstArg(complete cobra.CompletionFunc, others cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, others
		}
		return complete(cmd, args, prefix)
	}
}

// completeFiles leaves a word to the shell, which offers files.
var completeFiles = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)

func completeFlag(cmd *cobra.Command, flag string, words ...string) {
	completeFlagWith(cmd, flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func completeFlagWith(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // no such flag: a slip that any run shows
	}
}
