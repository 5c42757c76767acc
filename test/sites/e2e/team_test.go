//go:build sites

package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/rest"
	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/site"
)

// newTeam makes a server whose own login is the admin's, and the users ann and bob. Each has an account on the
// site that the server has yet to hear of. Those accounts would all take the server's own key, were it offered.
func newTeam(t *testing.T, port int) (admin, ann, bob *lab) {
	t.Parallel()
	s := site.Get(t)
	ann, bob = &lab{t: t, site: s}, &lab{t: t, site: s}
	for _, l := range []*lab{ann, bob} {
		l.user = s.AddUser("/bin/bash", "bastion", "c1", "c2", "c3")
		s.Exec("login", "chown", l.user.Name+":", l.user.Home+"/.ssh/authorized_keys")
		t.Cleanup(func() { s.Exec("login", "scancel", "--user", l.user.Name) })
	}
	admin = newLab(t, port)
	admin.Setenv("SSH_AUTH_SOCK", admin.Path("agent"))
	agent := admin.Spawn(admin.Command("ssh-agent", "-D", "-a", admin.Path("agent")))
	agent.Expect("SSH_AUTH_SOCK")
	admin.Spawn(admin.Command("ssh-add", s.SSHKey)).Exits(0)
	ann.World, bob.World = admin.Person("ann", domain.RoleUser), admin.Person("bob", domain.RoleUser)
	return admin, ann, bob
}

// addAccount tells the server of the person's account, and installs the key by hand.
func (l *lab) addAccount() {
	key := l.Run("login", "hpc", "--user", l.user.Name, "--key").Stdout
	l.Write(l.shared(".ssh/authorized_keys"), l.read(".ssh/authorized_keys")+key)
}

// answer runs `aloft login hpc` with one line on its input.
func (l *lab) answer(line string, flags ...string) harness.Result {
	login := l.Command("aloft", append([]string{"login", "hpc"}, flags...)...)
	login.Stdin = strings.NewReader(line + "\n")
	return l.Spawn(login).Exits(0)
}

// isRefused tries each ordinary command on the owner's cluster and managed job.
func (l *lab) isRefused(owner, cluster string, job int) {
	id := fmt.Sprint(job)
	for _, args := range [][]string{
		{"launch", "-y", "-c", cluster, "true"}, {"exec", cluster, "true"}, {"ssh", cluster, "--", "true"}, {"port-forward", cluster, "8000"},
		{"start", "-y", cluster}, {"stop", "-y", cluster}, {"down", "-y", cluster}, {"autostop", "-y", "-i", "1", cluster},
		{"queue", cluster}, {"cancel", "-y", cluster, "1"}, {"logs", cluster, "1"}, {"logs", "--provision", cluster}, {"events", cluster},
		{"jobs", "logs", id}, {"jobs", "cancel", "-y", id}, {"jobs", "events", id},
	} {
		result := l.Try(args...)
		require.NotZero(l.t, result.Code, "%s", result)
		require.Contains(l.t, result.Stderr, "belongs to "+owner, "%s", result)
		require.NotContains(l.t, result.Stdout, "I am")
	}
}

func TestTwoPeopleWithTheirOwnCodes(t *testing.T) {
	admin, ann, bob := newTeam(t, site.PortPassword)
	secrets := []string{ann.user.Password}

	// Ann gets her key in with her password, and Bob his by hand. From then on the site wants a key and a code.
	require.Contains(t, ann.answer(ann.user.Password, "--user", ann.user.Name, "--install-key").Stderr, "Your key is in")
	ann.Run("login", "hpc", "--logout")
	bob.addAccount()
	admin.usePort(site.PortTOTP)
	var codes []string
	logIn := func(l *lab) {
		codes = append(codes, l.site.Code(l.user))
		l.answer(codes[len(codes)-1])
	}
	logIn(ann)
	require.Contains(t, bob.Exits(1, "show-gpus", "--infra", "slurm").Stderr, "aloft login hpc", "her login does not serve him")
	require.Contains(t, admin.Exits(1, "show-gpus", "--infra", "slurm").Stderr, "aloft login hpc", "nor an admin")
	codes = append(codes, bob.answerOwnPrompt(ann, admin))

	const work = `echo "I am $(id -un)." | tee -a "$ALOFT_LOGIN_HOME/said"; ` + awaitGo
	people := map[string]*lab{"ann": ann, "bob": bob}
	jobs := map[*lab]int{}
	for name, l := range people {
		l.Run("launch", "-y", "-d", "-c", name, "--infra", "slurm", "--workdir", filepath.Dir(l.Write("code/train.py", "pass")), work)
		jobs[l] = l.Submit("--infra", "slurm", work)
	}
	for name, l := range people {
		said := "I am " + l.user.Name + ".\n"
		l.Until("both jobs to speak", func() bool { return l.read("said") == said+said })
		require.Equal(t, "RUNNING\nRUNNING", l.squeue("%T"))
		require.Equal(t, l.user.Name+"\n", l.Run("ssh", name, "--", "id", "-un").Stdout)
		require.Equal(t, l.user.Name, l.site.Sh("login", `cd "$1"; ls .aloft/slurm/*/home/sky_workdir/train.py >/dev/null
			find .aloft said -printf '%u\n' | sort -u`, l.user.Home))
	}
	require.Empty(t, admin.squeue("%i"))
	bob.isRefused("ann", "ann", jobs[ann])
	ann.isRefused("bob", "bob", jobs[bob])
	for _, args := range [][]string{{"exec", "ann", "true"}, {"ssh", "ann", "--", "true"}, {"launch", "-y", "-c", "ann", "true"}} {
		require.Contains(t, admin.Try(args...).Stderr, "only they may")
	}
	require.Contains(t, ann.Exits(1, "login", "hpc", "--remove").Stderr, "take it down first")

	// After a restart each job waits for its own owner, and a lost one comes back as theirs.
	admin.KillServer()
	admin.StartServer()
	for _, l := range people {
		l.Until("the site to need login", l.needsLogin)
	}
	logIn(ann)
	require.True(t, bob.needsLogin())
	ann.site.Sh("login", `scancel $(squeue -h -u "$1" -o '%i %j' | awk '$2 !~ /^ann-aloft-/ {print $1}')`, ann.user.Name)
	ann.Until("her job to run again", func() bool { return strings.Count(ann.read("said"), ann.user.Name) == 3 })

	// An admin may take Bob's cluster down, but that waits for Bob.
	down := admin.StartOnTerminal("down", "-y", "bob")
	down.Expect("Waiting for bob to log in")
	logIn(bob)
	require.NotContains(t, down.Exits(0).Stdout, codePrompt)

	for _, l := range people {
		l.touch("go")
		l.AwaitTask(jobs[l], domain.TaskSucceeded)
	}
	ann.Run("down", "-y", "ann")
	ann.awaitFreeNodes()
	bob.awaitFreeNodes()
	require.Equal(t, []int{3, 2}, []int{ann.site.Logins(ann.user), ann.site.Logins(bob.user)})
	admin.holdsNoSecret(secrets, codes, ann, bob)
}

func TestAPersonalLoginHasNothingOfTheServers(t *testing.T) {
	admin, ann, _ := newTeam(t, site.PortJump)
	admin.Config("slurm: {system_ssh: true}\n")
	const next = "`aloft login hpc --user NAME`"
	require.Contains(t, ann.Run("login").Stdout, next)
	require.Contains(t, ann.Run("check", "slurm").Stdout, next)
	for _, args := range [][]string{{"login", "hpc"}, {"show-gpus", "--infra", "slurm"}, {"launch", "-y", "true"}} {
		require.Contains(t, ann.Exits(1, args...).Stderr, next)
	}
	require.Regexp(t, "(?s)FAILED_PRECHECKS.*"+next, ann.Exits(domain.ExitFailed, "jobs", "launch", "-y", "true").Stderr)
	require.Contains(t, ann.Exits(1, "launch", "-y", "--infra", "local", "true").Stderr, "only admins may use local")

	// The server's key is in its file and its agent, and would open both hops. Naming the server's account gains nothing.
	const install = "aloft login hpc --key"
	require.Contains(t, ann.Exits(1, "login", "hpc", "--user", admin.user.Name).Stderr, install)
	require.Contains(t, ann.Exits(1, "login", "hpc", "--user", ann.user.Name).Stderr, install)
	key := ann.Run("login", "hpc", "--key").Stdout
	authorize := func(host string) { ann.site.Sh(host, `printf %s "$2" >>"$1/.ssh/authorized_keys"`, ann.user.Home, key) }
	authorize("bastion")
	require.Contains(t, ann.Exits(1, "login", "hpc").Stderr, install)
	require.Zero(t, ann.site.Logins(ann.user))
	authorize("login")
	ann.Run("login", "hpc")
	require.Contains(t, ann.Run("show-gpus", "--infra", "slurm").Stdout, "H100")
	require.Contains(t, ann.Run("check", "slurm").Stdout, "Slurm 22.05")
	require.Contains(t, ann.Run("login").Stdout, ann.user.Name)
	require.NotContains(t, admin.Call(http.MethodGet, rest.PathLogins, nil).Body, ann.user.Name)

	require.NotEqual(t, key, ann.Run("login", "hpc", "--rotate-key", "--key").Stdout)
	ann.Run("login", "hpc", "--logout")
	require.Contains(t, ann.Exits(1, "login", "hpc").Stderr, install)
	ann.Run("login", "hpc", "--remove")
	require.Contains(t, ann.Exits(1, "show-gpus", "--infra", "slurm").Stderr, next)
}

func TestASharedAccount(t *testing.T) {
	admin, ann, bob := newTeam(t, site.PortKey)
	admin.Config("slurm: {cluster_configs: {hpc: {shared_account: true}}}\njobs: {event_callback_on_server: true}\n")
	admin.StopServer()
	admin.StartServer()
	bob.addAccount()
	require.Contains(t, ann.Run("launch", "-y", "-c", "dev", "--infra", "slurm", "id -un").Stdout, admin.user.Name)
	require.Contains(t, bob.Run("jobs", "launch", "-y", "--infra", "slurm", "id -un").Stdout, bob.user.Name, "an account of one's own wins")

	// What a task could have the server do itself stays with admins.
	onServer := admin.Path("touched")
	hooked := ann.Write("hooked.yaml", "run: 'true'\nevent_callback: echo called as $(id -un) && touch "+onServer+" 2>/dev/null")
	require.Contains(t, ann.Run("jobs", "launch", "-y", "--infra", "slurm", hooked).Stdout, "called as "+admin.user.Name)
	require.NoFileExists(t, onServer)
	for text, refusal := range map[string]string{
		"resources: {infra: k8s}\nconfig: {kubernetes: {pod_config: {spec: {hostPID: true}}}}":         "only admins may set config.kubernetes.pod_config.spec.hostPID",
		"resources: {infra: ssh, image_id: 'docker:a'}\nconfig: {docker: {run_options: --privileged}}": `only admins may give "--privileged"`,
		"resources: {infra: slurm}\nworkdir: {url: 'file://" + admin.Dir + "'}":                        "only admins may use a git repository on the server",
	} {
		require.Contains(t, ann.Exits(1, "launch", "-y", ann.Write("task.yaml", text)).Stderr, refusal)
	}
	require.Contains(t, ann.Call(http.MethodPost, "/launch", map[string]string{"cluster_name": "peek", "task": "workdir: " + admin.Dir}).Body, "only admins may read")
	require.Contains(t, ann.Exits(1, "volumes", "apply", "-y", ann.Write("volume.yaml", "{name: theirs, type: k8s-pvc, use_existing: true}")).Stderr, "only admins may set use_existing")

	require.NoError(t, os.Remove(filepath.Join(admin.AloftHome, "config.yaml")))
	for _, args := range [][]string{{"exec", "dev", "true"}, {"ssh", "dev", "--", "true"}} {
		require.Contains(t, ann.Try(args...).Stderr, "no longer open to you")
	}
	require.Contains(t, ann.Exits(1, "launch", "-y", "--infra", "slurm", "true").Stderr, "no account on hpc")
	ann.Run("down", "-y", "dev")
	admin.awaitFreeNodes()
}
