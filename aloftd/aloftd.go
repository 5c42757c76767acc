// Package aloftd is the whole server as a function, for programs that compile plugins into it.
// docs/plugins.md is the guide.
package aloftd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/aloft-run/aloft/internal/server"
	"github.com/aloft-run/aloft/internal/version"
	"github.com/aloft-run/aloft/plugin"
)

const usage = `Usage: aloftd [flags]

Runs Aloft's server until it gets SIGINT or SIGTERM. Clusters and jobs go on
without it.

  --host ADDRESS   where it listens (default 127.0.0.1; 0.0.0.0 is everywhere)
  --port PORT      its port (default $ALOFT_PORT, or 46600; 0 picks a free one)
  --tls-cert FILE  serve HTTPS with this chain (PEM), read again when it changes
  --tls-key FILE   the certificate's key
  --version        print the version

  ALOFT_HOME           its state and config.yaml (default ~/.aloft)
  ALOFT_INITIAL_ADMIN  NAME:PASSWORD of the first admin; a host beyond loopback
                       needs one (docs/authentication.md)
`

// Main runs the server as the command aloftd does, with its flags, and with plugin classes that
// plugins.yaml may name. It reads os.Args, and exits the process if it fails.
func Main(classes ...plugin.Class) {
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	showVersion := flag.Bool("version", false, "")
	o := server.Options{Classes: classes}
	flag.StringVar(&o.Listen.Host, "host", "", "")
	flag.StringVar(&o.Listen.TLSCert, "tls-cert", "", "")
	flag.StringVar(&o.Listen.TLSKey, "tls-key", "", "")
	flag.Func("port", "", func(text string) error {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return errors.New("give a port from 1 to 65535, or 0 for any free one")
		}
		o.Listen.Port = new(uint16(port))
		return nil
	})
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	case *showVersion:
		fmt.Printf("aloftd %s (commit %s)\n", version.Version, version.Commit)
	default:
		if err := run(o); err != nil {
			// The CLI shows this last line when the server that it started ends.
			fmt.Fprintln(os.Stderr, "aloftd:", err)
			os.Exit(1)
		}
	}
}

func run(o server.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return server.Run(ctx, o)
}
