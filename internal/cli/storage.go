package cli

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/bucketkeys"
	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// bucketAccounts finds the user's account with each service that the tasks use, and with no other.
func (e *entry) bucketAccounts() (domain.BucketAccounts, error) {
	accounts := domain.BucketAccounts{}
	for _, t := range e.file.Tasks {
		for _, kind := range t.StoreKinds() {
			account, err := bucketkeys.Find(kind, expandHome("~"), os.Getenv)
			if own := bucketkeys.FromVars(kind, t.Var); err != nil && own.KeyID == "" {
				return nil, err
			}
			accounts[kind.Name] = account
		}
	}
	return accounts, nil
}

func (a *app) storageCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "storage", Short: "List and delete the buckets that tasks have named"}, a.listStorageCommand(), a.deleteStorageCommand())
}

func (a *app) listStorageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List your named buckets",
		Long:  "List the buckets that your tasks have asked for by name in file_mounts.",
		Args:  needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			rows, err := a.client.Storage(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.output.json:
				return printList(a.console, rows)
			case len(rows) == 0:
				return a.print("No storage.")
			}
			return a.print("%s", storageTable(rows, a.verbose).render(a.outs))
		},
	}
	cmd.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show the endpoint and the whole command")
	a.outputFlag(cmd)
	return cmd
}

func storageTable(rows []rest.Storage, verbose bool) *table {
	t := newTable("NAME", "STORE", statusColumn, "MADE BY ALOFT", "PERSISTENT", "CREATED", "COMMAND")
	if verbose {
		t.header = append(t.header, "ENDPOINT")
	}
	word := map[bool]string{true: "yes", false: "no"}
	for _, s := range rows {
		if !verbose {
			s.LastUse = truncate(s.LastUse, maxCommandWidth)
		}
		t.add(s.Name, strings.Join(s.Store, ", "), s.Status, word[s.CreatedByAloft], word[s.Persistent], ago(new(float64(s.LaunchedAt))), s.LastUse, s.Endpoint)
	}
	return t
}

func (a *app) deleteStorageCommand() *cobra.Command {
	var all, purge bool
	cmd := &cobra.Command{
		Use:   "delete [NAME...]",
		Short: "Delete named buckets and their objects",
		Long: `Delete storage, by name or glob, with its bucket and objects. One that is in use is refused.
A bucket that Aloft did not make is only forgotten.`,
		Example: "  aloft storage delete my-data\n  aloft storage delete 'scratch-*' -y",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return offer(a, cmd, args, prefix,
				func(ctx context.Context) ([]rest.Storage, error) { return a.client.Storage(ctx) },
				func(s rest.Storage) (string, string) { return s.Name, s.Status })
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return usagef("name a storage, or pass -a for all of yours, but not both")
			} else if all {
				args = []string{"*"}
			}
			if err := a.connect(); err != nil {
				return err
			}
			return a.deleteStorage(cmd.Context(), args, all, purge)
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "all of your storage")
	cmd.Flags().BoolVarP(&purge, "purge", "p", false, "forget the storage, and leave its bucket")
	a.requestFlags(cmd)
	return cmd
}

func (a *app) deleteStorage(ctx context.Context, patterns []string, all, purge bool) error {
	rows, err := a.client.Storage(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, pattern := range patterns {
		before := len(names)
		for _, s := range rows {
			if ok, _ := path.Match(pattern, s.Name); ok { // a malformed glob matches nothing
				names = append(names, s.Name)
			}
		}
		if len(names) == before && !all {
			a.warn("no storage matches %s", printable(pattern))
		}
	}
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) == 0 {
		a.say("No storage to delete.")
		return nil
	}
	if err := a.confirm(ctx, all, fmt.Sprintf("About to delete %s: %s.", plural(len(names), "storage"), strings.Join(names, ", "))); err != nil {
		return err
	}
	for _, s := range rows {
		if !slices.Contains(names, s.Name) {
			continue
		}
		body := rest.DeleteStorageBody{Name: s.Name, Purge: purge, BucketAccounts: domain.BucketAccounts{}}
		for _, name := range s.Store {
			if kind, known := domain.StoreKindNamed(name); known && s.CreatedByAloft && !purge {
				body.BucketAccounts[name], _ = bucketkeys.Find(kind, expandHome("~"), os.Getenv) // they are only a spare
			}
		}
		if err := carryOut(ctx, a, client.DeleteStorage, body, "delete storage "+s.Name); err != nil {
			return err
		}
	}
	return nil
}
