package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) poolStatusCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:               "status [POOL]",
		Short:             "List the hosts of SSH node pools",
		Long:              "List each host with its state, what is free on it and its clusters, as the server last saw them. No host is asked.",
		Example:           "  aloft ssh status\n  aloft ssh status lab -o json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArg(a.completePools, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				if name, err = poolName(args[0]); err != nil {
					return err
				}
			}
			if err := a.connect(); err != nil {
				return err
			}
			listing, err := a.client.Pools(cmd.Context(), name)
			if err != nil {
				return err
			}
			for _, warning := range listing.Warnings {
				a.warn("%s", printable(warning))
			}
			switch {
			case a.output.json:
				return printList(a.console, listing.Pools)
			case len(listing.Pools) == 0:
				return a.print("No SSH node pools.")
			}
			text := hostTable(listing.Pools, a.verbose).render(a.outs)
			for _, note := range poolNotes(listing.Pools, a.verbose) {
				text += "\n" + a.outs.paintMark(rest.MarkWarning+printable(note))
			}
			return a.print("%s", text)
		},
	}
	cmd.Flags().Var(poolFlag{&name}, "infra", "the `POOL`, in place of the argument")
	completeFlagWith(cmd, "infra", a.completePools)
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show more columns, and why limits are not enforced")
	a.outputFlag(cmd)
	return cmd
}

func hostTable(pools []rest.Pool, verbose bool) *table {
	t := newTable("POOL", "HOST", statusColumn, "FREE CPUS", "FREE MEMORY", "FREE GPUS", "CLUSTERS", "LIMITS", "RUNTIMES")
	if verbose {
		t.header = append(t.header, "HOSTNAME", "IP")
	}
	for _, p := range pools {
		for _, h := range p.Hosts {
			var cpus, memory, limits string
			if h.CPUs > 0 {
				cpus = domain.Number(math.Round(h.FreeCPUs*100)/100) + " of " + domain.Number(h.CPUs)
				memory = domain.Number(math.Floor(h.FreeMemoryGB*10)/10) + " of " + domain.Number(math.Floor(h.MemoryGB*10)/10) + " GB"
				limits = cmp.Or(strings.Join(h.Enforced, ", "), "not enforced")
			}
			var gpus []string
			for _, g := range h.GPUs {
				gpus = append(gpus, freeOf(g.Free, g.Total)+" "+g.Name)
			}
			t.add(p.Name, h.Name, string(h.State), cpus, memory, strings.Join(gpus, ", "), truncate(strings.Join(h.Clusters, ", "), maxCommandWidth),
				limits, strings.Join(h.Runtimes, ", "), h.Hostname, h.IP)
		}
	}
	return t
}

// poolNotes are the lines below the table: what is wrong, and what to do.
func poolNotes(pools []rest.Pool, verbose bool) (notes []string) {
	for _, p := range pools {
		in := func(state domain.HostState) bool {
			return slices.ContainsFunc(p.Hosts, func(h rest.PoolHost) bool { return h.State == state })
		}
		for _, h := range p.Hosts {
			remarks := append([]string{h.Trouble}, h.Warnings...)
			if verbose {
				remarks = append(remarks, h.Unenforced)
			}
			for _, remark := range remarks {
				if remark != "" {
					notes = append(notes, fmt.Sprintf("%s, host %s: %s", p.Name, h.Name, remark))
				}
			}
		}
		if in(domain.HostNeedsLogin) {
			notes = append(notes, fmt.Sprintf("%s needs login; run `aloft login ssh/%[1]s`", p.Name))
		}
		if in(rest.HostNotDeployed) || in(domain.HostFailed) {
			notes = append(notes, fmt.Sprintf("%s has hosts that are not enrolled; run `aloft ssh up --infra %[1]s`", p.Name))
		}
	}
	return notes
}
