//go:build sites

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/sites/kubesite"
)

// imageName is as in kustomization.yaml.
const imageName = "localhost/aloft:dev"

// workshop is buildah with a store of its own. It pulls from no registry.
type workshop struct {
	t   *testing.T
	dir string
}

func (s workshop) buildah(args ...string) string {
	s.t.Helper()
	cmd := exec.Command("buildah", append([]string{"--root", filepath.Join(s.dir, "store"), "--runroot", filepath.Join(s.dir, "run"), "--storage-driver", "overlay"}, args...)...)
	cmd.Env = append(os.Environ(), "BUILDAH_ISOLATION=chroot")
	return output(s.t, cmd)
}

// buildImage builds docker/Dockerfile on the site's Debian, with the site's kubectl and the binaries under test.
func buildImage(t *testing.T, site *kubesite.Site) workshop {
	dir, err := os.MkdirTemp("", "aloft-image-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	s := workshop{t, dir}
	t.Cleanup(func() { s.buildah("rm", "--all") }) // which unmounts

	s.buildah("pull", "docker-archive:"+site.Archive(kubesite.Debian))
	holder := s.buildah("from", "scratch")
	s.buildah("copy", holder, site.KubectlPath, "/bin/kubectl")
	s.buildah("commit", "--rm", holder, "localhost/kubectl:test")
	s.buildah("build", "--pull-never", "--file", inRepo(t, "docker/Dockerfile"), "--tag", imageName,
		"--build-arg", "BASE_IMAGE="+kubesite.Debian, "--build-arg", "KUBECTL_IMAGE=localhost/kubectl:test", harness.BinDir(t))
	return s
}

func TestTheImage(t *testing.T) {
	t.Parallel()
	site := kubesite.Get(t)
	built := buildImage(t, site)

	t.Run("RunsHelloAsItsOwnUser", func(t *testing.T) {
		t.Parallel()
		s := workshop{t, built.dir}
		out := s.buildah("run", "--env", "ALOFT_PORT=0", "--volume", inRepo(t, "examples")+":/examples:ro", s.buildah("from", "--pull-never", imageName), "sh", "-ec", `
			id -u; kubectl version --client; ssh -V; git --version; curl --version
			trap 'aloft down --all --yes; aloft api stop' EXIT
			aloft launch -y --infra local /examples/hello.yaml`)
		require.True(t, strings.HasPrefix(out, "10001\n"), out)
		require.Contains(t, out, greeting)
	})
	t.Run("ServesFromTheManifests", func(t *testing.T) {
		t.Parallel()
		archive := filepath.Join(built.dir, "image.tar")
		workshop{t, built.dir}.buildah("push", imageName, "docker-archive:"+archive+":"+imageName)
		tryManifests(t, archive)
	})
}
