//go:build sites

// Package postgres tests the store on a real PostgreSQL.
package postgres

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/pgtest"
	"github.com/aloft-run/aloft/test/services"
)

// The store's own tests, and those of each package whose tests open a store, run again with their stores on PostgreSQL.
func TestTheSuitesPass(t *testing.T) {
	t.Parallel()
	const module = "github.com/aloft-run/aloft"
	users, err := exec.Command("go", "list", "-f", `{{range .TestImports}}{{if eq . "`+module+`/internal/store/storetest"}}{{$.ImportPath}}{{end}}{{end}}`, module+"/...").Output()
	require.NoError(t, err)
	packages := append(strings.Fields(string(users)), module+"/internal/store")
	require.Contains(t, packages, module+"/api")

	suites := exec.Command("go", append([]string{"test", "-vet=off", "-count=1"}, packages...)...)
	suites.Env = append(os.Environ(), "RAPID_CHECKS=10", pgtest.Variable+"="+services.StartPostgres(t, "fsync=off").URL)
	out, err := suites.CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Logf("%s", out)
}
