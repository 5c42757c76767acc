package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/stretchr/testify/require"
)

// built is the folder that binaries made, if it had to.
var built string

var binaries = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("ALOFT_TEST_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	var err error
	if built, err = os.MkdirTemp("", "aloft-bin-"); err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-o", built+"/", "github.com/aloft-run/aloft/cmd/...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build the binaries: %w\n%s", err, out)
	}
	return built, nil
})

// BinDir returns the folder of the binaries: $ALOFT_TEST_BIN, or else one into which they are built once.
func BinDir(t T) string {
	t.Helper()
	dir, err := binaries()
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(dir, "aloft"), "build the binaries with `make`, or unset ALOFT_TEST_BIN")
	return dir
}

// RemoveBuilt deletes the binaries if [BinDir] built them. Call it last, from TestMain or main.
func RemoveBuilt() {
	if built != "" {
		_ = os.RemoveAll(built) // it is in the temporary folder anyway
	}
}
