package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) hostKeysCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "host-keys", Short: "Manage the recorded SSH host keys (for admins)"},
		a.hostKeysListCommand(), a.hostKeysForgetCommand())
}

func (a *app) hostKeysListCommand() *cobra.Command {
	return a.withServer(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the recorded host keys",
		Long:    "List the key that each login node, pool host and git server showed first.",
		Args:    needs(),
	}, func(ctx context.Context, _ []string) error {
		keys, err := a.client.HostKeys(ctx)
		switch {
		case err != nil:
			return err
		case a.output.json:
			return printList(a.console, keys)
		case len(keys) == 0:
			return a.print("No host keys.")
		}
		t := newTable("HOST", "TYPE", "FINGERPRINT", "RECORDED")
		for _, k := range keys {
			kind, _, _ := strings.Cut(k.Key, " ")
			t.add(k.Host, kind, k.Fingerprint, dateOf(&k.RecordedAt, ""))
		}
		return a.print("%s", t.render(a.outs))
	})
}

func (a *app) hostKeysForgetCommand() *cobra.Command {
	return a.withServer(&cobra.Command{
		Use:   "forget HOST",
		Short: "Forget a host's key",
		Long: `Forget a host's key, so that the next one that it shows is recorded. Do this only once
the host's admins have confirmed the change. Connections that are open stay so.`,
		Example: "  aloft host-keys forget login.example.org\n  aloft host-keys forget '[10.0.0.5]:2222'",
		Args:    needs("HOST"),
	}, func(ctx context.Context, args []string) error {
		forgotten, err := a.client.ForgetHostKey(ctx, args[0])
		if err != nil {
			return err
		} else if a.output.json {
			return printList(a.console, []rest.ForgetHostKeyBody{forgotten})
		}
		return a.print("Forgot the host key of %s.", printable(forgotten.Host))
	})
}
