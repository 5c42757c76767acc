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
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) statusCommand() *cobra.Command {
	var (
		body                   rest.StatusBody
		refresh, ip, endpoints bool
		managed                *bool
		port                   *int
		sections               = map[string]**bool{}
	)
	cmd := &cobra.Command{
		Use:               "status [CLUSTER...]",
		Short:             "List clusters",
		Long:              "List your clusters, or those that match the names and globs, newest first.",
		Example:           "  aloft status\n  aloft status 'train-*' -o json\n  aloft status --ip dev\n  curl $(aloft status --endpoint 8000 dev)",
		ValidArgsFunction: a.completeClusters,
		RunE: func(cmd *cobra.Command, args []string) error {
			if endpoints || port != nil {
				if len(args) != 1 {
					return usagef("--endpoints and --endpoint need exactly one cluster")
				}
				return a.showEndpoints(cmd.Context(), args[0], port)
			}
			if ip && len(args) != 1 {
				return usagef("--ip needs exactly one cluster")
			}
			for _, name := range statusSections {
				if show := *sections[name]; show != nil && *show {
					a.warn("--show-%s has no effect: Aloft has no %[1]s", name)
				}
			}
			withJobs := managed != nil && *managed
			if withJobs && (ip || a.output.json) {
				return usagef("--show-managed-jobs adds a table, so it does not go with --ip or -o json; use `aloft jobs queue -s -o json`")
			}
			if len(args) > 0 {
				body.ClusterNames = args
			}
			if refresh {
				body.Refresh = rest.RefreshForce
			}
			if err := a.status(cmd.Context(), body, ip); err != nil || !withJobs {
				return err
			}
			return a.listUnfinished(cmd.Context(), body.AllUsers)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&refresh, "refresh", "r", false, "ask the sites first")
	flags.BoolVarP(&body.AllUsers, "all-users", "u", false, "list the clusters of all users")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show more columns")
	flags.BoolVar(&ip, "ip", false, "print only the address of the cluster's head node")
	flags.BoolVar(&endpoints, "endpoints", false, "print only where each of the cluster's ports is reached")
	flags.Var(count{&port, 1}, "endpoint", "print only where this port of the cluster is reached")
	cmd.MarkFlagsMutuallyExclusive("ip", "endpoints", "endpoint")
	toggleFlags(cmd, &managed, "show-managed-jobs", "also list the managed jobs that have not ended", "list only clusters (the default)")
	for _, name := range statusSections {
		sections[name] = new(*bool)
		toggleFlags(cmd, sections[name], "show-"+name, "", "")
		flags.Lookup("show-" + name).Hidden = true
		flags.Lookup("no-show-" + name).Hidden = true
	}
	a.outputFlag(cmd)
	return cmd
}

// statusSections are what sky's status lists besides clusters and managed jobs.
var statusSections = []string{"services", "pools"}

func (a *app) status(ctx context.Context, body rest.StatusBody, ip bool) error {
	if err := a.connect(); err != nil {
		return err
	}
	asked := time.Now()
	list := a.client.Status
	if body.Refresh == rest.RefreshForce { // a site may ask for a login
		list = func(ctx context.Context, body rest.StatusBody) ([]rest.Cluster, error) {
			return inquire[[]rest.Cluster](ctx, a, client.Refresh, body)
		}
	}
	clusters, err := list(ctx, body)
	if err != nil {
		return err
	}
	defer a.warnOfLogins(ctx)
	a.noteStatus(ctx, body, asked, clusters)
	if ip {
		return a.printHeadIP(body.ClusterNames[0], clusters)
	}
	for _, name := range body.ClusterNames {
		if !isGlob(name) && !slices.ContainsFunc(clusters, func(c rest.Cluster) bool { return c.Name == name }) {
			a.warnOfUnlisted(ctx, name)
		}
	}
	switch {
	case a.output.json:
		return printList(a.console, clusters)
	case len(clusters) == 0:
		return a.print("No clusters.")
	}
	text := clusterTable(clusters, body.AllUsers, a.verbose).render(a.outs)
	for _, c := range clusters {
		if c.Notice != "" {
			text += "\n" + a.outs.paintMark(rest.MarkWarning+printable(c.Name+": "+c.Notice))
		}
	}
	return a.print("%s", text)
}

// warnOfUnlisted says why a cluster that was named has no row.
func (a *app) warnOfUnlisted(ctx context.Context, name string) {
	if others, _ := a.client.Status(ctx, rest.StatusBody{ClusterNames: []string{name}, AllUsers: true}); len(others) == 1 && others[0].Name == name {
		a.warn("cluster %s belongs to %s; add -u to list it", printable(name), printable(others[0].UserName))
	} else {
		a.warn("cluster %s does not exist", printable(name))
	}
}

func (a *app) printHeadIP(name string, clusters []rest.Cluster) error {
	switch {
	case len(clusters) != 1:
		return fmt.Errorf("%q matches %s, and --ip needs one; see `aloft status`", name, plural(len(clusters), "cluster"))
	case clusters[0].Status != domain.ClusterUp || len(clusters[0].NodeIPs) == 0:
		return fmt.Errorf("cluster %s is %s and has no address; bring it up with `aloft start %[1]s`", clusters[0].Name, clusters[0].Status)
	case a.output.json:
		return printJSON(a.console, clusters[0].NodeIPs[0])
	}
	return a.print("%s", clusters[0].NodeIPs[0])
}

func clusterTable(clusters []rest.Cluster, users, verbose bool) *table {
	t := newTable("NAME", "POOL", "INFRA", "RESOURCES", statusColumn, "AUTOSTOP", "LAUNCHED", "USER", "WORKSPACE", "HEAD_IP", "COMMAND", "LAST_EVENT")
	for _, c := range clusters {
		resources, autostop, headIP := c.ResourcesStr, "", ""
		if verbose && c.ResourcesStrFull != "" {
			resources = c.ResourcesStrFull
		}
		if c.Autostop >= 0 {
			if autostop = strconv.Itoa(c.Autostop) + "m"; c.ToDown {
				autostop += " (down)"
			}
		}
		if len(c.NodeIPs) > 0 {
			headIP = c.NodeIPs[0]
		}
		t.add(c.Name, c.Pool, c.Infra, resources, string(c.Status), autostop, ago(new(float64(c.LaunchedAt))),
			c.UserName, c.Workspace, headIP, truncate(c.LastUse, maxCommandWidth), c.LastEvent)
	}
	if !slices.ContainsFunc(clusters, func(c rest.Cluster) bool { return c.Pool != "" }) {
		t.drop("POOL")
	}
	if verbose {
		return t
	}
	if t.drop("HEAD_IP", "COMMAND", "LAST_EVENT"); !users {
		t.drop("USER")
	}
	if !slices.ContainsFunc(clusters, func(c rest.Cluster) bool { return elsewhere(c.Workspace) }) {
		t.drop("WORKSPACE")
	}
	return t
}

// maxCommandWidth keeps a long command line from stretching the table; -o json has all of it.
const maxCommandWidth = 60

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

// clusterNames turns names and globs into names, each once. With no patterns it
// lists every cluster. Plain names cost no call, and pass whether or not they exist.
// Of the clusters that were not named outright it keeps those in one of the
// statuses, if any are given.
func (a *app) clusterNames(ctx context.Context, patterns []string, allUsers bool, statuses ...domain.ClusterStatus) ([]string, error) {
	var names, globs []string
	for _, pattern := range patterns {
		if isGlob(pattern) {
			globs = append(globs, pattern)
		} else if err := domain.CheckClusterName(pattern); err != nil {
			return nil, err
		} else if !slices.Contains(names, pattern) {
			names = append(names, pattern)
		}
	}
	if len(patterns) > 0 && len(globs) == 0 {
		return names, nil
	}
	clusters, err := a.client.Status(ctx, rest.StatusBody{ClusterNames: globs, AllUsers: allUsers})
	if err != nil {
		return nil, err
	}
	if len(globs) > 0 && len(clusters) == 0 {
		a.warn("no cluster matches %s", strings.Join(globs, " or "))
	}
	for _, c := range clusters {
		switch {
		case c.Pool != "":
			a.say("Skipping %s, a worker of pool %s; `aloft jobs pool down %[2]s` removes it.", c.Name, c.Pool)
		case len(statuses) > 0 && !slices.Contains(statuses, c.Status):
			a.say("Skipping %s, which is %s.", c.Name, c.Status)
		case !slices.Contains(names, c.Name):
			names = append(names, c.Name)
		}
	}
	return names, nil
}
