package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"github.com/aloft-run/aloft/internal/client"
	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
)

// poolVerbs are the subcommands of ssh, which manage node pools.
var poolVerbs = []string{"up", "down", "status", "drain"}

// exitNoSession is ssh's exit code for a failure that is not the command's.
const exitNoSession = 255

var (
	workerName  = regexp.MustCompile(`^(.+)-worker([1-9]\d{0,8})$`)
	clusterFlag = regexp.MustCompile(`^(-[tT]?c|--cluster(=|$))`)
)

// hostName is what a node is called; worker 0 is the head.
func hostName(cluster string, worker int) string {
	if worker == 0 {
		return cluster
	}
	return cluster + "-worker" + strconv.Itoa(worker)
}

func (a *app) sshCommand() *cobra.Command {
	var (
		name   string
		worker *int
		tty    ttyFlags
	)
	cmd := &cobra.Command{
		Use:   "ssh CLUSTER [-- COMMAND...]",
		Short: "Open a shell on a cluster's node, or manage SSH node pools",
		Long: `Log in to the head node or, as CLUSTER-workerN, to a worker, with the cluster's environment and GPUs.
As with ssh, the words of COMMAND are joined for the node's shell, and the exit code is the command's, or 255.
For ssh, scp, rsync and editors, the same names are hosts in $ALOFT_HOME/ssh_config:
put "Include ~/.aloft/ssh_config" at the top of ~/.ssh/config.
The subcommands manage SSH node pools; --cluster reaches a cluster that is named like one of them.`,
		Example:           "  aloft ssh dev\n  aloft ssh dev-worker1 -- nvidia-smi -L\n  aloft ssh -t dev -- htop",
		ValidArgsFunction: firstArg(a.completeClusters, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			if name == "" {
				if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
					return usagef("missing CLUSTER")
				}
				name, args = args[0], args[1:]
			}
			return a.endAsSSH(cmd.Context(), a.ssh(cmd.Context(), name, worker, strings.Join(args, " "), tty.wanted(a.stdin, args)))
		},
	}
	cmd.Flags().StringVarP(&name, "cluster", "c", "", "the cluster's `NAME`, in place of the first argument")
	workerFlag(cmd, &worker)
	tty.register(cmd)
	if !slices.ContainsFunc(a.args, clusterFlag.MatchString) { // in `aloft ssh -c dev status`, status is for the node's shell
		cmd.AddCommand(a.poolUpCommand(), a.poolDownCommand(), a.poolStatusCommand(), a.poolDrainCommand())
	}
	return cmd
}

// ttyFlags are ssh's -t and -T.
type ttyFlags struct{ always, none bool }

func (t *ttyFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&t.always, "tty", "t", false, "give the command a terminal")
	cmd.Flags().BoolVarP(&t.none, "no-tty", "T", false, "give the shell no terminal")
	cmd.MarkFlagsMutuallyExclusive("tty", "no-tty")
}

func (t *ttyFlags) wanted(stdin io.Reader, command []string) bool {
	return t.always || !t.none && len(command) == 0 && isTerminal(stdin)
}

// endAsSSH gives a failure that is not the command's the exit code that ssh would.
func (a *app) endAsSSH(ctx context.Context, err error) error {
	if _, said := errors.AsType[exitCode](err); err == nil || said || ctx.Err() != nil {
		return err
	}
	a.fail(err)
	return exitCode(exitNoSession)
}

func workerFlag(cmd *cobra.Command, worker **int) {
	cmd.Flags().Var(count{worker, 0}, "worker", "the node to reach; 0 is the head")
}

// sshHint is the command that opens a shell on a cluster.
func sshHint(cluster string) string {
	if slices.Contains(poolVerbs, cluster) {
		return "aloft ssh --cluster " + cluster
	}
	return "aloft ssh " + cluster
}

// sshNode is a node, and the way in.
type sshNode struct {
	rest.SSHAccess
	worker int
}

// findNode looks up CLUSTER or CLUSTER-workerN. A cluster whose own name has that form comes first.
func (a *app) findNode(ctx context.Context, name string, worker *int) (node sshNode, err error) {
	if err := a.connect(); err != nil {
		return node, err
	}
	if worker != nil {
		node.worker = *worker
	}
	node.SSHAccess, err = a.client.SSHAccess(ctx, name)
	kind, parts := domain.KindOf(err), workerName.FindStringSubmatch(name)
	if parts == nil || worker != nil || kind != domain.ErrNoCluster && kind != domain.ErrInvalid { // with the suffix it may be too long
		return node, err
	}
	node.worker, _ = strconv.Atoi(parts[2]) // digits, and few
	node.SSHAccess, err = a.client.SSHAccess(ctx, parts[1])
	return node, err
}

// sshConn is an SSH connection through the server.
type sshConn struct {
	*ssh.Client
	tunnel *client.Tunnel
}

// explain prefers the server's reason for ending the tunnel to what that did to SSH.
func (c sshConn) explain(err error) error { return cmp.Or(c.tunnel.Err(), err) }

func (a *app) dialNode(ctx context.Context, node sshNode) (c sshConn, err error) {
	user, userErr := ssh.ParsePrivateKey([]byte(node.UserKey))
	host, _, _, _, hostErr := ssh.ParseAuthorizedKey([]byte(node.HostKey))
	if err := errors.Join(userErr, hostErr); err != nil {
		return c, fmt.Errorf("cannot read the keys that the server sent: %w; check that it is an Aloft server of this version", err)
	}
	c.tunnel, err = a.client.Tunnel(ctx, rest.ClusterRef{ClusterName: node.ClusterName, ClusterHash: node.ClusterHash}, node.worker)
	if err != nil {
		return c, err
	}
	defer context.AfterFunc(ctx, func() { c.tunnel.Close() })()
	conn, channels, requests, err := ssh.NewClientConn(c.tunnel, node.ClusterName, &ssh.ClientConfig{
		User: "aloft", Auth: []ssh.AuthMethod{ssh.PublicKeys(user)}, HostKeyCallback: ssh.FixedHostKey(host),
	})
	if err != nil {
		return c, c.explain(err)
	}
	c.Client = ssh.NewClient(conn, channels, requests)
	return c, nil
}

// ssh runs a command, or with "" a shell.
func (a *app) ssh(ctx context.Context, name string, worker *int, command string, terminal bool) error {
	node, err := a.findNode(ctx, name, worker)
	if err != nil {
		return err
	}
	conn, err := a.dialNode(ctx, node)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = a.runSession(ctx, conn, command, terminal)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exitCode(exit.ExitStatus())
	} else if err != nil {
		return conn.explain(err)
	}
	return nil
}

func (a *app) runSession(ctx context.Context, conn sshConn, command string, terminal bool) error {
	session, err := conn.NewSession()
	if err != nil {
		return err
	}
	session.Stdout, session.Stderr = a.stdout, a.stderr
	// Not session.Stdin, with which input that the command leaves unread fails the session.
	input, err := session.StdinPipe()
	if err != nil {
		return err
	}
	if terminal {
		restore, err := a.shareTerminal(session)
		if err != nil {
			return err
		}
		defer restore()
	}
	if command == "" {
		err = session.Shell()
	} else {
		err = session.Start(command)
	}
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(input, a.stdin)
		input.Close()
	}()
	// Ctrl-C is the command's to act on. A second one ends us.
	defer context.AfterFunc(ctx, func() { _ = session.Signal(ssh.SIGINT) })()
	return session.Wait()
}

// shareTerminal gives a session a terminal. If we have one, it is raw until restore, and its size is passed on.
func (a *app) shareTerminal(session *ssh.Session) (restore func(), err error) {
	const defaultRows, defaultColumns = 24, 80
	name, modes := cmp.Or(os.Getenv("TERM"), "dumb"), ssh.TerminalModes{ssh.IUTF8: 1}
	if !isTerminal(a.stdin) {
		return func() {}, session.RequestPty(name, defaultRows, defaultColumns, modes)
	}
	fd := int(a.stdin.(*os.File).Fd())
	size := func() (rows, columns int) {
		columns, rows, _ = term.GetSize(fd)
		return cmp.Or(max(rows, 0), defaultRows), cmp.Or(max(columns, 0), defaultColumns)
	}
	rows, columns := size()
	if err := session.RequestPty(name, rows, columns, modes); err != nil {
		return nil, err
	}
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTERM)
	go func() {
		for sig := range signals {
			if sig == syscall.SIGTERM { // to die of it would leave the terminal raw
				session.Close()
			} else {
				_ = session.WindowChange(size())
			}
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		_ = term.Restore(fd, cooked) // it may have been hung up
	}, nil
}
