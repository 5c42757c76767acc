package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/config"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/localserver"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/version"
)

func (a *app) apiCommand() *cobra.Command {
	return commandGroup(&cobra.Command{Use: "api", Short: "Manage the server and its requests"},
		a.apiStartCommand(), a.apiStopCommand(), a.apiLoginCommand(), a.apiLogoutCommand(), a.apiInfoCommand(), a.apiTokenCommand(), a.apiUICommand(),
		a.apiStatusCommand(), a.apiLogsCommand(), a.apiCancelCommand())
}

func (a *app) apiStartCommand() *cobra.Command {
	var foreground bool
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Start the local server",
		Long:  "Start the server of $ALOFT_HOME in the background, unless it is running, and wait until it answers.",
		Args:  needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if foreground {
				return localserver.Exec()
			}
			if err := a.connectWith(client.Options{}); err != nil {
				return err
			}
			server, started, err := localserver.Start(cmd.Context(), a.home)
			if err != nil {
				return err
			}
			if started {
				a.say("Started the local server at %s (pid %d).", server.Endpoint, server.PID)
			} else {
				a.say("The local server is already running at %s (pid %d).", server.Endpoint, server.PID)
			}
			// Read again: the server binds this port later than its own.
			if server, err := localserver.Find(a.home); err == nil && server.Shared != "" {
				a.say("It also listens at %s.", server.Shared)
			}
			if target, err := a.client.Locate(cmd.Context()); err == nil && target.PID == 0 {
				a.warn("other commands will not use it while the endpoint is set to %s", target.Endpoint)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&foreground, "foreground", false, "run the server in this process, with its log on the terminal")
	return cmd
}

func (a *app) apiStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the local server",
		Long:  "Stop the server of $ALOFT_HOME and wait until it has ended. Clusters and jobs go on; requests resume at the next start.",
		Args:  needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := config.FindHome() // not the settings: a mistake in them must not keep a server alive
			if err != nil {
				return err
			}
			server, err := localserver.Stop(cmd.Context(), home)
			if errors.Is(err, localserver.ErrNotRunning) {
				a.say("The local server is not running.")
				return nil
			} else if err != nil {
				return err
			}
			a.say("Stopped the local server (pid %d).", server.PID)
			return nil
		},
	}
}

// serverInfo is the result of `api info`.
type serverInfo struct {
	Endpoint   string      `json:"endpoint"`
	PID        *int        `json:"pid"` // nil unless it is the local server
	Status     string      `json:"status"`
	Version    string      `json:"version"`
	APIVersion string      `json:"api_version"`
	Commit     string      `json:"commit"`
	User       *rest.User  `json:"user"`
	Role       domain.Role `json:"role,omitempty"`
	Work       *rest.Work  `json:"work,omitempty"`
}

func (a *app) apiInfoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show which server is in use",
		Long: `Show the server's endpoint, pid, status and version, and your name and role there. This never starts a server.
The status is healthy, needs_auth, starting, stopped or unreachable; the exit code is 1 unless it is healthy.
A line "work" appears while requests are accepted but not picked up, and says why.`,
		Args: needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connectWith(client.Options{}); err != nil {
				return err
			}
			info, problem := a.serverInfo(cmd.Context())
			if a.output.json {
				return errors.Join(printJSON(a.console, info), problem)
			}
			return errors.Join(a.print("%s", info.text()), problem)
		},
	}
	a.outputFlag(cmd)
	return cmd
}

// serverInfo returns what is known even if the server is not healthy, and then why not.
func (a *app) serverInfo(ctx context.Context) (serverInfo, error) {
	target, err := a.client.Locate(ctx)
	info := serverInfo{Endpoint: target.Endpoint, Status: "unreachable"}
	switch {
	case errors.Is(err, localserver.ErrNotRunning):
		return serverInfo{Status: "stopped"}, fmt.Errorf("%w; start it with `aloft api start`", err)
	case errors.Is(err, localserver.ErrStarting):
		return serverInfo{Status: "starting"}, fmt.Errorf("%w; `aloft api start` waits for it", err)
	case err != nil:
		return info, err
	case target.PID != 0:
		info.PID = &target.PID
	}
	health, err := a.client.Health(ctx, target)
	if err != nil {
		if domain.KindOf(err) == domain.ErrForbidden {
			info.Status = rest.NeedsAuth
		}
		return info, err
	}
	info.Status, info.Version, info.APIVersion, info.Commit, info.User = health.Status, health.Version, health.APIVersion, health.Commit, health.User
	info.Work = health.Work
	caller, err := a.client.Identify(ctx, target) // a failure says why a token is no good
	if info.Role = caller.Role; health.Status != rest.Healthy {
		return info, cmp.Or(err, errors.New("the server does not accept your token; run `aloft api login`"))
	}
	if info.PID != nil && health.Version != version.Version {
		a.warn("the server is version %s and this command is %s; restart it with `aloft api stop` and `aloft api start`",
			health.Version, version.Version)
	}
	return info, nil
}

func (info serverInfo) text() string {
	var lines []string
	add := func(name, value string) {
		if value != "" {
			lines = append(lines, fmt.Sprintf("%-9s %s", name+":", printable(value)))
		}
	}
	add("endpoint", info.Endpoint)
	if info.PID != nil {
		add("pid", fmt.Sprint(*info.PID))
	}
	add("status", info.Status)
	add("version", info.Version)
	if info.User != nil {
		add("user", info.User.Name)
	}
	add("role", string(info.Role))
	if work := info.Work; work != nil && work.Problem != "" {
		text := "held up: " + work.Problem
		if work.Unstarted > 0 {
			text += fmt.Sprintf("; unstarted requests: %d, the oldest for %s", work.Unstarted, formatDuration(time.Duration(work.OldestSeconds*float64(time.Second))))
		}
		add("work", text)
	}
	return strings.Join(lines, "\n")
}

func (a *app) apiTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Print the token that this command sends",
		Long:    "Print the bearer token for the server in use, starting the local server if need be.",
		Example: `  curl -H "Authorization: Bearer $(aloft api token)" http://127.0.0.1:46600/api/health`,
		Args:    needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			target, err := a.client.Locate(cmd.Context())
			switch {
			case err != nil:
				return err
			case target.Token == "":
				return fmt.Errorf("there is no token for %s; run `aloft api login`, or set ALOFT_TOKEN", target.Endpoint)
			case a.output.json:
				return printJSON(a.console, map[string]string{"token": target.Token})
			}
			return a.print("%s", target.Token)
		},
	}
	a.outputFlag(cmd)
	return cmd
}
