// Command aloft runs SkyPilot task files through an Aloft server.
package main

import (
	"context"
	"os"
	"os/signal"

	"github.com/aloft-run/aloft/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	// A second Ctrl-C kills, for when we are stuck writing to a full pipe.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
