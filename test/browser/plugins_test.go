package browser

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/plugin"
	"github.com/aloft-run/aloft/test/chromium"
	"github.com/aloft-run/aloft/test/harness"
)

// notesScript is written as one for SkyPilot would be: it waits for the event, and uses a plain fetch.
const notesScript = `addEventListener('skydashboard:plugins-ready', ({ detail: api }) => {
	api.registerTopNavLink({ id: 'notes', label: 'replaced', href: '/plugins/notes' });
	api.registerTopNavLink({ id: 'notes', label: ` + "`" + hostile + "`" + `, href: '/dashboard/plugins/notes', order: 1 });
	api.registerRoute({ id: 'notes', path: '/plugins/notes', title: 'Notes', mount({ container }) {
		fetch('/users/role').then((reply) => reply.json()).then((me) => container.append('Notes of an ' + me.role + ' at ' + location.pathname));
		return () => { window.leftNotes = true; };
	} });
	api.registerRoute({ id: 'torn', path: '/plugins/notes/torn', mount() { throw new Error('the page is torn'); } });
	api.registerComponent({ id: 'foot', slot: 'page.bottom', component: ({ path }) => 'You are at ' + path });
});`

// servePlugins has the world's server load a plugin for each script, each with the example's route.
func servePlugins(t *testing.T, w *harness.World, scripts map[string]string) {
	mux := http.NewServeMux()
	mux.HandleFunc("/{name}/v1/manifest", func(reply http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		_ = json.NewEncoder(reply).Encode(struct { // the server says if it is cut short
			Protocol int            `json:"protocol"`
			Name     string         `json:"name"`
			Script   string         `json:"script"`
			Routes   []plugin.Route `json:"routes"`
		}{1, name, scripts[name], []plugin.Route{{Method: http.MethodGet, Path: "/plugins/" + name + "/limits"}}})
	})
	mux.HandleFunc("/{name}/v1/routes/", func(reply http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(reply, `{"max_gpus": 8, "idle_minutes": 120, "capped": true}`)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	list := "plugins:\n"
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		list += fmt.Sprintf("  - {class: aloft.HTTP, parameters: {url: %q, secret_file: secret, timeout: 30s}}\n", server.URL+"/"+name)
	}
	require.NoError(t, os.WriteFile(filepath.Join(w.AloftHome, "secret"), []byte("sixteen-characters-or-more"), 0o600))
	file := filepath.Join(w.AloftHome, "plugins.yaml")
	require.NoError(t, os.WriteFile(file, []byte(list), 0o600))
	t.Cleanup(func() { require.NoError(t, os.Remove(file)) }) // the world may start a server to clear up
}

func TestPluginScripts(t *testing.T) {
	example, err := os.ReadFile("../../examples/plugins/guardrails/guardrails.js")
	require.NoError(t, err)
	w := newWorld(t)
	servePlugins(t, w, map[string]string{
		"guardrails": string(example),
		"notes":      notesScript,
		"garbled":    "this is not JavaScript",
		"late":       "setTimeout(() => { throw new Error(`" + hostile + "`); })",
		"sly":        `SkyDashboardPluginAPI.registerTopNavLink({ id: 'sly', label: 'Sly', href: 'javascript:alert(1)' })`,
		"usurper":    `SkyDashboardPluginAPI.registerRoute({ id: 'jobs', path: '/jobs', mount() {} })`,
		"clumsy":     `SkyDashboardPluginAPI.registerComponent({ id: 'react', slot: 'page.top', component: () => ({ type: 'div' }) })`,
	})
	b := chromium.Open(w)
	b.See(".notices", "The plugin garbled has a problem", "The plugin late has a problem: "+hostile,
		"sly has a problem: registerTopNavLink", "usurper has a problem: registerRoute", "clumsy has a problem: the component react")
	b.See("h1", "Jobs")
	b.See("nav", "Guardrails", hostile)
	links := b.Controls("nav")
	require.Equal(t, []string{"Audit log", "Guardrails", hostile}, links[len(links)-3:])

	w.Run("launch", "-y", "-c", "dev", "--infra", "local", "true")
	b.Click("Guardrails")
	b.See("main", "At most 8", "After 120 idle minutes", "dev", "Never")
	b.See("nav [aria-current]", "Guardrails")
	b.See(".slot", "You are at /plugins/guardrails")
	require.NotContains(t, b.Text(".slot"), "Unless its task")
	b.Click("Launch")
	b.See(".slot", "Unless its task sets autostop", "at most 8 GPUs")

	b.Visit("plugins/notes/today")
	b.See("main", "Notes of an admin at /dashboard/plugins/notes/today")
	require.Equal(t, "Notes · Aloft", chromium.Eval[string](b, "document.title"))
	b.Click("Tokens")
	b.Until("the page's clean-up", "window.leftNotes === true")

	b.Visit("plugins/notes/torn")
	b.See("main", "page failed")
	b.See(".notices", "notes has a problem: the page is torn")

	b.Visit("plugins/nothing")
	b.See("main", "No plugin has this page")
	b.Click("See the plugins")
	b.See("main td", "guardrails", "Loaded", "garbled", "Failed", "takes a path below /plugins/")
}
