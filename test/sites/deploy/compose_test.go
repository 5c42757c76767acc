//go:build sites

package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/test/harness"
	"github.com/aloft-run/aloft/test/services"
)

// composeRelease is as in test/services/install.
const composeRelease = "docker-compose-5.5.1"

var passwords = []string{"POSTGRES_PASSWORD=first", "ALOFT_DB_PASSWORD=it's @/:%", "TEMPORAL_DB_PASSWORD=third", "ALOFT_INITIAL_ADMIN=ada:fourth-password"}

type service struct {
	Image, Restart string
	Command        []string
	Environment    map[string]string
	Healthcheck    struct{ Test []string }
	Grace          string `json:"stop_grace_period"`
	Ports          []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source string }
}

// composeConfig needs no engine.
func composeConfig(t *testing.T, env []string, flags ...string) *exec.Cmd {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	program := filepath.Join(cache, "aloft-ci", composeRelease, "bin", "docker-compose")
	require.FileExists(t, program, "run test/services/install")
	cmd := exec.Command(program, append(flags, "--env-file", os.DevNull, "--file", inRepo(t, "docker/compose.yaml"), "config", "--format", "json")...)
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "ALOFT_SITE_FILES=" + t.TempDir()}, env...)
	return cmd
}

func composeServices(t *testing.T, flags ...string) map[string]service {
	var file struct{ Services map[string]service }
	require.NoError(t, json.Unmarshal([]byte(output(t, composeConfig(t, passwords, flags...))), &file))
	return file.Services
}

func TestTheComposeFileIsSoundAndClosed(t *testing.T) {
	t.Parallel()
	for i, pair := range passwords {
		name, _, _ := strings.Cut(pair, "=")
		out, err := composeConfig(t, slices.Delete(slices.Clone(passwords), i, i+1)).CombinedOutput()
		require.Error(t, err, "%s has a default", name)
		require.Contains(t, string(out), "required variable "+name)
	}
	for name, s := range composeServices(t) {
		require.Equal(t, name == "api", len(s.Ports) > 0, "only the API, which asks for a password, is published")
		if s.Restart != "" {
			require.NotEmpty(t, s.Healthcheck.Test, name)
			require.NotEmpty(t, s.Grace, name)
		}
	}
	for name, s := range composeServices(t, "--profile", "ui") {
		for _, port := range s.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, volume := range s.Volumes {
			if volume.Type == "bind" {
				_, err := os.Stat(volume.Source)
				require.NoError(t, err, name)
			}
		}
		if s.Image == "localhost/aloft" {
			requireAccepted(t, s.Command)
		}
	}
}

// PostgreSQL is Debian's and not the image's, and the setup runs outside a container.
func TestComposesSetupWorksOnItsDatabase(t *testing.T) {
	t.Parallel()
	all := composeServices(t)
	db := services.StartPostgres(t, "fsync=off")
	psql := func(user, password, database string, args ...string) *exec.Cmd {
		url := fmt.Sprintf("postgres://%s@%s/%s", user, db.Address, database)
		cmd := exec.Command("psql", append([]string{"--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", url}, args...)...)
		cmd.Env = []string{"PGPASSWORD=" + password}
		for name, value := range all["postgres"].Environment {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		return cmd
	}
	// The test server's superuser has the name that the script needs.
	output(t, psql("aloft", db.Password, "postgres", "--command", "CREATE ROLE postgres SUPERUSER LOGIN PASSWORD 'first'"))
	output(t, psql("postgres", "first", "postgres", "--command", "ALTER ROLE aloft RENAME TO bootstrap", "--file", inRepo(t, "docker/databases.sql")))

	temporal := all["temporal"].Environment
	output(t, psql(temporal["POSTGRES_USER"], temporal["POSTGRES_PWD"], "temporal_visibility", "--command", "CREATE EXTENSION btree_gin"))
	out, err := psql(temporal["POSTGRES_USER"], temporal["POSTGRES_PWD"], "aloft", "--command", "SELECT 1").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "permission denied")

	w := harness.New(t)
	w.Config(read(t, inRepo(t, "docker/config.yaml")))
	require.NoError(t, os.Mkdir(w.Path("key"), 0o700))
	require.NoError(t, os.Mkdir(w.Path("blobs"), 0o700))
	here := strings.NewReplacer("@postgres/", "@"+db.Address+"/", "/srv/aloft", w.Root, "temporal:7233", "")
	setup := w.Command("aloftd", all["setup"].Command...)
	for name, value := range all["setup"].Environment {
		setup.Env = append(setup.Env, name+"="+here.Replace(value))
	}
	require.Contains(t, output(t, setup), "Key: made")
	require.NoFileExists(t, filepath.Join(w.AloftHome, "aloft.db"))
}
