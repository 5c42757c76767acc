package lasting

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aloft-run/aloft/internal/durable"
	"github.com/aloft-run/aloft/internal/waits"
)

// Meet publishes the addresses of the task called own, waits until every one of tasks has
// done so, and returns them all by name. It calls waiting whenever the missing ones change.
func (a Attempt) Meet(ctx context.Context, own string, ips, tasks []string, waiting func(missing []string)) (map[string][]string, error) {
	found := map[string][]string{}
	err := detach(ctx, func() error {
		if err := os.MkdirAll(a.Group(), 0o700); err != nil {
			return err
		}
		if err := durable.WriteFile(filepath.Join(a.Group(), own), []byte(strings.Join(ips, "\n")+"\n")); err != nil {
			return err
		}
		var told []string
		for pause := glanceEvery; ; pause = min(2*pause, beatEvery) {
			missing, err := a.readGroup(tasks, found)
			if err != nil || len(missing) == 0 {
				return err
			}
			// No node watches the fence before its first script.
			if latest, _, _ := a.look(); latest > a.number {
				return ErrSuperseded
			}
			if !slices.Equal(missing, told) {
				told = missing
				waiting(missing)
			}
			if !waits.Sleep(ctx, pause) {
				return ctx.Err()
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (a Attempt) readGroup(tasks []string, found map[string][]string) (missing []string, err error) {
	// Listed first: NFS would remember that a name was missing.
	entries, err := os.ReadDir(a.Group())
	if err != nil {
		return nil, err
	}
	for _, name := range tasks {
		var text []byte
		if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == name }) {
			text, _ = os.ReadFile(filepath.Join(a.Group(), name)) // it may just be being replaced
		}
		if found[name] = strings.Fields(string(text)); len(text) == 0 {
			missing = append(missing, name)
		}
	}
	return missing, nil
}
