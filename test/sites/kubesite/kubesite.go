// Package kubesite lets tests and benchmarks use the running site of test/sites/kube-site:
// real Kubernetes in namespaces. It needs root. `make test-sites` brings the site up.
package kubesite

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
)

// The site's images.
const (
	Busybox = "localhost/busybox:test"
	Debian  = "localhost/debian:test"
	Bare    = "localhost/bare:test" // only sh, cat and chmod, and not as root
)

// Addresses on the site's network.
const (
	API      = "10.77.2.2:6443"
	ThisHost = "10.77.2.1"
)

// Site is the running site.
type Site struct {
	Kubeconfig  string // has the contexts admin and tenant
	KubectlPath string

	t harness.T
}

// Get returns the site.
func Get(t harness.T) *Site {
	t.Helper()
	s := &Site{t: t}
	env := s.run("", "bash", "-ec", `vars=$("$0" env); eval "$vars"; echo "$KUBECONFIG"; command -v kubectl`, script())
	s.Kubeconfig, s.KubectlPath, _ = strings.Cut(env, "\n")
	return s
}

// Share keeps tests that break the site, in any process, from running until this one ends.
func (s *Site) Share() { s.hold(syscall.LOCK_SH) }

// Reserve is for a test that breaks the site. It waits for those that [Site.Share] it.
func (s *Site) Reserve() { s.hold(syscall.LOCK_EX) }

func (s *Site) hold(how int) {
	s.t.Helper()
	lock, err := os.Open(s.Kubeconfig)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { lock.Close() })
	require.NoError(s.t, syscall.Flock(int(lock.Fd()), how))
}

// Up reports whether the site runs, and this user may use it.
func Up() bool { return command(script(), "status").Run() == nil }

func script() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "kube-site")
}

func command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "NO_PROXY=*", "no_proxy=*")
	return cmd
}

func output(stdin string, argv ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := command(argv...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", argv, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (s *Site) run(stdin string, argv ...string) string {
	s.t.Helper()
	out, err := output(stdin, argv...)
	require.NoError(s.t, err)
	return out
}

func (s *Site) argv(args []string) []string {
	return append([]string{s.KubectlPath, "--kubeconfig", s.Kubeconfig, "--cache-dir", filepath.Join(filepath.Dir(s.Kubeconfig), "kubectl")}, args...)
}

// Kubectl runs kubectl as the admin, and returns its trimmed output. It must succeed.
func (s *Site) Kubectl(args ...string) string {
	s.t.Helper()
	return s.Feed("", args...)
}

// Feed is [Site.Kubectl] with standard input.
func (s *Site) Feed(stdin string, args ...string) string {
	s.t.Helper()
	return s.run(stdin, s.argv(args)...)
}

// Try is [Site.Kubectl] for a command that may fail.
func (s *Site) Try(args ...string) (string, error) { return output("", s.argv(args)...) }

// Namespace makes one that goes when the test ends, in which the tenant has the role edit.
func (s *Site) Namespace() string {
	s.t.Helper()
	name := "t-" + strings.ToLower(rand.Text()[:8])
	s.Feed(fmt.Sprintf(`---
{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Namespace, metadata: {name: %s}},
  {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: %[1]s},
   roleRef: {kind: ClusterRole, name: edit, apiGroup: rbac.authorization.k8s.io}, subjects: [{kind: User, name: tenant}]}]}`, name),
		"create", "--validate=false", "--filename=-")
	s.t.Cleanup(func() { s.Kubectl("delete", "namespace", name, "--wait=false") })
	s.Kubectl("--namespace", name, "wait", "--timeout=3m", "--for=create", "serviceaccount/default", "configmap/kube-root-ca.crt")
	return name
}

// Equip gives a world kubectl, and a kubeconfig whose contexts both use the namespace. It returns the kubeconfig's path.
func (s *Site) Equip(w *harness.World, namespace string) string {
	s.t.Helper()
	require.NoError(s.t, os.Symlink(s.KubectlPath, w.Path("bin", "kubectl")))
	text, err := os.ReadFile(s.Kubeconfig)
	require.NoError(s.t, err)
	own := "namespace: " + namespace
	return w.Write(filepath.Join(w.Home, ".kube", "config"), strings.NewReplacer("namespace: default", own, "namespace: jobs", own).Replace(string(text)))
}

// Archive returns the file that holds one of the site's images.
func (s *Site) Archive(image string) string {
	name := strings.TrimSuffix(strings.TrimPrefix(image, "localhost/"), ":test")
	return filepath.Join(filepath.Dir(s.Kubeconfig), "..", "cache", "images", name+".tar")
}

// Load gives both nodes the image in an archive.
func (s *Site) Load(archive string) {
	s.t.Helper()
	s.run("", script(), "load", archive)
}

// KillNode cuts the power of node1 or node2. It is started again when the test ends.
func (s *Site) KillNode(n int) {
	s.t.Helper()
	s.t.Cleanup(func() { s.StartNode(n) })
	s.run("", script(), "kill-node", strconv.Itoa(n))
}

// StartNode boots a node, if it is down, and waits until it takes pods.
func (s *Site) StartNode(n int) {
	s.t.Helper()
	s.run("", script(), "start-node", strconv.Itoa(n))
}

// KillAPI cuts the power of the control plane. It is started again when the test ends.
func (s *Site) KillAPI() {
	s.t.Helper()
	s.t.Cleanup(s.StartAPI)
	s.run("", script(), "kill-api")
}

// StartAPI boots the control plane, if it is down, and waits until it serves.
func (s *Site) StartAPI() {
	s.t.Helper()
	s.run("", script(), "start-api")
}
