package cli

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/aloft-run/aloft/internal/rest"
)

func (a *app) dashboardCommand() *cobra.Command {
	return a.linkCommand("dashboard", "the dashboard", rest.PathDashboardLink)
}

func (a *app) apiUICommand() *cobra.Command {
	return a.linkCommand("ui", "Temporal's web UI", "/api/ui_link")
}

// linkCommand opens a page with the link that a route makes.
func (a *app) linkCommand(name, page, route string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: "Open " + page,
		Long:  "Print a link that signs in to " + page + ", once and within a minute. On a terminal with a display, open it too.",
		Args:  needs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			link, err := a.client.SignInLink(cmd.Context(), route)
			if err != nil {
				return err
			}
			if a.output.json {
				return printJSON(a.console, map[string]string{"url": link})
			}
			if isTerminal(a.stdout) {
				if err := openBrowser(link); err != nil {
					a.warn("cannot open a browser: %v; open the link yourself", err)
				}
			}
			return a.print("%s", link)
		},
	}
	a.outputFlag(cmd)
	return cmd
}

// openBrowser does nothing where the user would not see the browser.
func openBrowser(link string) error {
	var cmd *exec.Cmd
	switch {
	case runtime.GOOS == "darwin" && os.Getenv("SSH_CONNECTION") == "":
		cmd = exec.Command("open", link)
	case runtime.GOOS != "darwin" && (os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != ""):
		cmd = exec.Command("xdg-open", link)
	default:
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // the browser outlives this terminal
	return cmd.Start()
}
