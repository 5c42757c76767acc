package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) showGPUsCommand(name string) *cobra.Command {
	var (
		body rest.CapacityBody
		all  bool
	)
	cmd := &cobra.Command{
		Use:     name + " [GPU[:COUNT]]",
		Short:   "Show which GPUs the sites have, and how many are free",
		Long:    "Ask the sites for their GPUs, and list them by model and by node. With GPU, list only nodes that have COUNT of that model.",
		Example: "  aloft show-gpus\n  aloft show-gpus H100:4 --infra slurm/hpc",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			model, least, err := parseGPUFilter(strings.Join(args, ""))
			if err != nil {
				return err
			}
			if err := a.connect(); err != nil {
				return err
			}
			nodes, err := inquire[[]rest.Node](cmd.Context(), a, client.Capacity, body)
			if err != nil {
				return err
			}
			shown := slices.DeleteFunc(slices.Clone(nodes), func(n rest.Node) bool {
				return !n.Unknown && (!all || model != "") && len(rest.SumGPUs([]rest.Node{n}, model, least)) == 0
			})
			switch {
			case a.output.json:
				return printList(a.console, shown)
			case len(shown) > 0:
				text := "No GPUs."
				if models := modelTable(shown, model, least); len(models.rows) > 0 {
					text = models.render(a.outs)
				}
				if shown = slices.DeleteFunc(shown, func(n rest.Node) bool { return n.Unknown }); len(shown) > 0 {
					text += "\n\n" + nodeTable(shown).render(a.outs)
				}
				return a.print("%s", text)
			case model != "":
				return fmt.Errorf("no node has %s; `aloft show-gpus` lists what there is", args[0])
			}
			return a.print("No GPUs.")
		},
	}
	cmd.Flags().StringVar(&body.Infra, "infra", "", "ask only this `INFRA`, such as slurm, slurm/SITE/PARTITION, k8s/CONTEXT or ssh/POOL")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also list the nodes that have no GPU")
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show the commands that are run")
	_ = cmd.RegisterFlagCompletionFunc("infra", a.completeInfra) // the flag exists
	a.outputFlag(cmd)
	return cmd
}

// gpusCommand is the later spelling of show-gpus.
func (a *app) gpusCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "gpus", Short: "The same as show-gpus, under its later name", Hidden: true}, a.showGPUsCommand("list"))
}

func parseGPUFilter(text string) (model string, least int, err error) {
	model, count, counted := strings.Cut(text, ":")
	if counted {
		if least, err = strconv.Atoi(count); err != nil || least < 1 || model == "" {
			return "", 0, usagef("%q is not a GPU; write a model and perhaps a whole count, such as H100:8", text)
		}
	}
	return model, least, nil
}

func modelTable(nodes []rest.Node, model string, least int) *table {
	t := newTable("INFRA", "GPU", "PER NODE", "FREE")
	for _, site := range rest.BySite(nodes) {
		if site[0].Unknown {
			t.add(site[0].Infra, unknown, unknown, unknown)
		}
		for _, sum := range rest.SumGPUs(site, model, least) {
			counts := strings.ReplaceAll(strings.Trim(fmt.Sprint(sum.Counts), "[]"), " ", ", ")
			t.add(site[0].Infra, sum.Name, counts, freeOf(sum.Free, sum.Total))
		}
	}
	return t
}

func nodeTable(nodes []rest.Node) *table {
	t := newTable("INFRA", "NODE", "PARTITIONS", "STATE", "CPUS", "MEMORY", "FREE GPUS")
	for _, n := range nodes {
		var gpus []string
		for _, g := range n.GPUs {
			gpus = append(gpus, freeOf(g.Free, g.Total)+" "+g.Name)
		}
		t.add(n.Infra, n.Name, strings.Join(n.Partitions, ","), n.State, domain.Number(n.CPUs), fmt.Sprintf("%.0f GB", n.MemoryGB), strings.Join(gpus, ", "))
	}
	return t
}

const unknown = "unknown"

func freeOf(free, total int) string {
	if free == domain.UnknownCount {
		return fmt.Sprintf("%s of %d", unknown, total)
	}
	return fmt.Sprintf("%d of %d", free, total)
}
