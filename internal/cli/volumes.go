package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
	"github.com/aloft-run/aloft/internal/taskfile"
)

func (a *app) volumesCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "volumes", Aliases: []string{"volume"}, Short: "Keep storage on Kubernetes that outlives clusters"},
		a.applyVolumeCommand(), a.listVolumesCommand(), a.deleteVolumesCommand())
}

func (a *app) applyVolumeCommand() *cobra.Command {
	var flags taskfile.VolumeFlags
	cmd := &cobra.Command{
		Use:               "apply [FILE]",
		Short:             "Make a volume",
		Long:              "Make the volume that a file and the flags describe. If it is there already, nothing changes.",
		Example:           "  aloft volumes apply volume.yaml\n  aloft volumes apply -n data --size 100GB --infra k8s/prod\n  aloft volumes apply -n team-claim --use-existing",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeFiles,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var data []byte
			filename := strings.Join(args, "")
			if len(args) > 0 {
				if data, err = taskfile.Read(filename); err != nil {
					return err
				}
			}
			v, err := taskfile.ParseVolume(filename, data, flags)
			if err != nil {
				return err
			}
			if err := a.connect(); err != nil {
				return err
			}
			if err := a.confirm(cmd.Context(), false, fmt.Sprintf("About to apply volume %s.", v.Name)); err != nil {
				return err
			}
			body := rest.NewVolumeBody(v)
			body.EntrypointCommand = commandLine(a.args, &task.File{})
			return carryOut(cmd.Context(), a, client.ApplyVolume, body, "apply volume "+v.Name)
		},
	}
	cmd.Flags().StringVarP(&flags.Name, "name", "n", "", "the volume's `NAME`")
	cmd.Flags().StringVar(&flags.Infra, "infra", "", "the `INFRA` to make it on: k8s or k8s/CONTEXT")
	cmd.Flags().StringVar(&flags.Type, "type", "", "its `TYPE`, which is always "+domain.VolumeType)
	cmd.Flags().StringVar(&flags.Size, "size", "", "its `SIZE`, such as 100 (GB) or 2TB")
	toggleFlags(cmd, &flags.UseExisting, "use-existing", "take over the claim of that name", "make a new claim (the default)")
	completeFlagWith(cmd, "infra", a.completeInfra)
	a.requestFlags(cmd)
	return cmd
}

// carryOut submits a request that has no result and, unless --async, follows it.
func carryOut[B any](ctx context.Context, a *app, op client.Operation, body B, what string) error {
	id, err := submit(ctx, a, op, body)
	if err != nil {
		return err
	} else if a.async {
		return a.saySubmitted(id, what)
	}
	_, err = follow[json.RawMessage](ctx, a, id, a.phasesOnStderr(a.verbose))
	return err
}

func (a *app) listVolumesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List volumes",
		Long:  "List the volumes that you may use, with the clusters and managed jobs that use them.",
		Args:  needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			volumes, err := a.client.Volumes(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printList(a.console, volumes)
			case len(volumes) == 0:
				return a.print("No volumes.")
			}
			text := volumeTable(volumes, a.verbose).render(a.outs)
			for _, v := range volumes {
				if v.ErrorMessage != "" {
					text += "\n" + a.outs.paintMark(rest.MarkWarning+printable(v.ErrorMessage))
				}
			}
			return a.print("%s", text)
		},
	}
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show more columns")
	a.outputFlag(cmd)
	return cmd
}

func volumeTable(volumes []rest.Volume, verbose bool) *table {
	t := newTable("NAME", "INFRA", "SIZE", "ACCESS", statusColumn, "USED BY", "CREATED")
	if verbose {
		t.header = append(t.header, "USER", "WORKSPACE", "NAMESPACE", "CLAIM", "CLASS")
	}
	for _, v := range volumes {
		users := slices.Clone(v.UsedByClusters)
		for _, id := range v.UsedByJobs {
			users = append(users, "job "+strconv.Itoa(id))
		}
		gb, _ := strconv.ParseFloat(v.Size, 64)
		t.add(v.Name, v.Infra, domain.Number(gb)+" GB", string(v.Config.AccessMode), v.Status, truncate(strings.Join(users, ", "), maxCommandWidth),
			ago(new(float64(v.LaunchedAt))), v.UserName, v.Workspace, v.Config.Namespace, v.NameOnCloud, v.Config.StorageClass)
	}
	return t
}

func (a *app) deleteVolumesCommand() *cobra.Command {
	var (
		body rest.DeleteVolumesBody
		all  bool
	)
	cmd := &cobra.Command{
		Use:   "delete [VOLUME...]",
		Short: "Delete volumes and their data",
		Long: `Delete volumes, by name or glob, with their data. One that is in use is refused.
A claim that was taken over with --use-existing is only forgotten.`,
		Example: "  aloft volumes delete data\n  aloft volumes delete 'scratch-*' -y",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return offer(a, cmd, args, prefix,
				func(ctx context.Context) ([]rest.Volume, error) { return a.client.Volumes(ctx) },
				func(v rest.Volume) (string, string) { return v.Name, v.Status + " on " + v.Infra })
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if all == (len(args) > 0) {
				return usagef("name a volume, or pass -a for all of them, but not both")
			} else if all {
				args = []string{"*"}
			}
			if err := a.connect(); err != nil {
				return err
			}
			if body.Names, err = a.volumeNames(cmd.Context(), args); err != nil {
				return err
			} else if len(body.Names) == 0 {
				a.say("No volume to delete.")
				return nil
			}
			what := fmt.Sprintf("delete %s: %s", plural(len(body.Names), "volume"), strings.Join(body.Names, ", "))
			if err := a.confirm(cmd.Context(), all, "About to "+what+"."); err != nil {
				return err
			}
			return carryOut(cmd.Context(), a, client.DeleteVolumes, body, what)
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "every volume that is listed")
	cmd.Flags().BoolVarP(&body.Purge, "purge", "p", false, "forget the volume even if its site cannot delete it")
	a.requestFlags(cmd)
	return cmd
}

// volumeNames returns the volumes that match any of the names and globs.
func (a *app) volumeNames(ctx context.Context, patterns []string) (names []string, err error) {
	volumes, err := a.client.Volumes(ctx)
	if err != nil {
		return nil, err
	}
	for _, pattern := range patterns {
		matched := false
		for _, v := range volumes {
			if ok, _ := path.Match(pattern, v.Name); ok { // a malformed glob matches nothing
				matched, names = true, append(names, v.Name)
			}
		}
		if !matched && pattern != "*" {
			a.warn("no volume matches %s", printable(pattern))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
