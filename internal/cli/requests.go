package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/internal/rest"
)

// shortRequestID is how much of an id the table shows. Commands take any unique prefix.
const shortRequestID = 8

func (a *app) apiStatusCommand() *cobra.Command {
	var (
		finishedToo bool
		limit       string
	)
	cmd := &cobra.Command{
		Use:               "status [ID...]",
		Short:             "List requests",
		Long:              "List the unfinished requests, newest first, or those whose ids start with the given prefixes.",
		ValidArgsFunction: a.completeRequests,
		RunE: func(cmd *cobra.Command, args []string) error {
			most, err := strconv.Atoi(limit)
			if limit == "all" || limit == "none" {
				most = 0
			} else if err != nil || most < 1 {
				return usagef("--limit is %q; give a positive number, or all", limit)
			}
			if err := a.connect(); err != nil {
				return err
			}
			requests, err := a.client.Requests(cmd.Context(), args, finishedToo || len(args) > 0, most)
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printList(a.console, requests)
			case len(requests) == 0 && !finishedToo && len(args) == 0:
				return a.print("No unfinished requests.")
			case len(requests) == 0:
				return a.print("No requests.")
			}
			return a.print("%s", requestTable(requests, a.verbose).render(a.outs))
		},
	}
	cmd.Flags().BoolVarP(&finishedToo, "all-status", "a", false, "list finished requests too")
	cmd.Flags().StringVarP(&limit, "limit", "l", "50", "list at most `N` requests, or all that the server will give")
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show whole ids, and why requests failed")
	a.outputFlag(cmd)
	return cmd
}

func requestTable(requests []rest.Request, verbose bool) *table {
	t := newTable("ID", "USER", "NAME", "CLUSTER", "CREATED", statusColumn)
	if verbose {
		t.header = append(t.header, "MESSAGE")
	}
	for _, r := range requests {
		id := r.RequestID
		if !verbose {
			id = id[:min(len(id), shortRequestID)]
		}
		t.add(id, r.UserName, r.Name, *cmp.Or(r.ClusterName, new("")), ago(&r.CreatedAt), string(r.Status), *cmp.Or(r.StatusMsg, new("")))
	}
	return t
}

func (a *app) apiLogsCommand() *cobra.Command {
	var (
		window     windowFlags
		serverLogs bool
		logPath    string
	)
	cmd := &cobra.Command{
		Use:   "logs [ID]",
		Short: "Show a request's log",
		Long: `Print the log of a request, by default the latest, and follow it until the request ends.
The exit code is then 1 if the request failed or was cancelled.`,
		Example:           "  aloft api logs 4f2a\n  aloft api logs --server-logs --tail 50",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArg(a.completeRequests, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case logPath != "":
				return usagef("--log-path is not supported: the server does not hand out files by path; give a request's id, or --server-logs")
			case serverLogs && len(args) > 0:
				return usagef("--server-logs is about the server, not a request; drop the id")
			case serverLogs:
				home, err := config.FindHome()
				if err != nil {
					return err
				}
				// A log without an end is followed unasked only for someone who is watching.
				follow := *cmp.Or(window.follow, new(isTerminal(a.stdout)))
				return localserver.CopyLog(cmd.Context(), home, window.window().Tail, follow, a.stdout)
			}
			return a.requestLog(cmd.Context(), args, window.window())
		},
	}
	window.register(cmd)
	cmd.Flags().BoolVar(&serverLogs, "server-logs", false, "show the local server's own log; in a pipe it is followed only with --follow")
	cmd.Flags().StringVarP(&logPath, "log-path", "l", "", "refused: the server does not hand out a file by its `PATH`")
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "also show each command that is run on a site")
	return cmd
}

func (a *app) requestLog(ctx context.Context, args []string, window client.Window) error {
	if err := a.connect(); err != nil {
		return err
	}
	if len(args) == 0 {
		latest, err := a.client.Requests(ctx, nil, true, 1)
		if err != nil {
			return err
		}
		if len(latest) == 0 {
			return fmt.Errorf("there are no requests yet; for the server's own log, add --server-logs")
		}
		args = []string{latest[0].RequestID}
	}
	id, log := args[0], a.phasesOnStdout(a.verbose)
	log.login = func(session string) error { return a.answerLogin(ctx, session) }
	a.detached = "Detached; the request goes on.\n" + requestHints(id)
	if err := cmp.Or(a.client.RequestLog(ctx, id, window, log), log.Close()); err != nil || !window.Follow {
		return err
	}
	result, err := client.Result[json.RawMessage](ctx, a.client, id)
	if err != nil {
		return err
	}
	var launched rest.Launched
	if json.Unmarshal(result, &launched) == nil && launched.JobID != nil {
		a.sayJobHints(launched)
	}
	return nil
}

func (a *app) apiCancelCommand() *cobra.Command {
	var all, allUsers bool
	cmd := &cobra.Command{
		Use:               "cancel [ID...]",
		Short:             "Cancel requests",
		Long:              "Tell requests to stop, by their ids or unique prefixes. A cancelled launch gives back what it took.",
		ValidArgsFunction: a.completeRequests,
		RunE: func(cmd *cobra.Command, args []string) error {
			if sweeping := all || allUsers; sweeping == (len(args) > 0) {
				return usagef("give either the ids of requests, or -a for all of them")
			}
			ids, err := a.cancelRequests(cmd.Context(), args, allUsers)
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printList(a.console, ids)
			case len(ids) == 0:
				a.say("No unfinished request to cancel.")
			default:
				a.say("Cancelling %s: %s.", plural(len(ids), "request"), strings.Join(ids, ", "))
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "all of your requests")
	cmd.Flags().BoolVarP(&allUsers, "all-users", "u", false, "the requests of all users")
	a.yesFlag(cmd)
	a.outputFlag(cmd)
	return cmd
}

// cancelRequests takes no ids to mean all.
func (a *app) cancelRequests(ctx context.Context, ids []string, allUsers bool) ([]string, error) {
	if err := a.connect(); err != nil {
		return nil, err
	}
	if len(ids) > 0 {
		return a.client.CancelRequests(ctx, rest.CancelRequestsBody{RequestIDs: ids})
	}
	if err := a.confirm(ctx, true, "About to cancel every unfinished request."); err != nil {
		return nil, err
	}
	var body rest.CancelRequestsBody
	if allUsers {
		// To the server, no ids means only our own.
		requests, err := a.client.Requests(ctx, nil, false, 0)
		if err != nil {
			return nil, err
		}
		for _, r := range requests {
			body.RequestIDs = append(body.RequestIDs, r.RequestID)
		}
	}
	return a.client.CancelRequests(ctx, body)
}
