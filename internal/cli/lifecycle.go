package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// change is something to do to each of several clusters.
type change[B any] struct {
	op   client.Operation
	body func(cluster string) B
	verb string // completes "About to … CLUSTER"
	// applies lists the statuses of the clusters that a glob or -a selects; nil is all.
	applies []domain.ClusterStatus
}

// selection is the flags that choose clusters without naming them.
type selection struct{ all, allUsers bool }

func (a *app) selectionFlags(cmd *cobra.Command, s *selection) {
	cmd.ValidArgsFunction = a.completeClusters
	cmd.Flags().BoolVarP(&s.all, "all", "a", false, "all of your clusters")
	cmd.Flags().BoolVarP(&s.allUsers, "all-users", "u", false, "the clusters of all users: every one, or those that the globs match")
	a.requestFlags(cmd)
}

// apply submits the change for every cluster, so that they proceed side by side, and then
// follows each in turn. One cluster's failure does not keep it from the rest.
func (c change[B]) apply(ctx context.Context, a *app, patterns []string, s selection) error {
	if len(patterns) == 0 && !s.all && !s.allUsers {
		return usagef("name a cluster, or pass -a for all of them")
	}
	if len(patterns) > 0 && s.all {
		return usagef("-a means every cluster; drop either it or the names")
	}
	if err := a.connect(); err != nil {
		return err
	}
	names, err := a.clusterNames(ctx, patterns, s.allUsers, c.applies...)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		a.say("No cluster to %s.", c.verb)
		return nil
	}
	question := fmt.Sprintf("About to %s %s: %s.", c.verb, plural(len(names), "cluster"), strings.Join(names, ", "))
	if err := a.confirm(ctx, len(patterns) == 0, question); err != nil {
		return err
	}

	ids, errs := make([]string, len(names)), make([]error, len(names))
	for i, name := range names {
		if ids[i], errs[i] = submit(ctx, a, c.op, c.body(name)); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	var outcome error
	for i, name := range names {
		err := errs[i]
		if err == nil {
			err = c.await(ctx, a, name, ids[i])
		}
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return err
		case c.op == client.Down && domain.KindOf(err) == domain.ErrNoCluster:
			a.warn("%v", err) // clean-up scripts count on sky's exit code of 0
		default:
			if len(names) > 1 {
				err = fmt.Errorf("%s: %w", name, err)
			}
			a.fail(err)
			outcome = exitCode(exitFailure)
		}
	}
	return outcome
}

func (c change[B]) await(ctx context.Context, a *app, cluster, id string) error {
	if a.async {
		return a.saySubmitted(id, c.verb+" "+cluster)
	}
	result, err := follow[json.RawMessage](ctx, a, id, a.phasesOnStderr(a.verbose))
	a.noteChange(ctx, c.op, cluster, result, err)
	return err
}

func (a *app) stopCommand() *cobra.Command {
	var s selection
	cmd := &cobra.Command{
		Use:     "stop [CLUSTER...]",
		Short:   "Give back clusters' nodes and keep their files",
		Long:    "Stop clusters, by name or glob. Their jobs end; `aloft start` brings them back with their files.",
		Example: "  aloft stop dev\n  aloft stop 'train-*'",
		RunE: func(cmd *cobra.Command, args []string) error {
			return change[rest.ClusterBody]{
				op: client.Stop, verb: "stop",
				applies: []domain.ClusterStatus{domain.ClusterUp, domain.ClusterInit},
				body:    func(name string) rest.ClusterBody { return rest.ClusterBody{ClusterName: name} },
			}.apply(cmd.Context(), a, args, s)
		},
	}
	a.selectionFlags(cmd, &s)
	return cmd
}

func (a *app) downCommand() *cobra.Command {
	var (
		s     selection
		purge bool
	)
	cmd := &cobra.Command{
		Use:   "down [CLUSTER...]",
		Short: "Delete clusters",
		Long: `Delete clusters, by name or glob. Their jobs end and their files are removed.
A cluster that does not exist is a warning, not a failure.`,
		Example: "  aloft down dev\n  aloft down -a -y",
		RunE: func(cmd *cobra.Command, args []string) error {
			return change[rest.ClusterBody]{
				op: client.Down, verb: "delete",
				body: func(name string) rest.ClusterBody { return rest.ClusterBody{ClusterName: name, Purge: purge} },
			}.apply(cmd.Context(), a, args, s)
		},
	}
	a.selectionFlags(cmd, &s)
	cmd.Flags().BoolVarP(&purge, "purge", "p", false, "forget the cluster even if its site cannot be reached")
	return cmd
}

func (a *app) startCommand() *cobra.Command {
	var (
		s    selection
		body rest.StartBody
	)
	cmd := &cobra.Command{
		Use:     "start [CLUSTER...]",
		Short:   "Bring stopped clusters back",
		Long:    "Start clusters that are stopped or have lost their nodes, by name or glob.",
		Example: "  aloft start dev\n  aloft start dev -i 30 --down",
		RunE: func(cmd *cobra.Command, args []string) error {
			return change[rest.StartBody]{
				op: client.Start, verb: "start",
				body: func(name string) rest.StartBody { body.ClusterName = name; return body },
			}.apply(cmd.Context(), a, args, s)
		},
	}
	a.selectionFlags(cmd, &s)
	idleFlags(cmd, &body.IdleMinutes, &body.WaitFor)
	retryFlag(cmd, &body.RetryUntilUp)
	cmd.Flags().BoolVar(&body.Down, "down", false, "when idle, delete the cluster instead of stopping it")
	cmd.Flags().BoolVarP(&body.Force, "force", "f", false, "check the nodes even if the cluster is up, as a start always does")
	return cmd
}

// defaultIdleMinutes is that of sky's autostop.
const defaultIdleMinutes = 5

func (a *app) autostopCommand() *cobra.Command {
	var (
		s      selection
		body   = rest.AutostopBody{IdleMinutes: new(defaultIdleMinutes)}
		cancel bool
	)
	cmd := &cobra.Command{
		Use:     "autostop [CLUSTER...]",
		Short:   "Stop or delete clusters once they are idle",
		Long:    "Have clusters, by name or glob, stop or delete themselves after some idle minutes. This replaces their earlier setting.",
		Example: "  aloft autostop dev -i 30\n  aloft autostop dev --down\n  aloft autostop dev --cancel",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cancel {
				body.IdleMinutes = new(-1)
			}
			c := change[rest.AutostopBody]{
				op: client.Autostop, verb: "set autostop on",
				applies: []domain.ClusterStatus{domain.ClusterUp},
				body:    func(name string) rest.AutostopBody { body.ClusterName = name; return body },
			}
			if *body.IdleMinutes < 0 {
				c.verb = "cancel autostop on"
			} else if body.Down {
				c.verb = "set autodown on"
			}
			return c.apply(cmd.Context(), a, args, s)
		},
	}
	a.selectionFlags(cmd, &s)
	cmd.Flags().VarP(count{&body.IdleMinutes, -1}, "idle-minutes", "i", "how long the cluster may be idle")
	waitForFlag(cmd, &body.WaitFor)
	cmd.Flags().BoolVar(&body.Down, "down", false, "delete the cluster instead of stopping it")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "turn autostop off")
	cmd.MarkFlagsMutuallyExclusive("cancel", "idle-minutes")
	return cmd
}
