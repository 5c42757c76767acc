package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/poolfile"
	"github.com/aloft-run/aloft/internal/rest"
)

// poolName takes POOL or ssh/POOL.
func poolName(text string) (string, error) {
	name := strings.TrimPrefix(text, "ssh/")
	if err := poolfile.CheckName(name); err != nil {
		return "", usageError{err}
	}
	return name, nil
}

// poolFlag is --infra. It refuses an empty name, which an unset variable would turn into every pool.
type poolFlag struct{ name *string }

func (f poolFlag) Type() string   { return "POOL" }
func (f poolFlag) String() string { return *f.name }

func (f poolFlag) Set(text string) (err error) {
	*f.name, err = poolName(text)
	return err
}

func (a *app) poolFlags(cmd *cobra.Command, name *string) {
	cmd.Flags().Var(poolFlag{name}, "infra", "only this `POOL`; without it, every pool")
	completeFlagWith(cmd, "infra", a.completePools)
	a.requestFlags(cmd)
}

func describePools(name string) string {
	if name == "" {
		return "every SSH node pool"
	}
	return "SSH node pool " + name
}

func (a *app) poolUpCommand() *cobra.Command {
	var (
		body rest.PoolBody
		file string
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Deploy SSH node pools",
		Long: `Enrol the machines that ~/.sky/ssh_node_pools.yaml on the server lists, so that tasks run on them with --infra ssh.
It needs no sudo. Run it again to add and remove hosts; running jobs are left alone.
With -f, first send the pools of a file on this machine, and the keys that it names.`,
		Example: "  aloft ssh up\n  aloft ssh up --infra lab\n  aloft ssh up -f pools.yaml",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("file") {
				return a.deployFile(cmd.Context(), file, body.Infra)
			}
			if err := a.connect(); err != nil {
				return err
			}
			return carryOut(cmd.Context(), a, client.DeployPools, body, "deploy "+describePools(body.Infra))
		},
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "send the pools of this `FILE`, and deploy those")
	completeFlagWith(cmd, "file", completeFiles)
	a.poolFlags(cmd, &body.Infra)
	return cmd
}

func (a *app) poolDownCommand() *cobra.Command {
	var body rest.PoolBody
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Take SSH node pools down",
		Long: `Remove Aloft's files and processes from a pool's hosts. The pool's definition stays.
It is refused while a cluster, even a stopped one, or a managed job is on those hosts.`,
		Example: "  aloft ssh down --infra lab\n  aloft ssh down --infra lab --host gpu3 --force",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			what := "take down " + describePools(body.Infra)
			if len(body.Hosts) > 0 {
				if body.Infra == "" {
					return usagef("--host needs its pool; add --infra POOL")
				}
				what = fmt.Sprintf("remove %s from %s", printable(strings.Join(body.Hosts, ", ")), describePools(body.Infra))
			}
			if body.Force {
				what += ", with every cluster that is there"
			}
			if err := a.connect(); err != nil {
				return err
			}
			if err := a.confirm(cmd.Context(), false, "About to "+what+"."); err != nil {
				return err
			}
			return carryOut(cmd.Context(), a, client.TearDownPools, body, what)
		},
	}
	cmd.Flags().StringArrayVar(&body.Hosts, "host", nil, "only this `HOST` of the pool (repeatable)")
	cmd.Flags().BoolVar(&body.Force, "force", false, "take down the clusters that are there, and forget hosts that do not answer")
	completeFlagWith(cmd, "host", func(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.completeHosts(cmd, body.Infra, body.Hosts, prefix)
	})
	a.poolFlags(cmd, &body.Infra)
	return cmd
}

func (a *app) poolDrainCommand() *cobra.Command {
	var undo bool
	cmd := &cobra.Command{
		Use:     "drain POOL HOST...",
		Short:   "Keep new clusters off hosts of an SSH node pool",
		Long:    "Keep new clusters and managed jobs off the hosts. What runs there goes on.",
		Example: "  aloft ssh drain lab gpu3\n  aloft ssh drain lab gpu3 --undo",
		Args:    needs("POOL", "HOST", "..."),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return a.completePools(cmd, args, prefix)
			}
			return a.completeHosts(cmd, strings.TrimPrefix(args[0], "ssh/"), args[1:], prefix)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			pool, err := poolName(args[0])
			if err != nil {
				return err
			}
			if err := a.connect(); err != nil {
				return err
			}
			if err := a.client.Drain(cmd.Context(), pool, rest.DrainBody{Hosts: args[1:], Undo: undo}); err != nil {
				return err
			}
			if hosts := printable(strings.Join(args[1:], ", ")); undo {
				a.mark(rest.MarkDone, "No longer drained: "+hosts)
			} else {
				a.mark(rest.MarkDone, "Drained: "+hosts+". `aloft ssh status "+pool+"` shows what still runs there.")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "let the hosts take new clusters again")
	return cmd
}

func (a *app) completePools(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, args, prefix,
		func(ctx context.Context) ([]rest.Pool, error) {
			listing, err := a.client.Pools(ctx, "")
			return listing.Pools, err
		},
		func(p rest.Pool) (string, string) { return p.Name, p.Status })
}

func (a *app) completeHosts(cmd *cobra.Command, pool string, typed []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offer(a, cmd, typed, prefix,
		func(ctx context.Context) (hosts []rest.PoolHost, err error) {
			listing, err := a.client.Pools(ctx, pool)
			for _, p := range listing.Pools {
				hosts = append(hosts, p.Hosts...)
			}
			return hosts, err
		},
		func(h rest.PoolHost) (string, string) { return h.Name, string(h.State) })
}
