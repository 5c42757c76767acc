// Package aloftd is the whole server as a function, for programs that compile plugins into it.
// docs/plugins.md is the guide.
package aloftd

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/aloft-run/aloft/internal/server"
	"github.com/aloft-run/aloft/internal/version"
	"github.com/aloft-run/aloft/plugin"
)

const usage = `Usage: aloftd [--version]

Runs Aloft's server on 127.0.0.1 until it gets SIGINT or SIGTERM. Clusters and
jobs go on without it.

  ALOFT_HOME  where it keeps its state and reads config.yaml (default ~/.aloft)
  ALOFT_PORT  its port (default 46600; 0 picks a free one)
`

// Main runs the server as the command aloftd does, with its flags, and with plugin classes that
// plugins.yaml may name. It reads os.Args, and exits the process if it fails.
func Main(classes ...plugin.Class) {
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	showVersion := flag.Bool("version", false, "")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	case *showVersion:
		fmt.Printf("aloftd %s (commit %s)\n", version.Version, version.Commit)
	default:
		if err := run(classes); err != nil {
			// The CLI shows this last line when the server that it started ends.
			fmt.Fprintln(os.Stderr, "aloftd:", err)
			os.Exit(1)
		}
	}
}

func run(classes []plugin.Class) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return server.Run(ctx, classes...)
}
