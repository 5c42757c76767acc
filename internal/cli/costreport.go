package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// costRows is how many clusters the table lists without --all.
const costRows = 20

func (a *app) costReportCommand() *cobra.Command {
	var body rest.CostBody
	var since, until string
	var all bool
	cmd := &cobra.Command{
		Use:   "cost-report",
		Short: "Show GPU-hours and CPU-hours by user, workspace and cluster",
		Long: "Add up the time for which clusters and managed jobs held nodes, busy or not.\n" +
			"Those that are gone count too; time in a queue does not.",
		Example: "  aloft cost-report\n  aloft cost-report -u --days 7\n  aloft cost-report -u --since 2026-03-01 --until 2026-03-31 -o json",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if body.Since, err = dayStart("since", since, 0); err != nil {
				return err
			}
			if body.Until, err = dayStart("until", until, 1); err != nil {
				return err
			}
			if !all && !a.output.json {
				body.Limit = costRows
			}
			if err := a.connect(); err != nil {
				return err
			}
			summary, err := a.client.CostSummary(cmd.Context(), body)
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printJSON(a.console, summary)
			}
			return a.print("%s", renderCosts(summary, a.outs))
		},
	}
	flags := cmd.Flags()
	flags.Var(count{&body.Days, 1}, "days", "count this many days back (default 30)")
	flags.StringVar(&since, "since", "", "count from the start of this `DATE`, such as 2026-03-01, in local time")
	flags.StringVar(&until, "until", "", "count to the end of this `DATE` (default now)")
	flags.BoolVarP(&body.AllUsers, "all-users", "u", false, "count everyone's, in the workspaces that you may enter")
	flags.StringVar(&body.InWorkspace, "in-workspace", "", "count only the workspace with this `NAME`")
	flags.BoolVarP(&all, "all", "a", false, fmt.Sprintf("list up to 10,000 clusters, and not only the %d with the most hours", costRows))
	a.outputFlag(cmd)
	return cmd
}

// dayStart returns the Unix time of the midnight that is some days after a date's start; nil for no date.
func dayStart(flag, date string, daysLater int) (*int64, error) {
	if date == "" {
		return nil, nil
	}
	day, err := time.ParseInLocation(time.DateOnly, date, time.Local)
	if err != nil {
		return nil, usagef("--%s is %.40q; write a date such as 2026-03-01", flag, date)
	}
	return new(day.AddDate(0, 0, daysLater).Unix()), nil
}

func renderCosts(s rest.CostSummary, on screen) string {
	const minute = "2006-01-02 15:04"
	period := "From " + time.Unix(s.Since, 0).Format(minute) + " to " + time.Unix(s.Until, 0).Format(minute)
	if s.Total.Clusters == 0 {
		return period + ", no cluster held nodes."
	}
	hours := func(h float64) string { return strconv.FormatFloat(h, 'f', 2, 64) }
	parts := []string{fmt.Sprintf("%s: %s GPU-hours and %s CPU-hours, on %s.", period, hours(s.Total.GPUHours), hours(s.Total.CPUHours), plural(s.Total.Clusters, "cluster"))}
	for _, by := range []struct {
		header string
		groups []rest.CostGroup
	}{{"USER", s.Users}, {"WORKSPACE", s.Workspaces}, {"GPU", s.GPUs}} {
		t := newTable(by.header, "GPU-HOURS", "CPU-HOURS", "CLUSTERS")
		for _, g := range by.groups {
			t.add(g.Name, hours(g.GPUHours), hours(g.CPUHours), strconv.Itoa(g.Clusters))
		}
		if len(by.groups) > 0 {
			parts = append(parts, t.render(on))
		}
	}
	t := newTable("CLUSTER", "JOB", "USER", "WORKSPACE", "INFRA", "RESOURCES", statusColumn, "HELD", "GPU-HOURS", "CPU-HOURS")
	for _, c := range s.Clusters {
		job, status := "", domain.ClusterTerminated
		if c.JobID != 0 {
			job = strconv.Itoa(c.JobID)
		}
		if c.Status != nil {
			status = *c.Status
		}
		t.add(c.Name, job, c.UserName, c.Workspace, c.Infra, c.ResourcesStr, string(status),
			formatDuration(time.Duration(c.Duration)*time.Second), hours(c.GPUHours), hours(c.CPUHours))
	}
	parts = append(parts, t.render(on))
	if more := s.Total.Clusters - len(s.Clusters); more > 0 {
		parts = append(parts, fmt.Sprintf("The totals include %s with fewer hours; --all lists up to 10,000.", plural(more, "cluster")))
	}
	return strings.Join(parts, "\n\n")
}
