package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/rest"
)

const (
	bridgeCommandName = "ssh-proxy"
	bridgeBufferSize  = 128 << 10
)

// bridgeCommand is the ProxyCommand of the host entries. Its flags carry what an editor's environment lacks.
func (a *app) bridgeCommand() *cobra.Command {
	var (
		cluster rest.ClusterRef
		worker  = new(0)
	)
	variables := map[string][]string{
		"home": {"ALOFT_HOME"}, "port": {"ALOFT_PORT"}, "endpoint": {"ALOFT_ENDPOINT", "SKYPILOT_API_SERVER_ENDPOINT"},
		"cookie-file": {client.CookieFileVariable},
	}
	cmd := &cobra.Command{
		Use:    bridgeCommandName + " CLUSTER",
		Short:  "Join standard input and output to a node's SSH port",
		Hidden: true,
		Args:   needs("CLUSTER"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			for name, names := range variables {
				for _, variable := range names {
					if flag := cmd.Flag(name); flag.Changed {
						err = errors.Join(err, os.Setenv(variable, flag.Value.String()))
					}
				}
			}
			if cluster.ClusterName = args[0]; err == nil {
				// An entry for the home's own server stays one, whatever the user has logged in to since.
				local := cmd.Flag("endpoint").Changed && cmd.Flag("endpoint").Value.String() == ""
				err = a.bridge(cmd.Context(), cluster, *worker, local)
			}
			if err == nil || cmd.Context().Err() != nil {
				return nil
			}
			// By now ssh may have made the terminal raw.
			fmt.Fprintf(a.stderr, "aloft: %s\r\n", printable(err.Error()))
			return exitCode(exitFailure)
		},
	}
	for name, names := range variables {
		cmd.Flags().String(name, "", "the `VALUE` of $"+names[0])
	}
	cmd.Flags().StringVar(&cluster.ClusterHash, "hash", "", "refuse a cluster whose `HASH` is not this one")
	workerFlag(cmd, &worker)
	return cmd
}

func (a *app) bridge(ctx context.Context, cluster rest.ClusterRef, worker int, local bool) error {
	if err := a.connectWith(client.Options{Start: true, Local: local, Notify: func(message string) { a.say("%s", message) }}); err != nil {
		return err
	}
	tunnel, err := a.client.Tunnel(ctx, cluster, worker)
	if err != nil {
		return err
	}
	defer tunnel.Close()
	defer context.AfterFunc(ctx, func() { tunnel.Close() })()
	// The wrappers hide ReadFrom and WriteTo, which would use a small buffer of their own.
	go func() {
		// If it is the tunnel that fails, reading it finds the reason.
		if _, err := io.CopyBuffer(tunnel, struct{ io.Reader }{a.stdin}, make([]byte, bridgeBufferSize)); err == nil {
			tunnel.Close()
		}
	}()
	_, _ = io.CopyBuffer(struct{ io.Writer }{a.stdout}, tunnel, make([]byte, bridgeBufferSize))
	return tunnel.Err()
}
