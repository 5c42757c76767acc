package cli

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) auditCommand() *cobra.Command {
	var limit, before *int
	var since time.Duration
	var user, action, object, outcome string
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show who did what (for admins)",
		Long:    "List the newest entries of the audit log, oldest first.",
		Example: "  aloft audit --user ada --since 24h\n  aloft audit --action cluster --object dev\n  aloft audit --outcome denied -o json",
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			query := url.Values{"user": {user}, "action": {action}, "object": {object}, "outcome": {outcome}}
			for name, n := range map[string]*int{"limit": limit, "before": before} {
				if n != nil {
					query.Set(name, strconv.Itoa(*n))
				}
			}
			if since < 0 {
				return usagef("--since is negative; give an age such as 24h")
			} else if since > 0 {
				query.Set("since", strconv.FormatInt(max(time.Now().Add(-since).Unix(), 0), 10))
			}
			if err := a.connect(); err != nil {
				return err
			}
			entries, err := a.client.Audit(cmd.Context(), query)
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printList(a.console, entries)
			case len(entries) == 0:
				return a.print("No entries.")
			}
			t := newTable("ID", "TIME", "USER", "ACTION", "OBJECT", "OUTCOME", "DETAIL")
			for _, e := range slices.Backward(entries) {
				t.add(strconv.FormatInt(e.ID, 10), timeOf(e.Time).Format(time.DateTime), cmp.Or(e.UserName, "-"), e.Action,
					cmp.Or(e.Object, "-"), string(e.Outcome), cmp.Or(e.Detail, "-"))
			}
			return a.print("%s", t.render(a.outs))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&user, "user", "", "only what the user with this `NAME` did")
	flags.StringVar(&action, "action", "", "only this `ACTION`, such as cluster.down, or those of a group, such as cluster")
	flags.StringVar(&object, "object", "", "only objects whose name contains this `TEXT`")
	flags.StringVar(&outcome, "outcome", "", "only this `OUTCOME`: accepted, denied or failed")
	flags.DurationVar(&since, "since", 0, "only entries of at most this `AGE`, such as 90m or 24h")
	flags.Var(count{&before, 1}, "before", "only entries before the one with this id")
	flags.VarP(count{&limit, 1}, "limit", "l", "show only this many of the newest entries (default 100)")
	a.outputFlag(cmd)
	return cmd
}
