package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

var workspaceKinds = []string{task.Slurm, task.Kubernetes, task.SSH, task.Local}

// workspaceFlags adds --workspace to the commands that choose or show places.
func (a *app) workspaceFlags(root *cobra.Command) {
	for _, path := range []string{"launch", "jobs launch", "volumes apply", "show-gpus", "gpus list"} {
		cmd, _, _ := root.Find(strings.Fields(path)) // each exists
		cmd.Flags().StringVar(&a.workspace, "workspace", "", "work in the workspace of this `NAME`")
	}
}

func (a *app) workspacesCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "workspaces", Short: "List, choose and manage workspaces"},
		a.listWorkspacesCommand(), a.useWorkspaceCommand(), a.createWorkspaceCommand(), a.updateWorkspaceCommand(), a.deleteWorkspaceCommand())
}

func (a *app) listWorkspacesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the workspaces that you may enter",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			all, err := a.client.Workspaces(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printJSON(a.console, all)
			case len(all) == 0:
				return a.print("No workspace is open to you; ask an admin.")
			}
			t := newTable("NAME", "ACTIVE", "USERS", "INFRA", "DEFINED_BY")
			for _, name := range slices.Sorted(maps.Keys(all)) {
				w, active, users, source := all[name], "", "everyone", "api"
				if name == cmp.Or(a.client.Workspace(), domain.DefaultWorkspace) {
					active = "yes"
				}
				if w.Private {
					users = strings.Join(append([]string{"admins"}, w.AllowedUsers...), ", ")
				}
				if w.FromSettings {
					source = "config.yaml"
				}
				t.add(name, active, users, allowedInfra(w.WorkspaceConfig), source)
			}
			return a.print("%s", t.render(a.outs))
		},
	}
	a.outputFlag(cmd)
	return cmd
}

// allowedInfra says what a workspace allows, as --infra spells it.
func allowedInfra(w domain.WorkspaceConfig) string {
	var places []string
	for _, kind := range workspaceKinds {
		if w.Sites(kind) == nil {
			places = append(places, kind)
		}
		for _, site := range w.Sites(kind) {
			places = append(places, kind+"/"+site)
		}
	}
	if slices.Equal(places, workspaceKinds) {
		return "all"
	}
	return cmp.Or(strings.Join(places, ", "), "none")
}

// allowInfra makes a workspace allow the places, and no others.
func allowInfra(w *domain.WorkspaceConfig, places []string) error {
	sites, whole := map[string]domain.SiteNames{}, map[string]bool{}
	for _, place := range places {
		if place == "all" || place == "none" {
			for _, kind := range workspaceKinds {
				whole[kind] = whole[kind] || place == "all"
			}
			continue
		}
		in, err := task.ParseInfra(place)
		if err != nil || !slices.Contains(workspaceKinds, in.Provider) || in.Zone != "" || in.Provider == task.Local && in.Region != "" {
			return usagef("--infra %q is not a kind or a site; write all, none, local, slurm[/SITE], k8s[/CONTEXT] or ssh[/POOL]", place)
		}
		whole[in.Provider] = whole[in.Provider] || in.Region == ""
		sites[in.Provider] = append(sites[in.Provider], in.Region)
	}
	limit := func(kind string) (disabled bool, allowed domain.SiteNames) {
		if whole[kind] {
			return false, nil
		}
		return sites[kind] == nil, sites[kind]
	}
	w.Slurm.Disabled, w.Slurm.Sites = limit(task.Slurm)
	w.Kubernetes.Disabled, w.Kubernetes.Sites = limit(task.Kubernetes)
	w.SSH.Disabled, w.SSH.Sites = limit(task.SSH)
	w.Local.Disabled, _ = limit(task.Local)
	return nil
}

// workspaceEdit is the flags of create and update.
type workspaceEdit struct {
	private, public     bool
	add, remove, places []string
}

func (e *workspaceEdit) flags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&e.private, "private", false, "let in only admins and the users who are added")
	cmd.Flags().StringSliceVar(&e.add, "add-user", nil, "let in the `USER` of this name or id (repeatable)")
	cmd.Flags().StringSliceVar(&e.places, "infra", nil, "allow only this `INFRA`: a kind, a site, all or none (repeatable)")
}

func listsUser(list []string, user string) bool {
	return slices.ContainsFunc(list, func(entry string) bool { return domain.FoldName(entry) == domain.FoldName(user) })
}

func (e *workspaceEdit) apply(w *domain.WorkspaceConfig) error {
	if w.Private = e.private || w.Private && !e.public; e.public {
		w.AllowedUsers = nil
	}
	for _, user := range e.remove {
		if !listsUser(w.AllowedUsers, user) {
			return fmt.Errorf("%q is not on the workspace's list; write the name or id as `aloft workspaces list` shows it", user)
		}
	}
	w.AllowedUsers = slices.DeleteFunc(w.AllowedUsers, func(user string) bool { return listsUser(e.remove, user) })
	for _, user := range e.add {
		if !listsUser(w.AllowedUsers, user) {
			w.AllowedUsers = append(w.AllowedUsers, user)
		}
	}
	if len(e.places) == 0 {
		return nil
	}
	return allowInfra(w, e.places)
}

func (a *app) createWorkspaceCommand() *cobra.Command {
	var edit workspaceEdit
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make a workspace (for admins)",
		Example: "  aloft workspaces create vision --private --add-user ada,bob --infra slurm/hpc",
		Args:    needs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var w rest.Workspace
			if err := cmp.Or(edit.apply(&w.WorkspaceConfig), a.connect()); err != nil {
				return err
			}
			if err := a.client.CreateWorkspace(cmd.Context(), args[0], w); err != nil {
				return err
			}
			a.say("Created workspace %s. Work in it with `aloft workspaces use %[1]s`.", args[0])
			return nil
		},
	}
	edit.flags(cmd)
	return cmd
}

func (a *app) updateWorkspaceCommand() *cobra.Command {
	var edit workspaceEdit
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change a workspace's users or infrastructure (for admins)",
		Long:    "Change what the flags name, and keep the rest. --infra replaces all that was allowed.",
		Example: "  aloft workspaces update vision --add-user eve --remove-user bob\n  aloft workspaces update default --infra ssh,k8s/lab",
		Args:    needs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().NFlag() == 0 {
				return usagef("nothing to change; give a flag")
			}
			w, err := a.findWorkspace(cmd.Context(), args[0])
			if err := cmp.Or(err, edit.apply(&w.WorkspaceConfig)); err != nil {
				return err
			}
			if err := a.client.UpdateWorkspace(cmd.Context(), args[0], w); err != nil {
				return err
			}
			a.say("Updated workspace %s.", args[0])
			return nil
		},
	}
	edit.flags(cmd)
	cmd.Flags().BoolVar(&edit.public, "public", false, "let everyone in")
	cmd.Flags().StringSliceVar(&edit.remove, "remove-user", nil, "take this `USER` off the list (repeatable)")
	cmd.MarkFlagsMutuallyExclusive("public", "private")
	return cmd
}

func (a *app) findWorkspace(ctx context.Context, name string) (rest.Workspace, error) {
	if err := a.connect(); err != nil {
		return rest.Workspace{}, err
	}
	all, err := a.client.Workspaces(ctx)
	w, found := all[name]
	if err == nil && !found {
		err = fmt.Errorf("you may enter no workspace named %q; `aloft workspaces list` shows yours", name)
	}
	return w, err
}

func (a *app) deleteWorkspaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a workspace that has no clusters, jobs or volumes (for admins)",
		Args:  needs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.findWorkspace(cmd.Context(), args[0]); err != nil {
				return err
			}
			if err := a.confirm(cmd.Context(), false, "Delete workspace "+args[0]+"?"); err != nil {
				return err
			}
			if err := a.client.DeleteWorkspace(cmd.Context(), args[0]); err != nil {
				return err
			}
			a.say("Deleted workspace %s.", args[0])
			return nil
		},
	}
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) useWorkspaceCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "use NAME",
		Short: "Make a workspace the one that your commands work in",
		Long:  "Set active_workspace in your config.yaml. ALOFT_WORKSPACE, --workspace and a task's own choice override it.",
		Args:  needs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.findWorkspace(cmd.Context(), args[0]); err != nil {
				return err
			}
			if err := a.home.SetActiveWorkspace(args[0]); err != nil {
				return err
			}
			a.say("Now working in workspace %s.", args[0])
			if other := os.Getenv("ALOFT_WORKSPACE"); other != "" && other != args[0] {
				a.warn("ALOFT_WORKSPACE overrides that with %s; unset it", printable(other))
			}
			return nil
		},
	}
}

func (a *app) limitsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "limits",
		Short: "Show your limits on GPUs and jobs, and what you hold",
		Long:  "Clusters and managed jobs count while they have nodes or are in a site's queue, those of your service accounts too.",
		Args:  needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			limits, err := a.client.Limits(cmd.Context())
			if err != nil {
				return err
			} else if a.output.json {
				return printJSON(a.console, limits)
			}
			t := newTable("USER", "RESOURCE", "HELD", "LIMIT")
			row := func(what string, x rest.Allowance) {
				limit := "none"
				if x.Limit != nil {
					limit = domain.Number(*x.Limit)
				}
				t.add(limits.UserName, what, domain.Number(x.Used), limit)
			}
			row("GPUs", limits.GPUs)
			row("clusters and jobs", limits.Jobs)
			return a.print("%s", t.render(a.outs))
		},
	}
	a.outputFlag(cmd)
	return cmd
}

// elsewhere reports whether a workspace is worth a column.
func elsewhere(workspace string) bool { return workspace != "" && workspace != domain.DefaultWorkspace }
