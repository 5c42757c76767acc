package e2e

import (
	"bufio"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/shell"
	"github.com/aloft-run/aloft/test/harness"
)

// needPrograms skips a test whose programs are missing, except in CI, which must have them.
func needPrograms(t *testing.T, names ...string) {
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			require.NotEqual(t, "true", os.Getenv("CI"), "CI needs %s", name)
			t.Skipf("needs %s", name)
		}
	}
}

// newSSHWorld has the cluster dev up, with two nodes of one GPU each.
func newSSHWorld(t *testing.T, programs ...string) *harness.World {
	needPrograms(t, programs...)
	w := newWorld(t)
	w.Setenv("SHELL", "/bin/bash")
	require.Contains(t, w.Run(launch("dev", "--num-nodes", "2", "--gpus", "H100:1", "true")...).Stderr, "aloft ssh dev")
	return w
}

func sshConfig(w *harness.World) string { return filepath.Join(w.AloftHome, "ssh_config") }

// openSSH prepares ssh, scp or sftp with our host entries and, like an editor, none of our variables.
func openSSH(w *harness.World, program string, args ...string) *exec.Cmd {
	cmd := w.Command(program, append([]string{"-F", sshConfig(w)}, args...)...)
	cmd.Env = append(cmd.Env, "ALOFT_HOME=", "ALOFT_PORT=", "ALOFT_ENDPOINT=")
	return cmd
}

func plainSSH(w *harness.World, args ...string) *harness.Process {
	return w.Spawn(openSSH(w, "ssh", args...))
}

func withInput(cmd *exec.Cmd, input string) *exec.Cmd {
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

func TestSSHCommands(t *testing.T) {
	w := newSSHWorld(t, "ssh")
	r := plainSSH(w, "anyone@dev", "echo out; echo err >&2; exit 7").Exits(7)
	require.Equal(t, [2]string{"out\n", "err\n"}, [2]string{r.Stdout, r.Stderr})
	require.Contains(t, plainSSH(w, "-v", "dev", "kill -TERM $$").Exits(255).Stderr, "exit-signal")
	require.Equal(t, "a b\n", plainSSH(w, "-o", `SetEnv=MINE="a b"`, "dev", "echo $MINE").Exits(0).Stdout)

	data := strings.Repeat(rand.Text(), 200_000)
	for _, cmd := range []*exec.Cmd{openSSH(w, "ssh", "dev-worker1", "cat"), w.Command("aloft", "ssh", "dev", "--", "cat")} {
		require.True(t, data == w.Spawn(withInput(cmd, data)).Exits(0).Stdout, "%s changed the bytes", cmd.Path)
	}
	w.Spawn(withInput(w.Command("aloft", "ssh", "dev", "--", "true"), data)).Exits(0)
	require.Equal(t, "42\n", w.Spawn(withInput(w.Command("aloft", "ssh", "dev"), "echo $((6*7)); exit 3")).Exits(3).Stdout)
	w.Exits(128+int(syscall.SIGTERM), "ssh", "dev", "--", "kill $$")
	for _, args := range [][]string{{"dev-worker1"}, {"dev", "--worker", "1"}, {"--cluster", "dev", "--worker", "1"}} {
		require.Equal(t, "1\n", w.Run(append(append([]string{"ssh"}, args...), "--", "echo", "$SKYPILOT_NODE_RANK")...).Stdout)
	}

	p := w.Start("ssh", "dev", "--", "trap 'exit 9' INT; echo ready; while :; do sleep 1; done")
	p.Expect("ready")
	p.Signal(os.Interrupt)
	p.Exits(9)

	require.Contains(t, w.Exits(255, "ssh", "nope").Stderr, "does not exist")
	require.Contains(t, w.Exits(255, "ssh", "dev-worker2").Stderr, "out of range")
	require.Contains(t, w.Exits(255, "ssh", "dev; touch x").Stderr, "not a valid cluster name")
	require.Contains(t, w.Exits(1, "ssh", "up").Stderr, "no SSH node pool is defined")
}

func TestSSHHasAJobsEnvironment(t *testing.T) {
	w := newSSHWorld(t, "ssh")
	w.Write("task.yaml", "num_nodes: 2\nresources: {accelerators: H100:1}\nsecrets: {TOKEN: hunter2-hunter2}\n"+
		"setup: echo 'export FROM_SETUP=yes' >> ~/.bashrc\nrun: env -0 > ~/job.env\n")
	w.Run(launch("dev", "task.yaml")...)
	parse := func(text string) map[string]string {
		env := map[string]string{}
		for entry := range strings.SplitSeq(strings.TrimSuffix(text, "\x00"), "\x00") {
			name, value, _ := strings.Cut(entry, "=")
			env[name] = value
		}
		return env
	}
	for rank, host := range []string{"dev", "dev-worker1"} {
		job := parse(plainSSH(w, host, "cat job.env").Exits(0).Stdout)
		session := parse(plainSSH(w, host, ". ~/.bashrc; env -0").Exits(0).Stdout)
		require.Equal(t, strconv.Itoa(rank), session["CUDA_VISIBLE_DEVICES"])
		require.Equal(t, nodeHome(w, "dev", rank), session["PWD"])
		require.NotContains(t, session, "TOKEN")
		for name := range strings.FieldsSeq("TOKEN PWD OLDPWD SHLVL _ PYTHONUNBUFFERED SKYPILOT_TASK_ID SKYPILOT_USER SKYPILOT_INTERNAL_JOB_ID") {
			delete(job, name)
		}
		require.Contains(t, job, "FROM_SETUP")
		require.Subset(t, session, job)
	}
}

func TestSSHTerminal(t *testing.T) {
	w := newSSHWorld(t, "ssh")
	for _, cmd := range []*exec.Cmd{openSSH(w, "ssh", "dev"), w.Command("aloft", "ssh", "dev")} {
		screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
		require.NoError(t, err)
		defer screen.Close()
		defer time.AfterFunc(w.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		shown := bufio.NewScanner(screen)
		typeAndSee := func(keys, want string) {
			_, err := screen.WriteString(keys)
			require.NoError(t, err)
			for shown.Scan() && !strings.HasSuffix(strings.TrimSpace(shown.Text()), want) {
				t.Logf("%q", shown.Text())
			}
			require.Contains(t, shown.Text(), want)
		}
		typeAndSee("echo $TERM $(stty size)\n", "xterm 30 100")
		require.NoError(t, pty.Setsize(screen, &pty.Winsize{Rows: 50, Cols: 120}))
		typeAndSee(`until [ "$(stty size)" = "50 120" ]; do sleep 0.05; done; echo $((6*7))`+"\n", "42")
		typeAndSee("sh -c 'echo $((7*8)); exec sleep 600'\n", "56")
		typeAndSee("\x03", "^C")
		typeAndSee("echo code $?; exit 5\n", "code 130")
		_, _ = io.Copy(io.Discard, screen)
		_ = cmd.Wait()
		require.Equal(t, 5, cmd.ProcessState.ExitCode())
	}

	cmd := w.Command("sh", "-c", "stty erase ^H -echoe; "+shell.Join("ssh", "-F", sshConfig(w), "-t", "dev", "stty -a"))
	screen, err := pty.Start(cmd)
	require.NoError(t, err)
	defer screen.Close()
	modes, _ := io.ReadAll(screen) // ends with EIO on Linux
	require.NoError(t, cmd.Wait())
	require.Contains(t, string(modes), "erase = ^H")
	require.Contains(t, string(modes), "-echoe")
}

func TestSSHCopiesFiles(t *testing.T) {
	w := newSSHWorld(t, "ssh", "scp", "sftp", "rsync")
	data, home := strings.Repeat(rand.Text(), 40_000), nodeHome(w, "dev", 1)
	require.NoError(t, os.Chmod(w.Write("tree/sub dir/data", data), 0o750))
	arrived := func(dir string) {
		t.Helper()
		path := filepath.Join(dir, "sub dir/data")
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, data == string(got), "%s differs", path)
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o750), info.Mode())
	}
	for name, copier := range map[string]func(from, to string) *exec.Cmd{
		"scp":    func(from, to string) *exec.Cmd { return openSSH(w, "scp", "-rp", from, to) },
		"legacy": func(from, to string) *exec.Cmd { return openSSH(w, "scp", "-O", "-rp", from, to) },
		"rsync": func(from, to string) *exec.Cmd {
			return w.Command("rsync", "-a", "-e", "ssh -F "+sshConfig(w), from+"/", to)
		},
	} {
		w.Spawn(copier("tree", "dev-worker1:"+name)).Exits(0)
		arrived(filepath.Join(home, name))
		w.Spawn(copier("dev-worker1:~/"+name, name)).Exits(0)
		arrived(filepath.Join(w.Dir, name))
	}

	w.Write(filepath.Join(home, ".bashrc"), "echo noise; exit 1\n")
	r := w.Spawn(withInput(openSSH(w, "sftp", "-b", "-", "dev-worker1"), "pwd\nput -rp tree up\nrename up moved\nget -rp moved back\n")).Exits(0)
	require.Contains(t, r.Stdout, "Remote working directory: "+home)
	arrived(filepath.Join(w.Dir, "back"))
}

// shout starts a service that answers, once it has read everything, in upper case.
func shout(t *testing.T, network, address string) string {
	listener, err := net.Listen(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				heard, _ := io.ReadAll(conn)
				_, _ = io.WriteString(conn, strings.ToUpper(string(heard)))
			}()
		}
	}()
	return listener.Addr().String()
}

// converse sends text, ends its input, and returns the whole answer.
func converse(w *harness.World, network, address, text string) string {
	w.T.Helper()
	var conn net.Conn
	w.Until("a listener at "+address, func() bool {
		conn, _ = net.Dial(network, address)
		return conn != nil
	})
	return converseOn(w, conn, text)
}

func converseOn(w *harness.World, conn net.Conn, text string) string {
	w.T.Helper()
	defer conn.Close()
	require.NoError(w.T, conn.SetDeadline(time.Now().Add(w.Patience)))
	_, err := io.WriteString(conn, text)
	require.NoError(w.T, err)
	require.NoError(w.T, conn.(interface{ CloseWrite() error }).CloseWrite())
	answer, err := io.ReadAll(conn)
	require.NoError(w.T, err)
	return string(answer)
}

// unusedPort is for a program that cannot pick one itself. It is below the range that the kernel hands out.
func unusedPort(t *testing.T) string {
	for range 100 {
		var random [2]byte
		_, _ = rand.Read(random[:])
		port := strconv.Itoa(20_000 + int(binary.BigEndian.Uint16(random[:]))%10_000)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			require.NoError(t, listener.Close())
			return port
		}
	}
	require.FailNow(t, "no port is free")
	return ""
}

func TestSSHForwards(t *testing.T) {
	w := newSSHWorld(t, "ssh", "ssh-agent", "ssh-add", "ssh-keygen")
	tcp, unix, socks := shout(t, "tcp", "127.0.0.1:0"), shout(t, "unix", w.Path("service")), "127.0.0.1:"+unusedPort(t)
	require.Equal(t, "HI", w.Spawn(withInput(openSSH(w, "ssh", "-W", tcp, "dev"), "hi")).Exits(0).Stdout)
	require.Contains(t, plainSSH(w, "-W", "127.0.0.1:"+unusedPort(t), "dev").Exits(255).Stderr, "connection refused")

	p := plainSSH(w, "-N", "-o", "ExitOnForwardFailure=yes", "-D", socks,
		"-L", w.Path("to-tcp")+":"+tcp, "-L", w.Path("to-unix")+":"+unix, "-R", "0:"+tcp, "-R", w.Path("back")+":"+unix, "dev-worker1")
	p.ExpectStderr("for remote forward")
	remote := "127.0.0.1:" + regexp.MustCompile(`Allocated port (\d+)`).FindStringSubmatch(p.Stderr())[1]
	require.Equal(t, "HI", converse(w, "tcp", remote, "hi"))
	for _, name := range []string{"to-tcp", "to-unix", "back"} {
		require.Equal(t, "HI", converse(w, "unix", w.Path(name), "hi"), name)
	}
	conn, err := net.Dial("tcp", socks)
	require.NoError(t, err)
	target, err := net.ResolveTCPAddr("tcp", tcp)
	require.NoError(t, err)
	_, err = conn.Write(append(binary.BigEndian.AppendUint16([]byte{4, 1}, uint16(target.Port)), 127, 0, 0, 1, 0)) // SOCKS4
	require.NoError(t, err)
	_, err = io.ReadFull(conn, make([]byte, 8))
	require.NoError(t, err)
	require.Equal(t, "HI", converseOn(w, conn, "hi"))
	p.Kill()
	w.Until("the node's socket to be removed", func() bool { _, err := os.Stat(w.Path("back")); return err != nil })

	w.Setenv("SSH_AUTH_SOCK", w.Path("keyring"))
	w.Spawn(w.Command("ssh-agent", "-D", "-a", w.Path("keyring")))
	w.Spawn(w.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "my-own-key", "-f", "key")).Exits(0)
	w.Until("the SSH agent", func() bool { return w.Command("ssh-add", "key").Run() == nil })
	require.Contains(t, plainSSH(w, "-A", "dev", "ssh-add -l").Exits(0).Stdout, "my-own-key")
	plainSSH(w, "dev", "ssh-add -l").Exits(2)
}

func TestSSHSuitsEditors(t *testing.T) {
	needLinux(t)
	w := newSSHWorld(t, "ssh")
	shared := []string{"-o", "ControlPath=" + w.Path("master"), "dev"}
	master := plainSSH(w, append([]string{"-M", "-N"}, shared...)...)
	w.Until("the master", func() bool { return openSSH(w, "ssh", append([]string{"-O", "check"}, shared...)...).Run() == nil })
	together := newGate(w, "together")
	sessions := make([]*harness.Process, 15) // OpenSSH's own server allows 10
	for i := range sessions {
		sessions[i] = plainSSH(w, append(shared, fmt.Sprintf("%s; exit %d", together, i))...)
	}
	together.await(len(sessions))
	together.open()
	for i, p := range sessions {
		p.Exits(i)
	}
	master.Kill()

	plainSSH(w, "dev", "setsid sleep 7001 >/dev/null 2>&1 & exit 1").Exits(1)
	hungUp := plainSSH(w, "-tt", "dev", "echo ready; sleep 7002")
	hungUp.Expect("ready")
	hungUp.Kill()
	w.Until("the terminal's hang-up", func() bool { return len(processesWith(w, "sleep 7002")) == 0 })
	w.KillServer()
	plainSSH(w, "dev", "true").Exits(0) // which starts it again
	require.Len(t, processesWith(w, "sleep 7001"), 1)

	open := plainSSH(w, "-tt", "dev-worker1", "echo ready; sleep 7003")
	open.Expect("ready")
	w.Run("stop", "-y", "dev")
	open.Exits(255)
	w.Until("the sessions' processes to end", func() bool { return len(processesWith(w, "sleep 700")) == 0 })
	require.Contains(t, plainSSH(w, "dev").Exits(255).Stderr, "aloft: cluster dev is not up")
}

func TestSSHHoldsAutostopOff(t *testing.T) {
	w := newSSHWorld(t)
	busy := newGate(w, "busy")
	session := w.Start("ssh", "dev-worker1", "--", busy.String())
	busy.await(1)
	w.Run("exec", "dev", "--num-nodes", "2", "true") // by its end the head has heard from the worker
	w.Run("autostop", "-y", "dev", "-i", "0")
	w.Run("exec", "dev", "true")
	require.Equal(t, domain.ClusterUp, w.Cluster("dev").Status)
	busy.open()
	session.Exits(0)
	w.AwaitCluster("dev", domain.ClusterStopped)
}

func TestSSHHostEntries(t *testing.T) {
	needPrograms(t, "ssh")
	w := newWorld(t)
	odd := w.Path(`it's 100% "odd" #1`)
	require.NoError(t, os.Rename(w.AloftHome, odd))
	w.AloftHome = odd
	w.Setenv("ALOFT_HOME", odd)
	w.StartServer()
	names := []string{"a", "a-worker1", "up"}
	var launches []*harness.Process
	for _, name := range names {
		launches = append(launches, w.Start(launch(name, "--num-nodes", "2", "true")...))
	}
	for _, p := range launches {
		p.Exits(0)
	}
	for _, name := range names {
		require.Contains(t, plainSSH(w, name, "echo $SKYPILOT_CLUSTER_INFO").Exits(0).Stdout, `"`+name+`"`)
	}
	key := filepath.Join(odd, "ssh", w.Cluster("a").ClusterHash+".key")
	info, err := os.Stat(key)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
	require.NoDirExists(t, filepath.Join(w.Home, ".ssh"))

	before, err := os.Stat(sshConfig(w))
	require.NoError(t, err)
	asked := metric(w, `sky_apiserver_requests_total{method="GET",path="/ssh_access",status="2xx"}`)
	w.Run("status")
	w.Run("status", "up")
	w.Run(launch("a", "true")...)
	after, err := os.Stat(sshConfig(w))
	require.NoError(t, err)
	require.True(t, os.SameFile(before, after) && before.ModTime().Equal(after.ModTime()), "ssh_config was written again")
	require.Equal(t, []int{3, 3}, []int{asked, metric(w, `sky_apiserver_requests_total{method="GET",path="/ssh_access",status="2xx"}`)})

	pinned := strings.TrimSuffix(key, ".key") + ".known_hosts"
	require.NoError(t, os.Rename(filepath.Join(odd, "ssh", w.Cluster("up").ClusterHash+".known_hosts"), pinned))
	require.Contains(t, plainSSH(w, "a", "true").Exits(255).Stderr, "Host key verification failed")
	require.NoError(t, os.Remove(pinned))
	w.Run("status")
	plainSSH(w, "a", "true").Exits(0)

	// Another client gives the name to a new cluster.
	for _, path := range []string{"/down", "/launch"} {
		require.Equal(t, http.StatusOK, postAndWait(w, path, object{"cluster_name": "a", "task": "resources: {infra: local}"}).Status)
	}
	require.Contains(t, plainSSH(w, "a", "true").Exits(255).Stderr, "run `aloft status`")
	w.Run("status")
	plainSSH(w, "a", "true").Exits(0)
	require.NoFileExists(t, key)

	w.Run("down", "-y", "--all")
	text, err := os.ReadFile(sshConfig(w))
	require.NoError(t, err)
	require.NotContains(t, string(text), "Host ")
	keys, err := fs.Glob(os.DirFS(odd), "ssh/*.key")
	require.NoError(t, err)
	require.Empty(t, keys)
}

func TestPortForward(t *testing.T) {
	w := newSSHWorld(t)
	_, port, err := net.SplitHostPort(shout(t, "tcp", "127.0.0.1:0"))
	require.NoError(t, err)
	require.Contains(t, w.Exits(2, "port-forward", "dev", "80;id").Stderr, "is not [LOCAL:]PORT")
	require.Contains(t, w.Exits(2, "port-forward", "dev").Stderr, "name a port")
	require.Contains(t, w.Exits(1, "port-forward", "dev", port+":"+unusedPort(t)).Stderr, "choose another local port")
	w.Run(launch("web", "--ports", port, "true")...)
	require.Contains(t, w.Run("port-forward", "web").Stderr, "is this machine, so its port "+port)

	p := w.Start("port-forward", "dev-worker1", "0:"+port)
	p.Expect(" -> dev-worker1:" + port)
	address := strings.Fields(p.Stdout())[0]
	require.True(t, strings.HasPrefix(address, "127.0.0.1:"), address)
	require.Equal(t, "HI", converse(w, "tcp", address, "hi"))

	w.StopServer()
	p.ExpectStderr("the server is shutting down")
	w.StartServer()
	require.Equal(t, "AGAIN", converse(w, "tcp", address, "again"))
	w.Run("stop", "-y", "dev")
	require.Contains(t, p.Exits(1).Stderr, "no longer up")
}
