//go:build sites

// Package kube_test drives the built binaries against the real Kubernetes of the test site.
package kube_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

func TestMain(m *testing.M) {
	defer harness.RemoveBuilt()
	_ = flag.Set("test.parallel", "4") // they mostly wait for the kubelets; the command line still wins
	m.Run()
}

// lab is a researcher with a machine and a namespace of their own. Their contexts are
// admin, the current one, and tenant, which has rights only in that namespace.
type lab struct {
	*harness.World
	t          *testing.T
	site       *kubesite.Site
	ns         string
	kubeconfig string
}

// newLab is for a test that runs beside others, and so leaves the site as it is.
func newLab(t *testing.T) *lab {
	t.Parallel()
	return labOn(t, kubesite.Get(t))
}

// soleLab is for a test that has the site to itself. Those run first.
func soleLab(t *testing.T) *lab {
	site := kubesite.Get(t)
	site.Reserve()
	return labOn(t, site)
}

func labOn(t *testing.T, site *kubesite.Site) *lab {
	l := &lab{t: t, site: site}
	l.ns = l.site.Namespace()
	t.Cleanup(l.awaitEmpty) // after the world has taken its clusters down
	l.World = harness.New(t)
	l.kubeconfig = l.site.Equip(l.World, l.ns)
	l.settings("")
	return l
}

// settings writes config.yaml, with the given lines under kubernetes. The image is busybox.
func (l *lab) settings(lines string) {
	l.Config("kubernetes:\n  image: " + kubesite.Busybox + "\n" + lines)
}

// small adds to a launch's arguments what makes its pods fit beside those of other tests.
func small(args ...string) []string {
	return slices.Concat(args, []string{"--infra", "k8s", "--cpus", "0.05", "--memory", "0.1"})
}

// kubectl runs as the admin, in the lab's namespace.
func (l *lab) kubectl(args ...string) string {
	l.t.Helper()
	return l.site.Kubectl(append([]string{"--namespace", l.ns}, args...)...)
}

func (l *lab) apply(yaml string) {
	l.t.Helper()
	l.site.Feed("---\n"+yaml, "--namespace", l.ns, "apply", "--validate=false", "--filename=-")
}

// pods names those that Aloft has made, in order.
func (l *lab) pods() []string {
	l.t.Helper()
	return strings.Fields(l.kubectl("get", "pods", "--selector=aloft.run/allocation", "--output=jsonpath={.items[*].metadata.name}"))
}

// left lists what Aloft has in the namespace.
func (l *lab) left() string {
	l.t.Helper()
	return l.kubectl("get", "pods,services,secrets", "--selector=aloft.run/installation", "--output=name")
}

// awaitEmpty allows for a managed job's clean-up, and for the garbage collector.
func (l *lab) awaitEmpty() {
	for start := time.Now(); l.left() != "" && time.Since(start) < harness.Patience; {
		time.Sleep(200 * time.Millisecond)
	}
	require.Empty(l.t, l.left(), "something was left behind")
}
