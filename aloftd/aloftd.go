// Package aloftd is the whole server as a function, for programs that compile plugins into it.
// docs/plugins.md is the guide.
package aloftd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/aloft-run/aloft/internal/admin"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/server"
	"github.com/aloft-run/aloft/internal/version"
	"github.com/aloft-run/aloft/plugin"
)

const usage = `Usage:
  aloftd [flags]         the whole server, in one process
  aloftd api [flags]     the API only, on PostgreSQL
  aloftd worker [flags]  a worker only, on PostgreSQL and an outside Temporal
  aloftd setup           prepare those two; it can be run again
  aloftd migrate         copy this home's data to PostgreSQL and shared blobs
  aloftd backup FILE     save this home, even while its server runs
  aloftd restore [--rerun] FILE
                         fill an empty home from a backup (docs/backup.md)
  aloftd --version

A server runs until it gets SIGINT or SIGTERM. Clusters and jobs go on without
it. docs/operations.md is the guide.

  --host ADDRESS   where the API listens (default 127.0.0.1; 0.0.0.0 is everywhere)
  --port PORT      its port (default $ALOFT_PORT, or 46600; 0 picks a free one)
  --tls-cert FILE  serve HTTPS with this chain (PEM), read again when it changes
  --tls-key FILE   the certificate's key
  --metrics HOST:PORT
                   serve /metrics, /livez and /readyz there, with no token
                   (docs/monitoring.md)

  ALOFT_HOME           its state and config.yaml (default ~/.aloft)
  ALOFT_INITIAL_ADMIN  NAME:PASSWORD of the first admin; a host beyond loopback
                       needs one (docs/authentication.md)
`

// Main runs the server as the command aloftd does, with its flags, and with plugin classes that
// plugins.yaml may name. It reads os.Args, and exits the process if it fails.
func Main(classes ...plugin.Class) {
	run, err := parse(os.Args[1:], classes)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%s\naloftd: %v\n", usage, err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx); err != nil {
		// The CLI shows this last line when the server that it started ends.
		fmt.Fprintln(os.Stderr, "aloftd:", err)
		os.Exit(1)
	}
}

type command = func(context.Context) error

func parse(args []string, classes []plugin.Class) (command, error) {
	var name string
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		name, args = args[0], args[1:]
	}
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	showVersion := flags.Bool("version", name == "version", "")
	var run command
	files := 0
	switch role := server.Role(name); name {
	case string(server.Both), string(server.API), string(server.Worker):
		run = serving(flags, &server.Options{Role: role, Classes: classes})
	case "setup":
		run = inHome(admin.Setup)
	case "migrate":
		run = inHome(admin.Migrate)
	case "backup":
		run, files = withFile(flags, admin.Backup), 1
	case "restore":
		rerun := flags.Bool("rerun", false, "")
		run, files = withFile(flags, func(ctx context.Context, home config.Home, settings config.Settings, file string, out io.Writer) error {
			if *rerun {
				return admin.RestoreToRerun(ctx, home, settings, file, out)
			}
			return admin.Restore(ctx, home, settings, file, out)
		}), 1
	case "version":
	case "help":
		return nil, flag.ErrHelp
	default:
		return nil, fmt.Errorf("there is no command %q", name)
	}
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case *showVersion:
		return func(context.Context) error {
			_, err := fmt.Printf("aloftd %s (commit %s)\n", version.Version, version.Commit)
			return err
		}, nil
	case flags.NArg() > files:
		return nil, fmt.Errorf("%q is one argument too many; a command comes before its flags", flags.Arg(files))
	case flags.NArg() < files:
		return nil, fmt.Errorf("%s needs a FILE", name)
	}
	return run, nil
}

func serving(flags *flag.FlagSet, o *server.Options) command {
	flags.Func("metrics", "", func(text string) error {
		_, port, err := net.SplitHostPort(text)
		if n, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || n == 0 {
			return errors.New("write HOST:PORT, such as 127.0.0.1:9090")
		}
		o.Metrics = text
		return nil
	})
	if o.Role != server.Worker {
		flags.StringVar(&o.Listen.Host, "host", "", "")
		flags.StringVar(&o.Listen.TLSCert, "tls-cert", "", "")
		flags.StringVar(&o.Listen.TLSKey, "tls-key", "", "")
		flags.Func("port", "", func(text string) error {
			port, err := strconv.ParseUint(text, 10, 16)
			if err != nil {
				return errors.New("give a port from 1 to 65535, or 0 for any free one")
			}
			o.Listen.Port = new(uint16(port))
			return nil
		})
	}
	return func(ctx context.Context) error { return server.Run(ctx, *o) }
}

func inHome(do func(context.Context, config.Home, config.Settings, io.Writer) error) command {
	return func(ctx context.Context) error {
		home, err := config.FindHome()
		if err != nil {
			return err
		}
		settings, err := home.Settings()
		if err != nil {
			return err
		}
		return do(ctx, home, settings, os.Stdout)
	}
}

func withFile(flags *flag.FlagSet, do func(context.Context, config.Home, config.Settings, string, io.Writer) error) command {
	return inHome(func(ctx context.Context, home config.Home, settings config.Settings, out io.Writer) error {
		return do(ctx, home, settings, flags.Arg(0), out)
	})
}
