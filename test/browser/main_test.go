package browser

import (
	"testing"

	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/harness"
)

func TestMain(m *testing.M) {
	m.Run()
	harness.RemoveBuilt()
}

// hostile shows as an image, and logs an error, wherever it is taken for markup.
const hostile = `<img src=x onerror="console.error('markup')">`

// newWorld makes the test parallel, and gives it a machine whose room does not depend on this one's.
func newWorld(t *testing.T) *harness.World {
	chromium.Need(t)
	t.Parallel()
	w := harness.New(t)
	w.Config("local:\n  cpus: 8\n  memory_gb: 64\n")
	return w
}
