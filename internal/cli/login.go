package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/gorilla/websocket"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/internal/task"
)

// keyWaitMillis is how long a wait for a key lasts before it looks whether the login is over.
const keyWaitMillis = 20

func (a *app) loginCommand() *cobra.Command {
	var flags loginFlags
	cmd := &cobra.Command{
		Use:   "login [SITE]",
		Short: "Log in to a site, or list the sites",
		Long: `Log in to a site that asks for a one-time code, a password or a key's passphrase.
One login serves every later command until the connection drops, and whatever
waited for it goes on. The answers may also come on standard input, a line each.
Without SITE, list the sites, your account on each, and whether it needs login.

On a team's server, add your own account on a Slurm site with --user. The server
makes a key for it; you log in with that, or with your password, and any code.`,
		Example:           "  aloft login\n  aloft login hpc\n  aloft login hpc --user alice --install-key\n  aloft login ssh/lab",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeInfra,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("jump-user") {
				flags.account.JumpUser = nil
			}
			if len(args) == 0 && flags != (loginFlags{}) || len(args) > 0 && args[0] == "" {
				return usagef("name the site, as in `aloft login SITE`; `aloft login` lists them")
			}
			if err := a.connect(); err != nil {
				return err
			}
			if len(args) == 0 {
				return a.listSites(cmd.Context())
			}
			return a.enterSite(cmd.Context(), args[0], flags)
		},
	}
	flags.add(cmd)
	a.outputFlag(cmd)
	return cmd
}

func (a *app) listSites(ctx context.Context) error {
	sites, err := a.client.Sites(ctx)
	if err != nil {
		return err
	}
	logins, err := a.logins(ctx)
	if err != nil {
		return err
	}
	if sites = withAccounts(sites, logins); a.output.json {
		return printList(a.console, sites)
	}
	t := newTable("INFRA", "ACCOUNT", statusColumn, "DETAIL")
	for _, site := range sites {
		account := cmp.Or(site.User, "-")
		if site.Way == rest.WayShared {
			account = "(the server's)"
		}
		switch {
		case site.NeedsLogin:
			t.add(site.Infra, account, "needs login", "run `"+loginHint(site)+"`")
		case site.Enabled:
			t.add(site.Infra, account, "enabled", site.Detail)
		default:
			t.add(site.Infra, account, "disabled", site.Detail)
		}
	}
	return a.print("%s", t.render(a.outs))
}

// loginHint gives a pool's kind too, as a Slurm site may have the same name.
func loginHint(site rest.Site) string {
	if strings.HasPrefix(site.Infra, task.SSH+"/") {
		return "aloft login " + site.Infra
	}
	return "aloft login " + site.Name
}

// warnOfLogins names the sites that need login. It is an aside, so a failure is passed over.
func (a *app) warnOfLogins(ctx context.Context) {
	sites, _ := a.client.Sites(ctx)
	for _, site := range sites {
		if site.NeedsLogin {
			a.mark(rest.MarkWarning, printable(site.Infra+" needs login; its jobs go on. Run `"+loginHint(site)+"`."))
		}
	}
}

// answerLogin lends the user's terminal to a login on the server, until that is over.
func (a *app) answerLogin(ctx context.Context, session string) error {
	query := url.Values{"session_id": {session}}
	keys, ok := a.stdin.(*os.File)
	if ok = ok && (isTerminal(keys) || a.pipedAnswers); !ok {
		query.Set("decline", "true")
	}
	ws, err := a.client.WebSocket(ctx, "/ssh-interactive-auth", query)
	if domain.KindOf(err) == domain.ErrNotFound {
		return nil // an old line of the log, or someone else's request
	} else if err != nil {
		return err
	}
	defer ws.Close()
	if !ok {
		return nil
	}
	if before, err := term.MakeRaw(int(keys.Fd())); err == nil { // it fails for a pipe
		defer func() { _ = term.Restore(int(keys.Fd()), before) }() // there is nothing more to try
	}

	ctx, over := context.WithCancel(ctx)
	typing := make(chan struct{})
	go func() {
		defer close(typing)
		sendKeys(ctx, keys, ws)
	}()
	defer context.AfterFunc(ctx, func() { _ = ws.Close() })()
	for {
		_, text, err := ws.ReadMessage()
		if err != nil || a.write(a.stderr, string(text)) != nil {
			break // the request's log says how it went
		}
	}
	over()
	<-typing
	return nil
}

// sendKeys never blocks in a read, which would swallow what is typed after the login.
func sendKeys(ctx context.Context, keys *os.File, ws *websocket.Conn) {
	const endOfInput = 0x04
	buf := make([]byte, 1024)
	for ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(keys.Fd()), Events: unix.POLLIN}}, keyWaitMillis)
		if errors.Is(err, unix.EINTR) || err == nil && ready == 0 {
			continue
		}
		n, err := keys.Read(buf)
		if err != nil {
			_ = ws.WriteMessage(websocket.BinaryMessage, []byte{endOfInput})
			return
		}
		if ws.WriteMessage(websocket.BinaryMessage, buf[:n]) != nil {
			return
		}
	}
}
